/*
 * A client's MADs, on their way to the network. The MADs for one destination go
 * in order, and a destination that does not answer holds back no other.
 *
 * router.c calls it, in the main loop. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>

#include "mux.h"

/* Of the adapter's senders, how many one client may keep waiting. */
#define MAX_DESTINATIONS 8

struct MuxSendQueue {
    MuxAdapter *adapter;
    GQueue waiting; /* of RdmaMuxRecord */
    GHashTable *busy; /* the destinations that a sender is working on */
};

static void start_sends(MuxSendQueue *queue);

MuxSendQueue *mux_send_queue_new(MuxAdapter *adapter)
{
    MuxSendQueue *queue = g_rc_box_new0(MuxSendQueue);

    queue->adapter = adapter;
    queue->busy =
        g_hash_table_new_full(rdma_gid_hash, rdma_gid_keys_equal, g_free, NULL);
    return queue;
}

static void clear(void *queue)
{
    g_hash_table_destroy(((MuxSendQueue *)queue)->busy);
}

void mux_send_queue_free(MuxSendQueue *queue)
{
    g_rc_box_release_full(queue, clear);
}

/* Each such MAD would wait as long again, and the guest repeats it anyway. */
static void drop_same_destination(MuxSendQueue *queue,
                                  const RdmaMuxRecord *failed)
{
    for (GList *link = queue->waiting.head, *next; link; link = next) {
        RdmaMuxRecord *record = link->data;

        next = link->next;
        if (rdma_gid_equal(mux_peer_of(record), mux_peer_of(failed)) &&
            rdma_gid_equal(&record->gid, &failed->gid)) {
            g_queue_delete_link(&queue->waiting, link);
            g_free(record);
        }
    }
}

static const char *explain(int error)
{
    switch (error) {
    case EADDRNOTAVAIL:
        return "the source is not a GID of the host";
    case ENOSPC:
        return "the source is not a GID of the host, whose GID table is full";
    default:
        return g_strerror(error);
    }
}

static void sent(void *opaque, const RdmaMuxRecord *record, int error)
{
    MuxSendQueue *queue = opaque;

    if (error) {
        mux_log("cannot send from %s to %s: %s",
                rdma_gid_text(&record->gid).text,
                rdma_gid_text(mux_peer_of(record)).text, explain(error));
        drop_same_destination(queue, record);
    } else {
        mux_log_mad(&record->gid, mux_peer_of(record), record->mad, "sent");
    }
    g_hash_table_remove(queue->busy, mux_peer_of(record));
    start_sends(queue);
    mux_send_queue_free(queue);
}

static void start_sends(MuxSendQueue *queue)
{
    for (GList *link = queue->waiting.head, *next;
         link && g_hash_table_size(queue->busy) < MAX_DESTINATIONS;
         link = next) {
        RdmaMuxRecord *record = link->data;

        next = link->next;
        if (!g_hash_table_contains(queue->busy, mux_peer_of(record))) {
            g_hash_table_add(queue->busy,
                             g_memdup2(mux_peer_of(record), sizeof(RdmaGid)));
            mux_adapter_send(queue->adapter, record, sent,
                             g_rc_box_acquire(queue));
            g_queue_delete_link(&queue->waiting, link);
            g_free(record);
        }
    }
}

bool mux_send_queue_add(MuxSendQueue *queue, const RdmaMuxRecord *record)
{
    if (queue->waiting.length >= RDMA_MUX_MAD_BACKLOG) {
        return false;
    }
    g_queue_push_tail(&queue->waiting, g_memdup2(record, sizeof(*record)));
    start_sends(queue);
    return true;
}
