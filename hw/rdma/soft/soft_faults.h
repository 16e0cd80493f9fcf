/*
 * What fault rules do to packets, on any link.
 *
 * The scheduler, soft_receive.c and a timer call it, with the device lock and,
 * if that is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_FAULTS_H
#define SOFT_FAULTS_H

#include "hw/rdma/soft/rc/rc_qp.h"

/* In place of rdma_soft_check_and_deliver. */
void rdma_soft_deliver_with_faults(SoftQp *sqp, RocePacket *pkt,
                                   const RdmaRoute *route);
/* For a packet that is ready. Returns false if the caller is to commit it. */
bool rdma_soft_intercept(SoftQp *sqp, SoftOutput *out);
/* Sends a kept packet, or sets out->blocked. Returns false if none is due. */
bool rdma_soft_send_kept(SoftQp *sqp, SoftOutput *out);

void rdma_soft_kept_timer_expired(void *opaque);
void rdma_soft_drop_kept(SoftQp *sqp);

#endif
