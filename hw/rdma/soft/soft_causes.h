/*
 * Why the transport refuses a packet, and what a QP waits for, in a
 * programmer's words.
 *
 * Delivery and the monitor call it, with the device lock and, if that is
 * shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_CAUSES_H
#define SOFT_CAUSES_H

#include "soft_link.h"

/* The requester gets that status, now or when it runs out of tries. */
void rdma_soft_note_refusal(const RdmaQp *qp, const RocePacket *pkt,
                            RdmaStatus status, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
/* The QP's own packet is dropped, as it does not fit the Ethernet MTU. */
void rdma_soft_note_over_mtu(const RdmaQp *qp, const RocePacket *pkt);
void rdma_soft_note_no_qp(RdmaDevice *dev, const RocePacket *pkt);
void rdma_soft_note_bad_key(const RdmaQp *qp, const RocePacket *pkt,
                            RdmaSge range, uint32_t access);
void rdma_soft_note_invalid_request(const SoftQp *sqp, const RocePacket *pkt);
void rdma_soft_note_wrong_psn(const SoftQp *sqp, const RocePacket *pkt);
void rdma_soft_blame_response(const SoftQp *sqp, const RocePacket *pkt);
void rdma_soft_explain_wait(const RdmaQp *qp, char *text);

#endif
