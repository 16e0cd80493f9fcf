/*
 * The RC requester's receiving half: ACKs, NAKs and responses (IBA 9.7.6).
 *
 * soft_deliver.c, the requester and timers call it, with the device lock and,
 * if that is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_COMPLETER_H
#define RC_COMPLETER_H

#include "rc_qp.h"

void rdma_soft_receive_response(SoftQp *sqp, RocePacket *pkt);
/* An ACK of the packets up to this one. A stale ACK does nothing. */
void rdma_soft_acknowledge(SoftQp *sqp, uint32_t psn);
/* Completes finished requests. Returns false if the QP has failed. */
bool rdma_soft_retire(SoftQp *sqp);

#endif
