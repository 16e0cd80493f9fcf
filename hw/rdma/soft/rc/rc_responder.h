/*
 * The RC responder: checks and executes requests (IBA 9.7.4 and 9.9.3).
 *
 * soft_deliver.c calls it, with the device lock and, if that is shared, the
 * QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_RESPONDER_H
#define RC_RESPONDER_H

#include "rc_qp.h"

void rdma_soft_receive_request(SoftQp *sqp, RocePacket *pkt);
/*
 * The fast path. Returns false, having changed nothing, for the slow path. With
 * pkt->ack_by_word, the caller gives the ACK.
 */
bool rdma_soft_receive_fast(SoftQp *sqp, const RocePacket *pkt);

/* UC shares these. Whether a SEND's or WRITE's length suits its position: */
bool rdma_soft_fits_mtu(const SoftQp *sqp, const RocePacket *pkt);
/* Whether the QP takes WRITEs, and the packet fits what is left of this one. */
bool rdma_soft_fits_write(const SoftQp *sqp, const RocePacket *pkt);
void rdma_soft_complete_recv(SoftQp *sqp, const RocePacket *pkt,
                             RdmaOpcode opcode);

#endif
