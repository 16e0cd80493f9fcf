/*
 * Unreliable connections (IBA 9.8.2).
 *
 * A request completes when its last packet leaves. The responder never answers:
 * it drops the rest of a message that has lost a packet or cannot be placed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_uc.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_window.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/diag/rdma_injection.h"
#include "hw/rdma/soft/link/link_causes.h"
#include "hw/rdma/soft/rc/rc_causes.h"
#include "hw/rdma/soft/rc/rc_responder.h"
#include "hw/rdma/soft/rc/rc_wake.h"
#include "soft_datagram.h"

RDMA_APART bool rdma_soft_next_uc_packet(SoftQp *sqp, SoftOutput *out)
{
    RdmaQp *qp = sqp->qp;
    SoftRequester *req = &sqp->requester;
    RdmaSendWr *wr = req->current ?: rdma_qp_next_send(qp);
    RocePacket *pkt = &out->pkt;
    bool last;

    req->current = wr;
    if (!wr) {
        return false;
    }
    if (wr->status != RDMA_STATUS_OK || rdma_opcode_is_local(wr->opcode)) {
        rdma_soft_finish_unreliable(sqp,
                                    wr->status ?: rdma_work_run_local(qp, wr));
        /* Other QPs get their turns between such requests. */
        rdma_soft_wake_requester(sqp);
        return false;
    }
    last = wr->data.length - req->progress <= qp->attr.mtu;
    pkt->kind = wr->opcode == RDMA_OP_SEND ? ROCE_UC_SEND : ROCE_UC_WRITE;
    pkt->position = roce_position(!req->progress, last);
    pkt->length = last ? wr->data.length - req->progress : qp->attr.mtu;
    pkt->psn = req->next;
    pkt->addr = wr->remote.addr;
    pkt->rkey = wr->remote.rkey;
    pkt->dma_length = wr->data.length;
    if (last) {
        pkt->imm_inv = wr->imm_inv;
        pkt->imm_or_rkey = wr->imm_or_rkey;
        pkt->solicited = rdma_soft_is_solicited(wr);
    }
    if (!rdma_soft_fill_unreliable(sqp, req->progress, out)) {
        return false;
    }
    req->next++;
    req->progress += pkt->length;
    if (last) {
        rdma_soft_finish_unreliable(sqp, RDMA_STATUS_OK);
    }
    return true;
}

static RDMA_COLD bool invalid_request(SoftQp *sqp, const RocePacket *pkt)
{
    rdma_soft_note(sqp, RDMA_STAT_rx_invalid_requests, pkt->opcode);
    rdma_soft_note_invalid_request(sqp, pkt);
    return false;
}

/* A message that is too long is the peer's mistake, so the QP survives it. */
static RDMA_COLD bool fail_receive(SoftQp *sqp, RdmaStatus status)
{
    rdma_qp_complete_recv(
        sqp->qp, &(RdmaCompletion){ .opcode = RDMA_OP_RECV, .status = status });
    if (status != RDMA_STATUS_LOCAL_LENGTH) {
        rdma_qp_fail(sqp->qp, RDMA_EVENT_NONE);
    }
    return false;
}

/* A message that was dropped leaves its receive for the next message. */
static bool take_recv(SoftQp *sqp, const RocePacket *pkt, RdmaOpcode opcode)
{
    RdmaQp *qp = sqp->qp;

    if (!rdma_qp_take_recv(qp)) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_no_buffer, pkt->length);
        rdma_soft_note_refusal(qp, pkt, RDMA_STATUS_OK,
                               "no receive was posted to its %s",
                               qp->srq ? "SRQ" : "QP");
        return false;
    }
    if (G_UNLIKELY(qp->dev->faults.active) &&
        qp->recv.status == RDMA_STATUS_OK &&
        (opcode != RDMA_OP_RECV || pkt->position & ROCE_FIRST)) {
        rdma_injection_receive(qp, opcode, &pkt->sgid, pkt->length);
    }
    return qp->recv.status == RDMA_STATUS_OK ||
           fail_receive(sqp, qp->recv.status);
}

