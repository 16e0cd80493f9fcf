/*
 * The same-host link's thread, shared by its two jobs: finding peers, and
 * serving them when the guest does not. Only that thread adds or removes peers.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_INTERNAL_H
#define FABRIC_INTERNAL_H

#include "fabric.h"
#include "hw/rdma/util/rdma_poll_backoff.h"
#include "hw/rdma/util/rdma_loop.h"
#include "hw/rdma/soft/soft_peers.h"

#define FABRIC_MAX_PEERS 255

typedef enum FabricActivity {
    FABRIC_AWAKE,
    FABRIC_GUEST_POLLING, /* the guest polls; the thread looks in now and then */
    FABRIC_ASLEEP, /* peers have been asked to ring */
} FabricActivity;

struct Fabric {
    SoftBackend *soft;
    char *path;
    int directory;
    RdmaLoop loop;
    GSource *worker;

    /* Under the device's lock. */
    bool wanted;
    bool left; /* at some time since the thread last looked */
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
    uint64_t packets_seen;
    int64_t spin_until_us;
    RdmaPollBackoff backoff;
};

static inline void rdma_fabric_lock(Fabric *fabric)
{
    rdma_device_lock(fabric->soft->base.dev);
}

static inline void rdma_fabric_unlock(Fabric *fabric)
{
    rdma_device_unlock(fabric->soft->base.dev);
}

/* fabric_worker.c. Called without the lock. */
void rdma_fabric_work(Fabric *fabric);
/* With the lock. If this thread may not serve, has the host do it: true. */
bool rdma_fabric_delegate(Fabric *fabric);

/* fabric_directory.c. Called without the lock. */
/* Joins or leaves as wanted, and drops the peers that have failed. */
void rdma_fabric_reap(Fabric *fabric);
void rdma_fabric_leave(Fabric *fabric);
/* Looks through the directory again a little later. */
void rdma_fabric_retry_later(Fabric *fabric);

/* fabric_connection.c. Called without the lock. */
/* Takes the socket. The MAC is the one dialled, or NULL if it dialled us. */
void rdma_fabric_connect(Fabric *fabric, int fd, const uint8_t *connected_to);
bool rdma_fabric_is_connected(const Fabric *fabric, const uint8_t *mac);
/* All connections, or only those whose peer has failed. */
void rdma_fabric_disconnect(Fabric *fabric, bool all);

#endif
