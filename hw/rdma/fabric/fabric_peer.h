/*
 * One connected VM: its two rings, and waking it.
 *
 * The fabric's thread and the soft backend both use it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_PEER_H
#define FABRIC_PEER_H

#include "fabric_ring.h"

typedef struct FabricPeer {
    uint8_t mac[RDMA_MAC_BYTES];
    int notify_fd; /* a socket; a byte on it wakes the peer */
    bool stalled; /* set by the owner: the peer has stopped reading */
    void *link; /* the owner's state for it */
    FabricReader reader;
    FabricWriter writer;
} FabricPeer;

/* The fabric's thread disconnects such a peer when it is kicked. */
static inline bool rdma_fabric_peer_has_failed(const FabricPeer *peer)
{
    return peer->stalled || peer->reader.broken || peer->writer.broken;
}

/* Whether a run can be read, or if the owner has output, written. */
static inline bool rdma_fabric_peer_is_ready(FabricPeer *peer, bool has_output)
{
    return rdma_fabric_is_readable(&peer->reader) ||
           (has_output && rdma_fabric_has_room(&peer->writer, false));
}

/* After either ring has moved. Returns true if the peer had to be woken. */
bool rdma_fabric_peer_notify(FabricPeer *peer);

#endif
