/*
 * How long a QP waits: for an ACK, or for a link that has stalled.
 *
 * The rest of the protocol, the scheduler and timers call it, with the device
 * lock. If that is shared, a function that takes a QP needs the QP's lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_TIMEOUT_H
#define RC_TIMEOUT_H

#include "rc_qp.h"

/* The connection manager's timers start only once its datagram has gone. */
#define SOFT_DATAGRAM_LIFETIME_NS RDMA_SECOND_NS

/* Includes the backoff. 0: the QP waits for ever. */
int64_t rdma_soft_ack_timeout(const SoftQp *sqp);
void rdma_soft_start_ack_timer(SoftQp *sqp);
/* The requester waits for a link. Starts its timer if the link has stalled. */
void rdma_soft_time_waiter(SoftQp *sqp);
/* The callback of a link's stall timer. */
void rdma_soft_check_stall(void *opaque);

#endif
