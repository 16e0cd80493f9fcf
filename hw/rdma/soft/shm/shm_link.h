/*
 * The state of the same-host link: the peers, and their rings.
 *
 * The files of this folder and the backend use it, with the device lock. While
 * that is shared, a field without a note does not change.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SHM_LINK_H
#define SHM_LINK_H

#include "hw/rdma/fabric/fabric.h"
#include "hw/rdma/soft/link/link.h"

#define SOFT_PEER_WORDS ((FABRIC_MAX_PEERS + 63) / 64)

typedef struct SoftPeer SoftPeer;
typedef struct SoftShm SoftShm;

typedef struct SoftRing {
    SoftLink link; /* first: its operations get the SoftRing */
    SoftShm *shm;
    SoftPeer *peer;
    FabricWriter *writer;
    FabricReader *reader;
    bool is_bulk;

    RdmaLock writing;
    bool full;
    uint32_t consumed_before_stall;
    RdmaTimer stall;
    uint8_t apart[RDMA_CACHE_LINES_BYTES];

    RdmaLock reading;
    uint32_t burst_packets; /* of the bulk burst that is being taken */
    uint32_t packets_taken; /* of the same burst, so far */
    struct iovec pieces[FABRIC_MAX_PIECES];
} SoftRing;

/* Whose bytes a zero-copy descriptor in the bulk ring names; zero if none. */
typedef struct SoftDescriptor {
    uint32_t qpn;
    uint32_t key;
    const RdmaSendWr *request; /* only compared, as it may have been freed */
} SoftDescriptor;

/* The packet that a word of FabricMemory.acks will answer. */
typedef struct SoftAwaitedAck {
    uint32_t qpn;
    uint32_t psn;
} SoftAwaitedAck;

struct SoftPeer {
    FabricPeer *connection;
    uint32_t index; /* in SoftShm.peers */
    SoftDescriptor *descriptors; /* by slot; NULL without zero copy */
    bool moved; /* atomic: since the last enable_notify */
    bool notify_enabled; /* the engine's own: the peer will wake the engine */
    SoftRing rings[FABRIC_RINGS];
    SoftAwaitedAck awaited[FABRIC_ACK_WORDS]; /* in the priority ring */
};

/* How the link calls the backend, with the device lock alone. */
typedef struct SoftShmOps {
    /* Peers have come or gone, so QPs may have to change links. */
    void (*peers_changed)(RdmaDevice *dev);
    /* Delivers all that a departing peer has left in its rings. */
    void (*drain)(SoftPeer *peer);
} SoftShmOps;

struct SoftShm {
    const SoftShmOps *ops;
    RdmaDevice *dev;
    SoftLinks *links;
    Fabric *fabric;
    bool copies_once; /* with some peers */
    bool in_group;
    FabricFiles ram_files; /* that peers may map */
    bool peers_usable;
    uint32_t ethernet_mtu;
    SoftPeer *peers[FABRIC_MAX_PEERS]; /* a peer keeps its place */
    uint32_t peers_end;

    /* Atomic. */
    uint64_t active_peers[SOFT_PEER_WORDS]; /* the others notify the engine */
    SoftPeer *recent_peer; /* the latest with a short message */
};

#endif
