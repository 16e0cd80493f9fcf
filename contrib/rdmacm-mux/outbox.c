/*
 * A client's MADs, on their way to the network. Those for one destination go in
 * order, and a destination that does not answer holds back no other.
 *
 * router.c calls it, in the main loop. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>

#include "mux.h"

/* Of the adapter's senders, how many one client may keep waiting. */
#define MAX_DESTINATIONS 8

struct MuxOutbox {
    MuxAdapter *adapter;
    GQueue waiting; /* of RdmaMuxRecord */
    GHashTable *busy; /* the destinations that a sender is working on */
};

static void start_sends(MuxOutbox *outbox);

MuxOutbox *mux_outbox_new(MuxAdapter *adapter)
{
    MuxOutbox *outbox = g_rc_box_new0(MuxOutbox);

    outbox->adapter = adapter;
    outbox->busy =
        g_hash_table_new_full(rdma_gid_hash, rdma_gid_keys_equal, g_free, NULL);
    return outbox;
}

static void clear(void *outbox)
{
    g_hash_table_destroy(((MuxOutbox *)outbox)->busy);
}

void mux_outbox_free(MuxOutbox *outbox)
{
    g_rc_box_release_full(outbox, clear);
}

/* Each would wait as long again, and its sender will repeat it anyway. */
static void drop_same_destination(MuxOutbox *outbox,
                                  const RdmaMuxRecord *failed)
{
    for (GList *link = outbox->waiting.head, *next; link; link = next) {
        RdmaMuxRecord *record = link->data;

        next = link->next;
        if (rdma_gid_equal(mux_peer_of(record), mux_peer_of(failed)) &&
            rdma_gid_equal(&record->gid, &failed->gid)) {
            g_queue_delete_link(&outbox->waiting, link);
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
    MuxOutbox *outbox = opaque;

    if (error) {
        mux_log("cannot send from %s to %s: %s",
                rdma_gid_text(&record->gid).text,
                rdma_gid_text(mux_peer_of(record)).text, explain(error));
        drop_same_destination(outbox, record);
    } else {
        mux_log_mad(&record->gid, mux_peer_of(record), record->mad, "sent");
    }
    g_hash_table_remove(outbox->busy, mux_peer_of(record));
    start_sends(outbox);
    mux_outbox_free(outbox);
}

static void start_sends(MuxOutbox *outbox)
{
    for (GList *link = outbox->waiting.head, *next;
         link && g_hash_table_size(outbox->busy) < MAX_DESTINATIONS;
         link = next) {
        RdmaMuxRecord *record = link->data;

        next = link->next;
        if (!g_hash_table_contains(outbox->busy, mux_peer_of(record))) {
            g_hash_table_add(outbox->busy,
                             g_memdup2(mux_peer_of(record), sizeof(RdmaGid)));
            mux_adapter_send(outbox->adapter, record, sent,
                             g_rc_box_acquire(outbox));
            g_queue_delete_link(&outbox->waiting, link);
            g_free(record);
        }
    }
}

bool mux_outbox_add(MuxOutbox *outbox, const RdmaMuxRecord *record)
{
    if (outbox->waiting.length >= RDMA_MUX_MAD_BACKLOG) {
        return false;
    }
    g_queue_push_tail(&outbox->waiting, g_memdup2(record, sizeof(*record)));
    start_sends(outbox);
    return true;
}
