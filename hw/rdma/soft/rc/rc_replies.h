/*
 * What the RC responder sends: READ data, atomic results, and behind them one
 * ACK or NAK for all that has arrived (IBA 9.7.5).
 *
 * The responder and the scheduler call it, with the device lock and, if that is
 * shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_REPLIES_H
#define RC_REPLIES_H

#include "hw/rdma/core/rdma_qp.h"
#include "rc_qp.h"

bool rdma_soft_next_reply(SoftQp *sqp, SoftOutput *out);
void rdma_soft_delay_ack(SoftQp *sqp);
void rdma_soft_send_delayed_ack(void *opaque);
/* This request has come, and the expected one has not. */
void rdma_soft_nak_gap(SoftQp *sqp, uint64_t sequence);
void rdma_soft_repeat_nak(void *opaque);
bool rdma_soft_reserve_reply(SoftQp *sqp);
/* Makes the reply to the expected request, in the slot just reserved. */
SoftReply *rdma_soft_new_reply(SoftQp *sqp, uint32_t packets);
/* Sends the reply that holds this sequence number again. */
void rdma_soft_repeat_reply(SoftQp *sqp, const RocePacket *pkt,
                            uint64_t sequence);
/* Arranges a fatal NAK. Returns false, for a failed step to return. */
bool rdma_soft_nak(SoftQp *sqp, uint8_t syndrome, RdmaStatus status);

#endif
