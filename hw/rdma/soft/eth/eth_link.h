/*
 * The state of the Ethernet link.
 *
 * The files of this folder and the backend use it, with the device lock. While
 * that is shared, a field without a note does not change.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ETH_LINK_H
#define ETH_LINK_H

#include "eth_interfaces.h"
#include "hw/rdma/netio/rdma_socket.h"
#include "hw/rdma/util/rdma_epoll.h"

/* The newest frame of the lent socket, while more may join it. */
typedef struct SoftGsoFrame {
    const SoftSender *sender; /* NULL: none may */
    uint32_t segments;
    uint32_t segment_bytes;
    size_t frame_header_bytes; /* up to the BTH */
    RoceMaskedHeaders headers;
} SoftGsoFrame;

typedef struct SoftSocket {
    bool attached;
    RdmaWatch watch;
    RdmaSocket socket;
    RdmaLock receiving;
    RdmaLock sending;
    size_t own_bytes; /* RDMA's share of what is unsent */
    SoftGsoFrame gso_frame;

    /* Atomic. */
    bool active; /* not parked */
    bool backed_up; /* it would not take all that was queued */
    bool ended;
    bool moved; /* since it was last considered for parking */
    bool used; /* by RDMA, since the host last asked for it */
} SoftSocket;

typedef struct SoftEth {
    SoftLink link; /* first: its operations get the SoftEth */
    bool
        host_full; /* the host's netdev; an attached socket has its own state */
    SoftSocket socket;
    SoftInterfaces interfaces;
} SoftEth;

static inline SoftEth *eth_of(SoftLink *link)
{
    return (SoftEth *)link;
}

#endif
