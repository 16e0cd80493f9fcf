/*
 * The links to other VMs on this host, over the rings that the fabric has set
 * up.
 *
 * The fabric's thread, a polling vCPU and the scheduler call it, with the
 * device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_PEERS_H
#define SOFT_PEERS_H

#include "hw/rdma/fabric/fabric.h"
#include "hw/rdma/util/rdma_timer.h"
#include "soft_link.h"

typedef struct SoftPeer {
    SoftLink link; /* first: its operations get the peer */
    FabricPeer *rings;
    bool moved; /* either ring has, since the peer was last notified */
    uint32_t consumed_before_stall;
    RdmaTimer stall;
} SoftPeer;

extern const FabricOps rdma_soft_fabric_ops;

/* Traffic moves to the peer's rings, and back, without loss. */
bool rdma_soft_add_peer(SoftBackend *soft, FabricPeer *rings);
void rdma_soft_remove_peer(SoftPeer *peer);

/* NULL unless a peer with this MAC is connected and usable. */
SoftLink *rdma_soft_peer_link(SoftBackend *soft, const uint8_t *mac);
/* Sends what waits for each peer, and notifies those that sleep. */
void rdma_soft_run_peers(SoftBackend *soft);
/* Joins or leaves the fabric, as the port's state asks. */
void rdma_soft_follow_port(SoftBackend *soft);

/* Takes all that its ring holds. */
void rdma_soft_peer_receive(SoftPeer *peer);
/* Whether rdma_soft_serve has anything to do for it. */
bool rdma_soft_peer_is_ready(SoftPeer *peer);
/* Receives from every peer, and sends what can go without the netdev. */
void rdma_soft_serve(SoftBackend *soft);

#endif
