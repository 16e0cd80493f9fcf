/*
 * One connected VM: its rings, its RAM if it lends that, and waking it.
 *
 * The fabric and the soft backend both use it, with the device lock, which may
 * be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_PEER_H
#define FABRIC_PEER_H

#include "fabric_files.h"
#include "fabric_ring.h"

#define FABRIC_MAX_PEERS 255

/* Short messages have a ring of their own, so that they overtake long ones. */
enum {
    FABRIC_EXPRESS,
    FABRIC_BULK,
    FABRIC_LANES,
};

typedef struct FabricPeer {
    uint8_t mac[RDMA_MAC_BYTES];
    int notify_fd; /* a socket; a byte on it wakes the peer */
    bool copies_once; /* both ends have asked for it */
    bool stalled; /* atomic, set by the owner: the peer has stopped reading */
    void *link; /* the owner's state for it */
    FabricReader readers[FABRIC_LANES];
    FabricWriter writers[FABRIC_LANES];
    size_t ram_files;
    struct iovec ram[FABRIC_MAX_FILES];
} FabricPeer;

/* The fabric disconnects such a peer when it next reaps. */
bool rdma_fabric_peer_has_failed(const FabricPeer *peer);

/* Asks to be woken when it writes, and if `for_room`, when it reads. */
void rdma_fabric_peer_listen(FabricPeer *peer, bool for_runs, bool for_room);
/* After any ring has moved. Returns true if the peer had to be woken. */
bool rdma_fabric_peer_notify(FabricPeer *peer);

/*
 * Finds a lent run's bytes in the peer's RAM, from its list in the ring.
 * Returns false if the list is impossible.
 */
bool rdma_fabric_peer_find_pieces(const FabricPeer *peer, const uint8_t *list,
                                  uint32_t length,
                                  struct iovec pieces[FABRIC_MAX_PIECES]);

#endif
