/*
 * One connected VM: its rings, its RAM if it shares that, and waking it.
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
    FABRIC_PRIORITY,
    FABRIC_BULK,
    FABRIC_RINGS,
};

typedef struct FabricPeer {
    uint8_t mac[RDMA_MAC_BYTES];
    int notify_fd; /* a socket; a byte on it wakes the peer */
    bool copies_once; /* both ends have asked for it */
    bool stalled; /* atomic, set by the owner: the peer has stopped reading */
    void *link; /* the owner's state for the peer */
    FabricReader readers[FABRIC_RINGS];
    FabricWriter writers[FABRIC_RINGS];
    size_t ram_files;
    struct iovec ram[FABRIC_MAX_FILES];
} FabricPeer;

/* The fabric disconnects such a peer when it next reaps. */
bool rdma_fabric_peer_has_failed(const FabricPeer *peer);

/* Asks the peer to wake us when it writes a burst, or makes room. */
void rdma_fabric_peer_listen(FabricPeer *peer, bool for_bursts, bool for_room);
/* After any ring has moved. Returns true if the peer had to be woken. */
bool rdma_fabric_peer_notify(FabricPeer *peer);

/*
 * Finds a zero-copy burst's bytes in the peer's RAM, from the descriptor in the
 * ring. Returns false if the descriptor is impossible.
 */
bool rdma_fabric_peer_find_pieces(const FabricPeer *peer, const uint8_t *list,
                                  uint32_t length,
                                  struct iovec pieces[FABRIC_MAX_PIECES]);

/* Calls to the owner: with the lock, except `lock` and `notified`. */
typedef struct FabricOps {
    void (*lock)(void *owner);
    void (*unlock)(void *owner);

    /* The peer lasts until remove_peer. Returns false for lack of memory. */
    bool (*add_peer)(void *owner, FabricPeer *peer);
    void (*remove_peer)(FabricPeer *peer);
    /* The peer has written or read a ring, and we had asked to be woken. */
    void (*notified)(FabricPeer *peer);
    /* Takes all that a departing peer has left. False: ask again shortly. */
    bool (*drain)(FabricPeer *peer);
    /* The files of guest RAM, for a peer that copies once, as we do. */
    const FabricFiles *(*ram_to_share)(void *owner);

    void (*peer_refused)(void *owner, const char *reason);
    void (*join_failed)(void *owner, const char *path, const char *reason);
} FabricOps;

#endif
