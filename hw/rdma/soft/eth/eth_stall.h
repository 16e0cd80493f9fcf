/*
 * A netdev that takes nothing. Requests that wait for it time out as if they
 * had left, and datagrams are dropped.
 *
 * The netdev's links, the scheduler and timers call it, with the device lock.
 * If that is shared, a function that takes a QP needs that QP's lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ETH_STALL_H
#define ETH_STALL_H

#include "hw/rdma/soft/soft_link.h"
#include "hw/rdma/util/rdma_timer.h"

typedef struct SoftStall {
    RdmaTimer timer; /* belongs to the thread that set `watching` */

    /* Atomic. */
    bool watching;
    bool moved; /* since the timer last expired */
    int64_t since; /* 0: it is not stalled */
} SoftStall;

void rdma_soft_stall_init(SoftBackend *soft);
/* A sender has begun to wait for the netdev. */
void rdma_soft_watch_netdev(SoftBackend *soft);
void rdma_soft_netdev_moved(SoftBackend *soft);
bool rdma_soft_has_stalled_for(SoftBackend *soft, int64_t ns);
/* Its requester waits. Starts its timer if the netdev has stalled. */
void rdma_soft_time_waiter(SoftQp *sqp);
/* In place of sending a datagram. Returns true if it is to be dropped. */
bool rdma_soft_drop_if_stalled(SoftQp *sqp);
void rdma_soft_datagram_timer_expired(void *opaque);

#endif
