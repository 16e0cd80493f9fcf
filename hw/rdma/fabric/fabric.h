/*
 * The same-host link: finding other VMs in a directory, and setting up rings
 * with them. It runs in the callbacks of an epoll set, and moves no traffic
 * itself.
 *
 * The soft backend calls it with the device lock, unless a function says
 * otherwise. Each function takes NULL for a device without fabric=.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_H
#define FABRIC_H

#include "fabric_config.h"
#include "fabric_peer.h"

typedef struct Fabric Fabric;

/* How it calls up. It holds the lock for all but `lock` and `notified`. */
typedef struct FabricOps {
    void (*lock)(void *owner);
    void (*unlock)(void *owner);

    /* The peer lasts until remove_peer. Returns false for lack of memory. */
    bool (*add_peer)(void *owner, FabricPeer *peer);
    void (*remove_peer)(FabricPeer *peer);
    /* It has written or read a ring that we had asked to hear of. */
    void (*notified)(FabricPeer *peer);
    /* Takes all that a departing peer has left. False: ask again shortly. */
    bool (*drain)(FabricPeer *peer);
    /* For a peer that copies once, as we do. */
    const FabricFiles *(*files_to_lend)(void *owner);

    void (*peer_refused)(void *owner, const char *reason);
    void (*join_failed)(void *owner, const char *path, const char *reason);
} FabricOps;

/* On failure, sets *error to a message that the caller frees. */
Fabric *rdma_fabric_new(const RdmaFabricConfig *config, const FabricOps *ops,
                        void *owner, char **error);
void rdma_fabric_start(Fabric *fabric, int epoll);
/* Without the lock, once no thread runs the callbacks. */
void rdma_fabric_free(Fabric *fabric);

/* Joins the others under this MAC, or with NULL, leaves them. */
void rdma_fabric_set_member(Fabric *fabric, const uint8_t *mac);
/* A peer has failed. The lock may be shared. */
void rdma_fabric_reap_soon(Fabric *fabric);

#endif
