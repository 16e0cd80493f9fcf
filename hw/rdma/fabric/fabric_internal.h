/*
 * The state of the same-host link's thread.
 *
 * Only the files of this folder use it. Each field says what guards it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_INTERNAL_H
#define FABRIC_INTERNAL_H

#include <errno.h>

#include "fabric.h"
#include "hw/rdma/util/rdma_poll_backoff.h"
#include "hw/rdma/util/rdma_loop.h"

#define FABRIC_MAX_PEERS 255

typedef enum FabricActivity {
    FABRIC_AWAKE,
    FABRIC_GUEST_POLLING, /* the thread wakes only as a watchdog */
    FABRIC_ASLEEP, /* peers notify it */
} FabricActivity;

struct Fabric {
    const FabricOps *ops;
    void *owner;
    char *path;
    int directory;
    RdmaLoop loop;
    GSource *worker;

    /* Under the device's lock. */
    GPtrArray *peers; /* of FabricPeer; only the thread changes it */
    bool wanted;
    bool left; /* it left since the last rdma_fabric_reap */
    bool bound; /* the directory has our socket */
    uint8_t mac[RDMA_MAC_BYTES];
    FabricActivity activity;
    bool reap_pending;
    bool polled;
    bool armed;
    bool delegated; /* the device's next run serves the peers */

    /* The thread's own. */
    GQueue connections;
    int listener;
    GSource *listener_source;
    GSource *retry;
    unsigned failed_joins;
    uint32_t slots_seen;
    int64_t spin_until_us;
    RdmaPollBackoff backoff;
};

static inline void rdma_fabric_lock(Fabric *fabric)
{
    fabric->ops->lock(fabric->owner);
}

static inline void rdma_fabric_unlock(Fabric *fabric)
{
    fabric->ops->unlock(fabric->owner);
}

/* fabric_worker.c. Called without the lock. */
void rdma_fabric_work(Fabric *fabric);
/* With the lock. Whether serving would move anything for this peer. */
bool rdma_fabric_is_ready(const Fabric *fabric, FabricPeer *peer);
/* With the lock. If this thread may not serve, has the host do it: true. */
bool rdma_fabric_delegate(Fabric *fabric);

/* fabric_directory.c. Called without the lock. */
/* Joins or leaves as wanted, and drops the peers that have failed. */
void rdma_fabric_reap(Fabric *fabric);
void rdma_fabric_leave(Fabric *fabric);
/* Looks through the directory again a little later. */
void rdma_fabric_retry_later(Fabric *fabric);

/* fabric_connection.c. Called without the lock. */
/* Takes the socket. The MAC is the one we connected to; NULL if we accepted. */
void rdma_fabric_connect(Fabric *fabric, int fd, const uint8_t *connected_to);
bool rdma_fabric_is_connected(const Fabric *fabric, const uint8_t *mac);
/* All connections, or only those whose peer has failed. */
void rdma_fabric_disconnect(Fabric *fabric, bool all);

#endif
