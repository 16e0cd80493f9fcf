/*
 * A path: what all the QPs to one address have in flight, and how long answers
 * take.
 *
 * The requester, the completer and their timers call it, with the device lock
 * and, if that is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_PATH_H
#define RC_PATH_H

#include "rc_qp.h"

#define SOFT_MAX_PROBES 5

/* These need the device lock alone. Joining fails for lack of memory. */
bool rdma_soft_join_path(GHashTable *paths, SoftQp *sqp, const RdmaGid *gid);
void rdma_soft_leave_path(GHashTable *paths, SoftQp *sqp);
/* Takes the sender out of whichever queue holds it, a path's or a link's. */
void rdma_soft_dequeue(SoftSender *sender);

/*
 * Returns how many packets the QP may send before it asks again. With 0 the QP
 * waits, and will be woken.
 */
uint32_t rdma_soft_take_turn(SoftQp *sqp, uint32_t qp_window);
/*
 * The QP's packets in flight have changed. Lets the next QP in if there is
 * room.
 */
void rdma_soft_update_path(SoftQp *sqp);
void rdma_soft_path_lost(SoftQp *sqp, bool timed_out);

/* The packets that each request of a new READ asks for, all at once. */
uint32_t rdma_soft_read_packets(const SoftQp *sqp);

/* The QP's answer is late. Returns whether this QP may probe. */
bool rdma_soft_path_overdue(SoftQp *sqp);
/* A probe brings later probes forward, unless it turns out to be needless. */
void rdma_soft_path_probed(SoftQp *sqp, bool needless);
/* The QP's oldest request needs jumbo frames, and none has got through yet. */
bool rdma_soft_path_may_be_too_narrow(const SoftQp *sqp);

/* The QP has sent a packet that asks for an answer. */
void rdma_soft_await_answer(SoftQp *sqp);
/* The peer has acknowledged this many more packets. */
void rdma_soft_got_answer(SoftQp *sqp, uint32_t packets, int64_t now);
void rdma_soft_got_stale_answer(SoftQp *sqp);
/* The requester has gone back to retransmit, and so awaits no answer. */
void rdma_soft_forget_answers(SoftQp *sqp);
void rdma_soft_start_probe_timer(SoftQp *sqp, int64_t now);

#endif
