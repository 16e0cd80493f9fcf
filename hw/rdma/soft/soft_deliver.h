/*
 * Checking a received packet, and handing it to its QP (IBA 9.6.1).
 *
 * Each link calls it, with the device lock, which may be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_DELIVER_H
#define SOFT_DELIVER_H

#include "hw/rdma/soft/rc/rc_qp.h"

/* The part of delivery that comes after the rules for faults. */
void rdma_soft_check_and_deliver(RdmaQp *qp, RocePacket *pkt,
                                 const RdmaRoute *route);

#endif
