/*
 * The other VMs on this host, once the fabric has set up rings with them: the
 * soft backend's side of FabricOps.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SHM_PEERS_H
#define SHM_PEERS_H

#include "shm_ring.h"

extern const FabricOps rdma_soft_fabric_ops;

/* As in FabricOps. Traffic moves to the rings, and back, without loss. */
bool rdma_soft_add_peer(void *owner, FabricPeer *connection);
void rdma_soft_remove_peer(FabricPeer *connection);
/* Joins or leaves the fabric, as the port's state asks. */
void rdma_soft_follow_port(SoftShm *shm);
/* The ranges of guest RAM have changed. */
void rdma_soft_follow_ram(SoftShm *shm);

/* NULL unless a peer with this MAC is connected and usable. */
SoftLink *rdma_soft_peer_link(SoftShm *shm, const uint8_t *mac);
/* Whether serving the peer now would move anything. */
bool rdma_soft_peer_is_ready(SoftPeer *peer);

#endif
