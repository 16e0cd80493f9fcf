/*
 * Interrupts, the asynchronous event ring and the CQ notification ring.
 *
 * The core, registers, commands and a retry timer call it with the device lock.
 * Posting may share that lock, and takes events_lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_events.h"

#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/util/rdma_state_stream.h"
#include "trace.h"

/* No doorbell tells us that the guest has made room. */
#define RETRY_NS 1000000
#define TYPE_SHIFT 24

static const uint8_t event_types[] = {
    [RDMA_EVENT_CQ_ERROR] = PVRDMA_ASYNC_CQ_ERR,
    [RDMA_EVENT_QP_FATAL] = PVRDMA_ASYNC_QP_FATAL,
    [RDMA_EVENT_QP_REQUEST_ERROR] = PVRDMA_ASYNC_QP_REQ_ERR,
    [RDMA_EVENT_QP_ACCESS_ERROR] = PVRDMA_ASYNC_QP_ACCESS_ERR,
    [RDMA_EVENT_QP_ESTABLISHED] = PVRDMA_ASYNC_COMM_EST,
    [RDMA_EVENT_QP_SQ_DRAINED] = PVRDMA_ASYNC_SQ_DRAINED,
    [RDMA_EVENT_QP_LAST_WQE] = PVRDMA_ASYNC_QP_LAST_WQE_REACHED,
    [RDMA_EVENT_SRQ_ERROR] = PVRDMA_ASYNC_SRQ_ERR,
    [RDMA_EVENT_SRQ_LIMIT] = PVRDMA_ASYNC_SRQ_LIMIT_REACHED,
    [RDMA_EVENT_PORT_UP] = PVRDMA_ASYNC_PORT_ACTIVE,
    [RDMA_EVENT_PORT_DOWN] = PVRDMA_ASYNC_PORT_ERR,
    [RDMA_EVENT_DEVICE_FATAL] = PVRDMA_ASYNC_DEVICE_FATAL,
};

void pvrdma_raise_unmasked(Pvrdma *pv)
{
    for (unsigned vector = 0; vector < PVRDMA_VECTOR_COUNT; vector++) {
        if (pv->masked_vectors & ~pv->mask & 1U << vector) {
            pv->masked_vectors &= ~(1U << vector);
            trace_pvrdma_interrupt(vector);
            pv->rdma.host_ops->raise_vector(pv->rdma.host, vector);
        }
    }
}

void pvrdma_interrupt(Pvrdma *pv, unsigned vector)
{
    pv->cause |= 1U << vector;
    pv->masked_vectors |= 1U << vector;
    pvrdma_raise_unmasked(pv);
}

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
    RdmaQueueResult result =
        pvrdma_ring_claim(events->ring, 0, &(void *){ NULL });

    if (result == RDMA_QUEUE_OK &&
        pvrdma_ring_write(events->ring, 0,
                          events->vector == PVRDMA_VECTOR_CQ ?
                              (void *)&event.info :
                              &event) == RDMA_QUEUE_OK &&
        pvrdma_ring_publish(events->ring, 1) == RDMA_QUEUE_OK) {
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
     * The guest masks its indices as if the slot count were a power of two. So
     * the ring is only as deep as the count's lowest set bit.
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
    rdma_device_wake_vcpus(&events->pv->rdma);
}

void pvrdma_events_post_async(RdmaDevice *dev, RdmaEvent event, uint32_t handle)
{
    pvrdma_events_post(&pvrdma_from_rdma(dev)->events, event_types[event],
                       handle);
}

void pvrdma_events_cancel_async(RdmaDevice *dev, RdmaEvent first,
                                RdmaEvent last, uint32_t handle)
{
    for (RdmaEvent event = first; event <= last; event++) {
        pvrdma_events_cancel(&pvrdma_from_rdma(dev)->events, event_types[event],
                             handle);
    }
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

static bool event_is_valid(RdmaDevice *dev, uint32_t type, uint32_t handle)
{
    RdmaEvent event = RDMA_EVENT_DEVICE_FATAL;

    while (event != RDMA_EVENT_NONE && event_types[event] != type) {
        event--;
    }
    if (event >= RDMA_EVENT_PORT_UP) {
        return handle == RDMA_PORT_NUMBER;
    }
    return event != RDMA_EVENT_NONE &&
           rdma_table_get(event == RDMA_EVENT_CQ_ERROR  ? &dev->cqs :
                          event >= RDMA_EVENT_SRQ_ERROR ? &dev->srqs :
                                                          &dev->qps,
                          handle);
}

/* The device is paused, so the events that loading posts again only wait. */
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
                                 event_is_valid(dev, type, handle),
                             "event")) {
            pvrdma_events_post(events, type, handle);
        }
    }
}
