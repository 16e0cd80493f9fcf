/*
 * What rules do to packets, on any link.
 *
 * A packet that is kept for later belongs to its QP. One that is to go out
 * leaves by the QP's sender of replies.
 *
 * The scheduler, delivery and a timer call it, with the device lock and, if
 * that is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_FAULTS_H
#define SOFT_FAULTS_H

#include "hw/rdma/soft/rc/rc_qp.h"

/* In place of rdma_soft_check_and_deliver. */
void rdma_soft_deliver_with_faults(SoftQp *sqp, RocePacket *pkt,
                                   const RdmaRoute *route);
/* For a packet that is ready. Returns false if it is still to be transmitted.
 */
bool rdma_soft_intercept(SoftQp *sqp, SoftOutput *out);
/* Returns false if none is due. Otherwise it has gone, or out->blocked is set.
 */
bool rdma_soft_send_kept(SoftQp *sqp, SoftOutput *out);

void rdma_soft_kept_timer_expired(void *opaque);
void rdma_soft_drop_kept(SoftQp *sqp);

#endif