static bool place_send(SoftQp *sqp, RocePacket *pkt)
{
    RdmaQp *qp = sqp->qp;
    uint64_t offset = sqp->responder.received;

    if (!take_recv(sqp, pkt, RDMA_OP_RECV)) {
        return false;
    }
    if (offset + pkt->length >
        MIN(qp->recv.data.length, RDMA_MAX_MESSAGE_BYTES)) {
        return fail_receive(sqp, RDMA_STATUS_LOCAL_LENGTH);
    }
    if (!rdma_sg_write(rdma_qp_recv_pd(qp), &qp->recv.data, offset,
                       &pkt->payload, pkt->length)) {
        return !rdma_soft_drop_if_revoked(sqp, pkt) &&
               fail_receive(sqp, RDMA_STATUS_LOCAL_PROTECTION);
    }
    return true;
}

static bool place_write(SoftQp *sqp, RocePacket *pkt)
{
    const SoftResponder *resp = &sqp->responder;
    RdmaSge range = { resp->write_addr, resp->write_length, resp->write_rkey };
    RdmaGrant grant;
    bool written;

    if (!rdma_soft_fits_write(sqp, pkt)) {
        return invalid_request(sqp, pkt);
    }
    if (pkt->imm_inv && !take_recv(sqp, pkt, RDMA_OP_RECV_WRITE_IMM)) {
        return false;
    }
    if (!range.length) {
        return true;
    }
    grant = rdma_remote_get(sqp->qp, range, RDMA_ACCESS_REMOTE_WRITE);
    if (!grant.held) {
        rdma_soft_note_bad_key(sqp->qp, pkt, range, RDMA_ACCESS_REMOTE_WRITE);
        return false;
    }
    written = rdma_mr_write(grant.region, grant.addr + resp->received,
                            &pkt->payload, pkt->length);
    rdma_mr_put(grant.held);
    return written;
}

/* Any message's first packet sets the PSN, whatever was lost before it. */
static bool follows_on(SoftQp *sqp, const RocePacket *pkt)
{
    SoftResponder *resp = &sqp->responder;

    if (pkt->position & ROCE_FIRST) {
        resp->kind = pkt->kind;
        resp->received = 0;
        resp->write_addr = pkt->addr;
        resp->write_rkey = pkt->rkey;
        resp->write_length = pkt->dma_length;
    } else if (!resp->in_message || pkt->kind != resp->kind ||
               pkt->psn != (resp->expected & RDMA_PSN_MASK)) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_out_of_sequence, pkt->psn);
        if (resp->in_message) {
            rdma_soft_note_refusal(sqp->qp, pkt, RDMA_STATUS_OK,
                                   "a packet of it was lost, and UC does not "
                                   "send again");
        }
        return false;
    }
    resp->expected = roce_first_sequence(pkt->psn) + pkt->packets;
    return rdma_soft_fits_mtu(sqp, pkt) || invalid_request(sqp, pkt);
}

RDMA_APART void rdma_soft_receive_uc_packet(SoftQp *sqp, RocePacket *pkt)
{
    SoftResponder *resp = &sqp->responder;
    bool is_send = pkt->kind == ROCE_UC_SEND;
    bool placed;

    rdma_qp_mark_established(sqp->qp);
    placed = follows_on(sqp, pkt) &&
             (is_send ? place_send(sqp, pkt) : place_write(sqp, pkt));
    resp->in_message = placed && !(pkt->position & ROCE_LAST);
    if (placed && !resp->in_message && (is_send || pkt->imm_inv)) {
        rdma_soft_complete_recv(
            sqp, pkt, is_send ? RDMA_OP_RECV : RDMA_OP_RECV_WRITE_IMM);
    }
    resp->received = resp->in_message ? resp->received + pkt->length : 0;
}
