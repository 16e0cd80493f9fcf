/*
 * Why the RC protocol refuses a packet, and what a QP waits for, in a
 * programmer's words.
 *
 * The responder, the completer and the monitor call it, with the device lock
 * and, if that is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_CAUSES_H
#define RC_CAUSES_H

#include "rc_qp.h"

void rdma_soft_note_bad_key(const RdmaQp *qp, const RocePacket *pkt,
                            RdmaSge range, uint32_t access);
void rdma_soft_note_invalid_request(const SoftQp *sqp, const RocePacket *pkt);
void rdma_soft_note_wrong_psn(const SoftQp *sqp, const RocePacket *pkt);
void rdma_soft_blame_response(const SoftQp *sqp, const RocePacket *pkt);
void rdma_soft_explain_wait(const RdmaQp *qp, char *text);
/* After a failed copy: true if the peer revoked the payload, so it is lost. */
bool rdma_soft_drop_if_revoked(const SoftQp *sqp, const RocePacket *pkt);

#endif
