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

/* The socket's newest frame, while more segments may join it. */
typedef struct SoftGsoFrame {
    const SoftSender *sender; /* NULL: no segment may join */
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
    bool active; /* polled, instead of waking the engine */
    bool backed_up; /* the descriptor did not take all that was queued */
    bool ended;
    bool moved; /* since the last enable_notify */
    bool used; /* by RDMA, since the host last tried to detach */
} SoftSocket;

typedef struct SoftEth {
    SoftLink link; /* first: its operations get the SoftEth */
    SoftSocket socket;
    SoftInterfaces interfaces;
} SoftEth;

static inline SoftEth *eth_of(SoftLink *link)
{
    return (SoftEth *)link;
}

#endif
