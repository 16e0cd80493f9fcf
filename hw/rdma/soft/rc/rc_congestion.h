/*
 * RoCEv2's congestion management (IBA A17.9.3).
 *
 * Delivery and both halves of an RC QP call it, with the device lock and, if
 * that is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_CONGESTION_H
#define RC_CONGESTION_H

#include "rc_qp.h"

void rdma_soft_receive_ecn_mark(SoftQp *sqp);
void rdma_soft_receive_cnp(SoftQp *sqp);
bool rdma_soft_make_cnp(SoftQp *sqp, SoftOutput *out);
/* Counts packets while pause_ns is set. Returns true if a pause follows. */
bool rdma_soft_pace(SoftQp *sqp, uint32_t packets);
void rdma_soft_end_pause(void *opaque);

#endif
