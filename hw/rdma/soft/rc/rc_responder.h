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
/* Also for the fast path. For any other ACK, only returns false. */
bool rdma_soft_receive_fast(SoftQp *sqp, const RocePacket *pkt);

#endif
