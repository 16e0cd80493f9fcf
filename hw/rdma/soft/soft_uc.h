/*
 * Unreliable connections (IBA 9.8.2).
 *
 * The scheduler and soft_deliver.c call it, with the device lock and, if that
 * is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_UC_H
#define SOFT_UC_H

#include "hw/rdma/soft/rc/rc_qp.h"

bool rdma_soft_next_uc_packet(SoftQp *sqp, SoftOutput *out);
void rdma_soft_receive_uc_packet(SoftQp *sqp, RocePacket *pkt);

#endif
