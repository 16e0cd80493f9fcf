/*
 * Waking a QP's requester or responder when it has packets to send.
 *
 * The rest of the protocol, the scheduler and timers call it, with the device
 * lock and, if that is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_WAKE_H
#define RC_WAKE_H

#include "rc_qp.h"

/* The sender's packets leave with this thread's poll round, or a later one. */
void rdma_soft_wake(SoftQp *sqp, SoftSender *sender, bool only_acks);
/* Also a timer's callback. */
void rdma_soft_wake_requester(void *opaque);
/* Does nothing unless a reply, an ACK, a NAK or a CNP is due. */
void rdma_soft_wake_responder(SoftQp *sqp);
/* Has the sender wait for this link, unless it is waiting already. */
void rdma_soft_enqueue(SoftSender *sender, SoftLink *link, bool only_acks,
                       bool first);
/* The oldest reply that has packets left to send, or NULL. */
SoftReply *rdma_soft_pending_reply(SoftQp *sqp);

#endif
