/*
 * A path: what all the QPs to one address have in flight, and how long answers
 * take.
 *
 * The requester and its timers call it, with the device lock and, if that is
 * shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_PATH_H
#define RC_PATH_H

#include "hw/rdma/soft/soft_link.h"

/* These need the device lock alone. Joining fails for lack of memory. */
bool rdma_soft_join_path(SoftQp *sqp, const RdmaGid *gid);
void rdma_soft_leave_path(SoftQp *sqp);
bool rdma_soft_waits_for_path(const SoftSender *sender);

/*
 * Returns the packets that it may send before it asks again. With 0 it waits,
 * and will be run again.
 */
uint32_t rdma_soft_take_turn(SoftQp *sqp, uint32_t qp_window);
/* Its packets in flight have changed. Lets the next QP in if there is room. */
void rdma_soft_update_path(SoftQp *sqp);
/* The same after an answer, which has acknowledged this many more. */
void rdma_soft_path_answered(SoftQp *sqp, uint32_t packets, int64_t now);
void rdma_soft_path_lost(SoftQp *sqp, bool timed_out);

/* For each request of a READ that starts now. Its data comes as one burst. */
uint32_t rdma_soft_read_packets(const SoftQp *sqp);

/* How long an answer may take before the QP probes. */
int64_t rdma_soft_probe_delay(const SoftQp *sqp);
/* It has taken longer. Returns whether this QP is one that may probe. */
bool rdma_soft_path_overdue(SoftQp *sqp);
/* A probe brings later ones forward, unless it turns out to be needless. */
void rdma_soft_path_probed(SoftQp *sqp, bool needless);
/* Its oldest request needs jumbo frames, and none has passed yet. */
bool rdma_soft_path_may_be_too_narrow(const SoftQp *sqp);

#endif
