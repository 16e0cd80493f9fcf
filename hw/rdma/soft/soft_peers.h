/*
 * Other devices on this host, reached through rings. This part is passive, like
 * the rest of the transport; fabric.h finds the peers and supplies a thread.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_PEERS_H
#define SOFT_PEERS_H

#include "hw/rdma/fabric/fabric_ring.h"
#include "soft_internal.h"

typedef struct SoftPeer {
    SoftLink link; /* first: its operations get the peer */
    uint8_t mac[RDMA_MAC_BYTES];
    int notify_fd; /* a socket; a byte on it wakes the peer */
    bool moved; /* either ring has, since the peer's flags were looked at */
    bool stalled;
    uint32_t consumed_before_stall;
    RdmaTimer stall;
    FabricReader reader;
    FabricWriter writer;
} SoftPeer;

/* Traffic moves to the peer's rings, and back, without loss. */
SoftPeer *rdma_soft_add_peer(SoftBackend *soft, const uint8_t *mac,
                             FabricMemory *out, FabricMemory *in, int notify_fd);
void rdma_soft_remove_peer(SoftPeer *peer);

/* Its owner should remove such a peer. */
static inline bool rdma_soft_peer_has_failed(const SoftPeer *peer)
{
    return peer->stalled || peer->reader.broken || peer->writer.broken;
}

/* Takes all that its ring holds. */
void rdma_soft_peer_receive(SoftPeer *peer);
/* Whether rdma_soft_serve has anything to do for it. */
bool rdma_soft_peer_is_ready(SoftPeer *peer);
/* Receives from every peer, and sends what can go without the netdev. */
void rdma_soft_serve(SoftBackend *soft);

#endif
