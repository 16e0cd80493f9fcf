/*
 * Which QP's packet goes next, and on which link.
 *
 * Doorbells, timers and receiving call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_SCHEDULER_H
#define SOFT_SCHEDULER_H

#include "soft_link.h"

void rdma_soft_enqueue(SoftSender *sender, GQueue *queue);
void rdma_soft_dequeue(SoftSender *sender);
/* Enqueues, and unless a pass is under way, has the host run the device. */
void rdma_soft_wake(SoftSender *sender, GQueue *queue);
void rdma_soft_begin_pass(SoftBackend *soft);
void rdma_soft_end_pass(SoftBackend *soft, bool use_netdev);
void rdma_soft_run_link(SoftLink *link);
void rdma_soft_send_final_ack(SoftSender *sender);
bool rdma_soft_is_loopback(RdmaDevice *dev, const RdmaRoute *route);
SoftLink *rdma_soft_link_to(SoftBackend *soft, const RdmaRoute *route);
void rdma_soft_set_link(SoftQp *sqp, SoftLink *link);
/* Peers have come or gone. */
void rdma_soft_choose_links(SoftBackend *soft);

#endif
