/*
 * Unreliable datagrams, QP1's included (IBA 9.8.3).
 *
 * The scheduler and soft_deliver.c call it, with the device lock and, if that
 * is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_DATAGRAM_H
#define SOFT_DATAGRAM_H

#include "hw/rdma/soft/rc/rc_qp.h"

bool rdma_soft_next_datagram(SoftQp *sqp, SoftOutput *out);
void rdma_soft_receive_datagram(SoftQp *sqp, const RocePacket *pkt,
                                const RdmaRoute *route);
void rdma_soft_datagram_timer_expired(void *opaque);

/*
 * For UC too. Reserves room for out->pkt, and reads its payload from the
 * current request. On failure the sender is blocked, or the request has ended.
 */
bool rdma_soft_fill_unreliable(SoftQp *sqp, uint32_t offset, SoftOutput *out);
/* Completes the current request. */
void rdma_soft_finish_unreliable(SoftQp *sqp, RdmaStatus status);

#endif
