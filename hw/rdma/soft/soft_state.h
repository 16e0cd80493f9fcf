/*
 * The soft backend's links and peers, and each thread's pass over them.
 *
 * The files of this folder use it, with the device lock. While that is shared,
 * a field without a note does not change.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_STATE_H
#define SOFT_STATE_H

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/fabric/fabric.h"
#include "hw/rdma/soft/eth/eth_interfaces.h"
#include "hw/rdma/soft/eth/eth_socket.h"
#include "hw/rdma/soft/eth/eth_stall.h"
#include "soft_link.h"

#define SOFT_MAX_WOKEN 32
#define SOFT_PEER_WORDS ((FABRIC_MAX_PEERS + 63) / 64)

typedef struct SoftPeer SoftPeer;

/* One thread's bounded stretch of receiving and sending. */
struct SoftPollRound {
    bool open;
    int32_t packets_left;
    int32_t bytes_left;
    uint32_t bytes_moved; /* each packet counts for at least one */
    SoftLink *unflushed;
    SoftLink *joined; /* where a QP waited already when it was rung */
    RdmaQp *sending; /* whose lock is held through a delivery in loopback */
    uint32_t woken_count;
    SoftSender *woken[SOFT_MAX_WOKEN];

    /* These outlast a pass. */
    uint32_t polls;
    uint32_t visited; /* the parked peer that it last looked in on */
    uint32_t early_stops;
    SoftInterfaceCache sent_from;
    SoftInterfaceCache received_on;

    SoftOutput output;
    uint8_t frame[ROCE_HEADROOM + RDMA_MAX_MTU + ROCE_TAILROOM];
};

struct SoftBackend {
    RdmaBackend base;
    Fabric *fabric;
    bool copies_once; /* with some peers */
    bool in_group;
    FabricFiles ram_files; /* that it can lend from */
    bool peers_usable;
    bool was_paused;
    uint32_t ethernet_mtu;
    uint32_t last_qpn;
    SoftPeer *peers[FABRIC_MAX_PEERS]; /* a peer keeps its place */
    uint32_t peers_end;
    GHashTable *paths; /* by the far end's GID */

    /* Atomic. */
    uint64_t active_peers[SOFT_PEER_WORDS]; /* the others are parked */
    SoftPeer *recent_peer; /* the latest with a short message */
    uint32_t kept_packets; /* by rules */
    uint32_t short_bursts; /* how many more, as short messages are about */

    SoftLink loopback;
    SoftLink netdev;
    bool netdev_full; /* the host's; a lent socket has its own state */
    SoftSocket socket;
    SoftStall stall;
    SoftInterfaces interfaces;

    SoftPollRound rounds[RDMA_THREADS];
};

static inline SoftPollRound *rdma_soft_this_round(SoftBackend *soft)
{
    return &soft->rounds[rdma_thread_index];
}

#endif
