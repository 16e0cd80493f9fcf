/*
 * The state of the same-host link.
 *
 * Only the files of this folder use it. Each field says what guards it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_STATE_H
#define FABRIC_STATE_H

#include <errno.h>
#include <unistd.h>

#include "fabric_peer.h"
#include "hw/rdma/util/rdma_epoll.h"

#define FABRIC_SOCKET_TYPE (SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK)
#define FABRIC_RETRY_NS 250000000

typedef struct Fabric {
    const FabricOps *ops;
    void *owner;
    char *path; /* NULL: it has only the group */
    bool copies_once;
    bool in_group;
    int directory;
    int epoll;
    RdmaWatch reap;

    /* Under the device's lock. */
    bool wanted;
    bool left; /* since the engine last reaped */
    bool bound; /* the directory has our socket */
    uint8_t mac[RDMA_MAC_BYTES];

    /* Under the group's lock. */
    uint8_t group_mac[RDMA_MAC_BYTES];
    GQueue invitations; /* of sockets */

    /* Only the engine's callbacks use these. */
    GQueue connections; /* of FabricPeer */
    RdmaWatch listener;
    RdmaWatch retry;
    bool joined; /* or has tried to, and now retries */
    bool retrying;
    unsigned failed_joins;
} Fabric;

static inline void rdma_fabric_lock(Fabric *fabric)
{
    fabric->ops->lock(fabric->owner);
}

static inline void rdma_fabric_unlock(Fabric *fabric)
{
    fabric->ops->unlock(fabric->owner);
}

/* Has the engine look for peers again a little later. */
static inline void rdma_fabric_retry_later(Fabric *fabric)
{
    if (!fabric->retrying) {
        fabric->retrying = true;
        rdma_alarm_set(&fabric->retry, FABRIC_RETRY_NS);
    }
}

static inline FabricPeer *rdma_fabric_find(const Fabric *fabric,
                                           const uint8_t *mac,
                                           const FabricPeer *except)
{
    for (GList *link = fabric->connections.head; link; link = link->next) {
        FabricPeer *peer = link->data;

        if (!memcmp(peer->mac, mac, RDMA_MAC_BYTES) && peer != except) {
            return peer;
        }
    }
    return NULL;
}

#endif
