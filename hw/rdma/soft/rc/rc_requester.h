/*
 * The RC requester: turns send requests into packets (IBA 9.7).
 *
 * The scheduler calls it, with the device lock and, if that is shared, the
 * QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_REQUESTER_H
#define RC_REQUESTER_H

#include "hw/rdma/core/rdma_qp.h"
#include "rc_qp.h"

bool rdma_soft_next_request(SoftQp *sqp, SoftOutput *out);
/* When the requester stops sending, if its flight is active. */
void rdma_soft_end_turn(SoftQp *sqp, const SoftOutput *out);
/*
 * Makes the packet with this sequence number, or a burst of at most `most`.
 * Returns how many numbers it covers; 0 if the link is full, or the payload
 * cannot be read.
 */
uint32_t rdma_soft_make_request(SoftQp *sqp, RdmaSendWr *wr, uint64_t sequence,
                                uint64_t most, SoftOutput *out);

/*
 * The fast path: a short SEND or WRITE as one packet. Returns its payload, or
 * NULL if the request needs the slow path. The QP's state does not change.
 */
const uint8_t *rdma_soft_make_fast(const SoftQp *sqp, const RdmaSendWr *wr,
                                   RocePacket *pkt);
/* The link has room for the packet: counts the request as sent. */
void rdma_soft_start_fast(SoftQp *sqp, RdmaSendWr *wr, RocePacket *pkt);

#endif
