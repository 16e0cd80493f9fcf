/*
 * The asynchronous event ring and the CQ notification ring.
 *
 * pvrdma_queues.c and a retry timer call it, with the device lock, which may be
 * shared to post. It takes the events' lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/util/rdma_state_stream.h"
#include "pvrdma_internal.h"

/* No doorbell tells us that the guest has made room. */
#define RETRY_NS 1000000
#define TYPE_SHIFT 24

static void *event_key(uint32_t type, uint32_t handle)
{
    return GUINT_TO_POINTER(type << TYPE_SHIFT | handle);
}

/* Returns false if the event has to wait. A broken ring loses it. */
static bool deliver(PvrdmaEventRing *events, const void *key)
{
    PvrdmaAsyncEvent event = {
        .type = GPOINTER_TO_UINT(key) >> TYPE_SHIFT,
        .info = GPOINTER_TO_UINT(key) & PVRDMA_DOORBELL_HANDLE,
    };
    RdmaQueueResult result = pvrdma_ring_push(
        events->ring,
        events->vector == PVRDMA_VECTOR_CQ ? (void *)&event.info : &event,
        events->ring->entry_bytes);

    if (result == RDMA_QUEUE_OK) {
        pvrdma_interrupt(events->pv, events->vector);
    }
    return result != RDMA_QUEUE_WAIT;
}

static void deliver_waiting(void *opaque)
{
    PvrdmaEventRing *events = opaque;

    while (events->waiting.head) {
        if (!deliver(events, events->waiting.head->data)) {
            rdma_timer_start(&events->pv->rdma.timers, &events->retry,
                             RETRY_NS);
            return;
        }
        g_hash_table_remove(events->waiting_links,
                            g_queue_pop_head(&events->waiting));
    }
}

static uint32_t entry_bytes_for(unsigned vector)
{
    return vector == PVRDMA_VECTOR_CQ ? sizeof(uint32_t) :
                                        sizeof(PvrdmaAsyncEvent);
}

static bool adopt(PvrdmaEventRing *events, Pvrdma *pv, unsigned vector,
                  PvrdmaRing *ring)
{
    if (!ring) {
        return false;
    }
    *events = (PvrdmaEventRing){
        .pv = pv,
        .ring = ring,
        .vector = vector,
        .waiting_links = g_hash_table_new(NULL, NULL),
    };
    rdma_timer_init(&events->retry, &pv->events_lock, deliver_waiting, events);
    return true;
}

bool pvrdma_events_open(PvrdmaEventRing *events, Pvrdma *pv, unsigned vector,
                        const PvrdmaRingPages *pages)
{
    uint32_t entry_bytes = entry_bytes_for(vector);
    uint32_t slots = (pages->num_pages - 1) * (RDMA_PAGE_BYTES / entry_bytes);
    /*
     * The guest masks its indices as if the slot count were a power of two.
     * That leaves it a ring as deep as the count's lowest set bit.
     */
    PvrdmaRingLayout layout = {
        .directory = pages->pdir_dma,
        .first_page = 1,
        .end_page = pages->num_pages,
        .depth = slots & -slots,
        .entry_bytes = entry_bytes,
    };

    return adopt(events, pv, vector, pvrdma_ring_new(&pv->rdma, &layout));
}

void pvrdma_events_close(PvrdmaEventRing *events)
{
    if (events->ring) {
        rdma_timer_remove(&events->pv->rdma.timers, &events->retry);
        g_queue_clear(&events->waiting);
        g_hash_table_destroy(events->waiting_links);
        g_clear_pointer(&events->ring, g_free);
    }
}

void pvrdma_events_cancel(PvrdmaEventRing *events, uint32_t type,
                          uint32_t handle)
{
    void *key = event_key(type, handle);
    GList *link = g_hash_table_lookup(events->waiting_links, key);

    if (link) {
        g_queue_delete_link(&events->waiting, link);
        g_hash_table_remove(events->waiting_links, key);
    }
}

static void post(PvrdmaEventRing *events, uint32_t type, uint32_t handle)
{
    RdmaDevice *dev = &events->pv->rdma;
    void *key = event_key(type, handle);

    rdma_thread(dev)->stats[RDMA_STAT_events]++;
    if (!dev->paused && !events->waiting.head && deliver(events, key)) {
        return;
    }
    /* A repeat moves to the back, so that the port's last event is current. */
    pvrdma_events_cancel(events, type, handle);
    g_queue_push_tail(&events->waiting, key);
    g_hash_table_insert(events->waiting_links, key, events->waiting.tail);
    rdma_stats_note(dev, RDMA_STAT_events_deferred, 0, GPOINTER_TO_UINT(key));
    if (!rdma_timer_is_running(&events->retry)) {
        rdma_timer_start(&dev->timers, &events->retry, RETRY_NS);
    }
}

void pvrdma_events_post(PvrdmaEventRing *events, uint32_t type, uint32_t handle)
{
    rdma_lock(&events->pv->events_lock);
    post(events, type, handle);
    rdma_unlock(&events->pv->events_lock);
    rdma_polling_wake_vcpus(&events->pv->rdma);
}

void pvrdma_events_serialize(PvrdmaEventRing *events, Pvrdma *pv,
                             unsigned vector, RdmaStateStream *stream)
{
    RdmaQueueShape shape = { .kind = RDMA_QUEUE_CQ,
                             .depth = events->ring ? events->ring->depth : 0 };
    PvrdmaRing *ring;

    RDMA_STATE_FIELD(stream, shape.depth, UINT32_MAX);
    ring = pvrdma_ring_serialize(&pv->rdma, events->ring, shape,
                                 entry_bytes_for(vector), stream);
    if (!stream->saved) {
        adopt(events, pv, vector, ring);
    }
}

/* The device is paused, so posting them again only makes them wait. */
void pvrdma_events_serialize_waiting(PvrdmaEventRing *events,
                                     RdmaStateStream *stream)
{
    uint32_t count = events->waiting.length;

    RDMA_STATE_FIELD(stream, count, UINT32_MAX);
    for (GList *link = events->waiting.head; link; link = link->next) {
        rdma_state_number(stream, GPOINTER_TO_UINT(link->data), UINT32_MAX, "");
    }
    while (rdma_state_is_loading(stream) && count--) {
        RdmaDevice *dev = &events->pv->rdma;
        uint32_t key = rdma_state_number(stream, 0, UINT32_MAX, "event");
        uint32_t type = key >> TYPE_SHIFT,
                 handle = key & PVRDMA_DOORBELL_HANDLE;

        if (rdma_state_check(stream,
                             events->vector == PVRDMA_VECTOR_CQ ?
                                 !type && rdma_table_get(&dev->cqs, handle) :
                                 pvrdma_event_is_valid(dev, type, handle),
                             "event")) {
            pvrdma_events_post(events, type, handle);
        }
    }
}
