/*
 * The other VMs on this host, once the fabric has set up rings with them.
 *
 * The fabric and the backend add and remove them with the device lock alone.
 * The rest may share it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SHM_PEERS_H
#define SHM_PEERS_H

#include "hw/rdma/fabric/fabric.h"
#include "shm_ring.h"

/* Whose bytes a slot of the bulk lane has lent; zero if it has lent none. */
typedef struct SoftDescriptor {
    uint32_t qpn;
    uint32_t key;
    const RdmaSendWr *request; /* only compared, as it may have been freed */
} SoftDescriptor;

struct SoftPeer {
    FabricPeer *connection;
    uint32_t index; /* in SoftBackend.peers */
    SoftDescriptor *descriptors; /* by slot; NULL unless we may lend to it */
    bool moved; /* atomic: since it was last considered for parking */
    bool notify_enabled; /* the engine's own: it has been asked to wake us */
    SoftRing rings[FABRIC_RINGS];
};

extern const FabricOps rdma_soft_fabric_ops;

/* Traffic moves to the peer's rings, and back, without loss. */
bool rdma_soft_add_peer(SoftBackend *soft, FabricPeer *connection);
void rdma_soft_remove_peer(SoftPeer *peer);
/* Takes all that its rings hold. */
void rdma_soft_drain_peer(SoftPeer *peer);
/* Joins or leaves the fabric, as the port's state asks. */
void rdma_soft_follow_port(SoftBackend *soft);
/* Stops lending to today's peers, and connects to them again. */
void rdma_soft_rejoin(SoftBackend *soft);

/* NULL unless a peer with this MAC is connected and usable. */
SoftLink *rdma_soft_peer_link(SoftBackend *soft, const uint8_t *mac);
/* Has it served until it is next parked. This needs no lock. */
void rdma_soft_activate_peer(SoftPeer *peer);
/* Whether serving it now would move anything. */
bool rdma_soft_peer_is_ready(SoftPeer *peer);

#endif
