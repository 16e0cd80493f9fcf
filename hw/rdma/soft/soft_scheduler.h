/*
 * Which QP's packet goes next.
 *
 * Doorbells and soft_serve.c call it, with the device lock. If that is shared,
 * a function that takes a QP needs the QP's lock, and the others need none to
 * be held.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_SCHEDULER_H
#define SOFT_SCHEDULER_H

#include "hw/rdma/soft/rc/rc_qp.h"

void rdma_soft_run_link(SoftPollRound *round, SoftLink *link);
/* Runs the senders that the round has woken. The round may go on afterwards. */
void rdma_soft_run_woken(SoftPollRound *round);
void rdma_soft_end_round(SoftPollRound *round);

/* As the operation of RdmaBackendOps. It may leave a poll round open. */
void rdma_soft_kick_send(RdmaQp *qp);
/* For a QP that stops: sends any ACK that is due, past the link's queues. */
void rdma_soft_send_final_ack(SoftQp *sqp);

#endif
