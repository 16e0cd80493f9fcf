/*
 * Checking a received packet, and handing it to its QP (IBA 9.6.1).
 *
 * soft_receive.c and soft_faults.c call it, with the device lock and, if that
 * is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_DELIVER_H
#define SOFT_DELIVER_H

#include "hw/rdma/soft/rc/rc_qp.h"

/* After any fault rules. The route is for a packet that came in no frame. */
void rdma_soft_check_and_deliver(RdmaQp *qp, RocePacket *pkt,
                                 const RdmaRoute *route);

#endif
