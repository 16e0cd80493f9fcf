/*
 * Which QP's packet goes next, and on which link.
 *
 * Doorbells, timers and receiving call it, with the device lock. If that is
 * shared, a function that takes a sender or a QP needs that QP's lock, and the
 * others need none to be held.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_SCHEDULER_H
#define SOFT_SCHEDULER_H

#include "soft_link.h"

SoftPollRound *rdma_soft_begin_round(SoftBackend *soft);
/* Gives the pass its whole budget again, for another link. */
void rdma_soft_renew_budget(SoftPollRound *round);
bool rdma_soft_has_budget(const SoftPollRound *round);
void rdma_soft_spend(SoftPollRound *round, uint32_t bytes);
void rdma_soft_flush_later(SoftPollRound *round, SoftLink *link);
void rdma_soft_run_link(SoftPollRound *round, SoftLink *link);
/* Runs the senders that it has woken. The pass may go on afterwards. */
void rdma_soft_run_woken(SoftPollRound *round);
void rdma_soft_end_round(SoftPollRound *round);

/* The sender has packets. They leave with this pass, or with a later one. */
void rdma_soft_wake(SoftSender *sender, bool only_acks);
/* For a sender of datagrams: runs it soon, though its link has no room. */
void rdma_soft_wake_past_link(SoftSender *sender);
/* It has waited for its path, and now waits for its link. This needs no lock.
 */
void rdma_soft_move_to_link(SoftSender *sender);
/* Begins a pass, in which they leave at once if nothing is ahead of them. */
void rdma_soft_kick(SoftSender *sender);
void rdma_soft_send_final_ack(SoftSender *sender);

/* For senders. Shortens a copy while short messages may be waiting for it. */
uint32_t rdma_soft_burst_bytes(SoftBackend *soft, uint32_t most);
/* How many of the packets that are wanted can go as one run. */
uint32_t rdma_soft_burst_packets(const SoftQp *sqp, uint64_t wanted);
/*
 * out->pkt has its kind, position and length. If this returns false, the sender
 * must stay as it was, and will be run again.
 */
bool rdma_soft_reserve(SoftOutput *out);
void rdma_soft_cancel(SoftOutput *out);

bool rdma_soft_is_loopback(SoftBackend *soft, const RdmaRoute *route);
SoftLink *rdma_soft_link_to(SoftBackend *soft, const RdmaRoute *route);

/* These need the device lock alone. */
void rdma_soft_dequeue(SoftSender *sender);
void rdma_soft_set_link(SoftQp *sqp, SoftLink *link);
/* Peers have come or gone. */
void rdma_soft_choose_links(SoftBackend *soft);

#endif
