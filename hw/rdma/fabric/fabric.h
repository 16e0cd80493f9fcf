/*
 * The same-host link: a thread that finds other VMs in a directory, and serves
 * their rings when no vCPU does.
 *
 * The soft backend calls it with the device lock, unless a function says
 * otherwise. Each function takes NULL for a device without fabric=.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_H
#define FABRIC_H

#include "fabric_peer.h"

typedef struct Fabric Fabric;

/* How the fabric's thread calls up. It holds the lock for all but `lock`. */
typedef struct FabricOps {
    void (*lock)(void *owner);
    void (*unlock)(void *owner);

    /* The peer lasts until remove_peer. Returns false for lack of memory. */
    bool (*add_peer)(void *owner, FabricPeer *peer);
    void (*remove_peer)(FabricPeer *peer);
    /* Whether the owner has packets that wait for room in this peer's ring. */
    bool (*has_output)(const FabricPeer *peer);

    /* Takes all that a departing peer has left in its ring. */
    void (*drain)(FabricPeer *peer);
    /* Receives from every peer and sends to it, up to a budget. */
    void (*serve)(void *owner);
    /* Whether this thread may call those two. If not, it calls `schedule`. */
    bool (*may_serve)(void *owner);
    /* Has a thread that may serve call rdma_fabric_run soon. */
    void (*schedule)(void *owner);

    void (*peer_refused)(void *owner, const char *reason);
    void (*join_failed)(void *owner, const char *path, const char *reason);
} FabricOps;

typedef enum FabricUrgency {
    FABRIC_NOW,
    FABRIC_UNLESS_POLLED, /* a guest that polls does the work itself */
} FabricUrgency;

/* On failure, sets *error to a message that the caller frees. */
Fabric *rdma_fabric_new(const char *directory, const FabricOps *ops,
                        void *owner, char **error);
void rdma_fabric_start(Fabric *fabric);
/* Without the lock. */
void rdma_fabric_free(Fabric *fabric);

/* Joins the others under this MAC, or with NULL, leaves them. */
void rdma_fabric_set_member(Fabric *fabric, const uint8_t *mac);
/* There is work for the thread. */
void rdma_fabric_kick(Fabric *fabric, FabricUrgency urgency);
/* From the device's run: serves the peers if the thread could not. */
void rdma_fabric_run(Fabric *fabric);
void rdma_fabric_guest_polled(Fabric *fabric);
void rdma_fabric_guest_armed(Fabric *fabric);

#endif
