/*
 * The RC responder: checks and executes requests (IBA 9.7.4 and 9.9.3).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_responder.h"

#include <inttypes.h>

#include "hw/rdma/core/rdma_batch.h"
#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_window.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/diag/rdma_injection.h"
#include "hw/rdma/soft/link/link_causes.h"
#include "rc_causes.h"
#include "rc_replies.h"
#include "rc_wake.h"

#define MAX_EXTRA_ACKS 2

static RDMA_COLD bool invalid_request(SoftQp *sqp, const RocePacket *pkt)
{
    rdma_soft_note(sqp, RDMA_STAT_rx_invalid_requests, pkt->opcode);
    rdma_soft_note_invalid_request(sqp, pkt);
    return rdma_soft_nak(sqp, ROCE_NAK_INVALID_REQUEST, RDMA_STATUS_OK);
}

static RDMA_COLD bool access_violation(SoftQp *sqp, const RocePacket *pkt,
                                       uint32_t length, uint32_t access)
{
    rdma_soft_note_bad_key(sqp->qp, pkt,
                           (RdmaSge){ pkt->addr, length, pkt->rkey }, access);
    return rdma_soft_nak(sqp, ROCE_NAK_ACCESS, RDMA_STATUS_OK);
}

static RDMA_COLD bool bad_receive(SoftQp *sqp, const RocePacket *pkt,
                                  RdmaStatus status)
{
    const RdmaRecvWr *wr = &sqp->qp->recv;

    if (status == RDMA_STATUS_LOCAL_LENGTH) {
        rdma_soft_note_refusal(sqp->qp, pkt, RDMA_STATUS_REMOTE_INVALID_REQUEST,
                               "its receive, wr_id %" PRIu64
                               ", has only %" PRIu64 " bytes",
                               wr->id, wr->data.length);
        return rdma_soft_nak(sqp, ROCE_NAK_INVALID_REQUEST, status);
    }
    if (status == RDMA_STATUS_LOCAL_ACCESS) {
        return rdma_soft_nak(sqp, ROCE_NAK_ACCESS, status);
    }
    rdma_soft_note_refusal(sqp->qp, pkt, RDMA_STATUS_REMOTE_OP,
                           "its receive, wr_id %" PRIu64 ", failed: %s", wr->id,
                           rdma_status_text(status));
    return rdma_soft_nak(sqp, ROCE_NAK_OPERATION, status);
}

static RDMA_COLD bool injects_rnr(SoftQp *sqp, const RocePacket *pkt)
{
    const RdmaFaultRule *rule = rdma_faults_fire(
        sqp->qp->dev,
        &(RdmaOccasion){ RDMA_BIT(RDMA_FAULT_RNR), sqp->qp, &pkt->sgid,
                         pkt->kind == ROCE_WRITE ? RDMA_OP_WRITE : RDMA_OP_SEND,
                         .size = pkt->length });

    if (rule) {
        rdma_soft_note_refusal(sqp->qp, pkt, RDMA_STATUS_RNR_RETRY_EXCEEDED,
                               "injected by rule %u", rule->number);
    }
    return rule;
}

static const RdmaRecvWr *take_recv(SoftQp *sqp, const RocePacket *pkt)
{
    RdmaQp *qp = sqp->qp;
    bool with_faults = G_UNLIKELY(qp->dev->faults.active) &&
                       (pkt->kind == ROCE_WRITE || pkt->position & ROCE_FIRST);
    bool injected = with_faults && injects_rnr(sqp, pkt);
    const RdmaRecvWr *wr = injected ? NULL : rdma_qp_take_recv(qp);

    if (!wr) {
        if (!injected) {
            rdma_soft_note_refusal(qp, pkt, RDMA_STATUS_RNR_RETRY_EXCEEDED,
                                   "no receive was posted to its %s",
                                   qp->srq ? "SRQ" : "QP");
        }
        sqp->responder.nak_due = ROCE_TYPE_RNR | sqp->qp->attr.min_rnr_timer;
        sqp->responder.nak_sent = true;
        sqp->responder.nak_repeats_left = 0;
        sqp->responder.latest_stray = 0;
        return NULL;
    }
    if (with_faults && wr->status == RDMA_STATUS_OK) {
        rdma_injection_receive(
            qp, pkt->kind == ROCE_WRITE ? RDMA_OP_RECV_WRITE_IMM : RDMA_OP_RECV,
            &pkt->sgid, pkt->length);
    }
    if (wr->status != RDMA_STATUS_OK) {
        bad_receive(sqp, pkt, wr->status);
        return NULL;
    }
    return wr;
}

bool rdma_soft_fits_mtu(const SoftQp *sqp, const RocePacket *pkt)
{
    uint64_t mtu = sqp->qp->attr.mtu, full = pkt->packets * mtu;

    if (pkt->position & ROCE_LAST) {
        return pkt->length ? pkt->length <= full && pkt->length > full - mtu :
                             pkt->position == ROCE_ONLY && pkt->packets == 1;
    }
    return pkt->length == full;
}

static bool fits_message(const SoftQp *sqp, const RocePacket *pkt)
{
    const SoftResponder *resp = &sqp->responder;

    if (pkt->position & ROCE_FIRST ?
            resp->in_message :
            !resp->in_message || pkt->kind != resp->kind) {
        return false;
    }
    return pkt->kind == ROCE_SEND || pkt->kind == ROCE_WRITE ?
               rdma_soft_fits_mtu(sqp, pkt) :
               pkt->length == 0 && pkt->packets == 1;
}

bool rdma_soft_fits_write(const SoftQp *sqp, const RocePacket *pkt)
{
    const SoftResponder *resp = &sqp->responder;
    uint32_t left = resp->write_length - resp->received;

    return sqp->qp->attr.access & RDMA_ACCESS_REMOTE_WRITE &&
           resp->write_length <= RDMA_MAX_MESSAGE_BYTES &&
           (pkt->position & ROCE_LAST ? pkt->length == left :
                                        pkt->length < left);
}

void rdma_soft_complete_recv(SoftQp *sqp, const RocePacket *pkt,
                             RdmaOpcode opcode)
{
    RDMA_UNINITIALIZED RdmaCompletion alone;
    RdmaCompletion *wc = rdma_qp_batch_recv(sqp->qp);

    if (!wc) {
        wc = memset(&alone, 0, sizeof(alone));
    }
    wc->opcode = opcode;
    wc->length = sqp->responder.received + pkt->length;
    wc->imm_inv = pkt->imm_inv;
    wc->imm_or_rkey = pkt->imm_or_rkey;
    wc->source_qpn = sqp->qp->attr.dest_qpn;
    wc->solicited = pkt->solicited;
    if (wc == &alone) {
        rdma_qp_complete_recv(sqp->qp, wc);
    }
}

static bool execute_send(SoftQp *sqp, RocePacket *pkt)
{
    RdmaQp *qp = sqp->qp;
    uint64_t offset = sqp->responder.received;
    const RdmaRecvWr *wr = take_recv(sqp, pkt);

    if (!wr) {
        return false;
    }
    if (offset + pkt->length > MIN(wr->data.length, RDMA_MAX_MESSAGE_BYTES)) {
        return bad_receive(sqp, pkt, RDMA_STATUS_LOCAL_LENGTH);
    }
    if (!rdma_sg_write(rdma_qp_recv_pd(qp), &wr->data, offset, &pkt->payload,
                       pkt->length)) {
        return !rdma_soft_drop_if_revoked(sqp, pkt) &&
               bad_receive(sqp, pkt, RDMA_STATUS_LOCAL_PROTECTION);
    }
    if (pkt->imm_inv == RDMA_WITH_INV &&
        !rdma_key_invalidate(qp, pkt->imm_or_rkey, true)) {
        rdma_soft_note(sqp, RDMA_STAT_bad_remote_keys, pkt->imm_or_rkey);
        rdma_soft_note_refusal(qp, pkt, RDMA_STATUS_REMOTE_ACCESS,
                               "rkey 0x%x is stale, or cannot be invalidated",
                               pkt->imm_or_rkey);
        return rdma_soft_nak(sqp, ROCE_NAK_ACCESS, RDMA_STATUS_LOCAL_ACCESS);
    }
    if (pkt->position & ROCE_LAST) {
        rdma_soft_complete_recv(sqp, pkt, RDMA_OP_RECV);
    }
    return true;
}

static bool execute_write(SoftQp *sqp, RocePacket *pkt)
{
    SoftResponder *resp = &sqp->responder;
    bool immediate = pkt->imm_inv == RDMA_WITH_IMM;

    if (pkt->position & ROCE_FIRST) {
        resp->write_addr = pkt->addr;
        resp->write_rkey = pkt->rkey;
        resp->write_length = pkt->dma_length;
    }
    if (!rdma_soft_fits_write(sqp, pkt)) {
        return invalid_request(sqp, pkt);
    }
    if (immediate && !take_recv(sqp, pkt)) {
        return false;
    }
    /* An empty WRITE has no key to check (C9-88). */
    if (resp->write_length) {
        RdmaSge range = { resp->write_addr, resp->write_length,
                          resp->write_rkey };
        RdmaGrant grant =
            rdma_remote_get(sqp->qp, range, RDMA_ACCESS_REMOTE_WRITE);
        bool written;

        if (!grant.held) {
            rdma_soft_note_bad_key(sqp->qp, pkt, range,
                                   RDMA_ACCESS_REMOTE_WRITE);
            return rdma_soft_nak(sqp, ROCE_NAK_ACCESS,
                                 immediate ? RDMA_STATUS_LOCAL_ACCESS :
                                             RDMA_STATUS_OK);
        }
        written = rdma_mr_write(grant.region, grant.addr + resp->received,
                                &pkt->payload, pkt->length);
        rdma_mr_put(grant.held);
        if (!written) {
            return !rdma_soft_drop_if_revoked(sqp, pkt) &&
                   rdma_soft_nak(sqp, ROCE_NAK_OPERATION, RDMA_STATUS_OK);
        }
    }
    if (immediate) {
        rdma_soft_complete_recv(sqp, pkt, RDMA_OP_RECV_WRITE_IMM);
    }
    return true;
}

static RDMA_APART bool execute_read(SoftQp *sqp, const RocePacket *pkt,
                                    uint32_t packets)
{
    SoftReply *reply;

    if (!(sqp->qp->attr.access & RDMA_ACCESS_REMOTE_READ) ||
        pkt->dma_length > RDMA_MAX_MESSAGE_BYTES ||
        !rdma_soft_reserve_reply(sqp)) {
        return invalid_request(sqp, pkt);
    }
    if (pkt->dma_length) {
        RdmaGrant grant = rdma_remote_get(
            sqp->qp, (RdmaSge){ pkt->addr, pkt->dma_length, pkt->rkey },
            RDMA_ACCESS_REMOTE_READ);

        if (!grant.held) {
            return access_violation(sqp, pkt, pkt->dma_length,
                                    RDMA_ACCESS_REMOTE_READ);
        }
        rdma_mr_put(grant.held);
    }
    reply = rdma_soft_new_reply(sqp, packets);
    reply->addr_or_original = pkt->addr;
    reply->rkey = pkt->rkey;
    reply->length = pkt->dma_length;
    return true;
}

static RDMA_APART bool execute_atomic(SoftQp *sqp, const RocePacket *pkt)
{
    RdmaOpcode opcode =
        pkt->kind == ROCE_FETCH_ADD ? RDMA_OP_FETCH_ADD : RDMA_OP_COMPARE_SWAP;
    SoftReply *reply;
    uint64_t original;
    RdmaGrant grant;
    bool done;

    if (!(sqp->qp->attr.access & RDMA_ACCESS_REMOTE_ATOMIC) ||
        pkt->addr % RDMA_ATOMIC_BYTES || !rdma_soft_reserve_reply(sqp)) {
        return invalid_request(sqp, pkt);
    }
    grant = rdma_remote_get(
        sqp->qp, (RdmaSge){ pkt->addr, RDMA_ATOMIC_BYTES, pkt->rkey },
        RDMA_ACCESS_REMOTE_ATOMIC);
    if (!grant.held) {
        return access_violation(sqp, pkt, RDMA_ATOMIC_BYTES,
                                RDMA_ACCESS_REMOTE_ATOMIC);
    }
    done = rdma_dma_atomic(sqp->qp->dev,
                           rdma_mr_dma_address(grant.region, grant.addr),
                           opcode, pkt->compare, pkt->swap_or_add, &original);
    rdma_mr_put(grant.held);
    if (!done) {
        return rdma_soft_nak(sqp, ROCE_NAK_OPERATION, RDMA_STATUS_OK);
    }
    reply = rdma_soft_new_reply(sqp, 1);
    reply->atomic = true;
    reply->addr_or_original = original;
    return true;
}

static void advance(SoftQp *sqp, const RocePacket *pkt, uint32_t packets)
{
    SoftResponder *resp = &sqp->responder;

    resp->expected += packets;
    resp->kind = pkt->kind;
    resp->in_message = !(pkt->position & ROCE_LAST);
    resp->received = resp->in_message ? resp->received + pkt->length : 0;
    resp->msn += !resp->in_message;
    /* A reply acknowledges everything before it. */
    if (pkt->kind != ROCE_SEND && pkt->kind != ROCE_WRITE) {
        resp->ack_due = resp->ack_delayed = false;
        return;
    }
    if (pkt->kind == ROCE_WRITE) {
        RDMA_STORE(sqp->qp->was_written, true);
    }
    resp->ack_psn = (resp->expected - 1) & RDMA_PSN_MASK;
    resp->sender.acks_long_message =
        pkt->position != ROCE_ONLY || pkt->length > SOFT_SHORT_BYTES;
    if (pkt->ack_request) {
        resp->ack_due = true;
    } else if (!resp->in_message) {
        rdma_soft_delay_ack(sqp);
    }
}

static void receive_expected(SoftQp *sqp, RocePacket *pkt)
{
    SoftResponder *resp = &sqp->responder;
    uint32_t packets = pkt->packets;
    bool done;

    resp->nak_due = 0;
    resp->nak_sent = false;
    switch (fits_message(sqp, pkt) ? pkt->kind : ROCE_UNSUPPORTED) {
    case ROCE_SEND:
        done = execute_send(sqp, pkt);
        break;
    case ROCE_WRITE:
        done = execute_write(sqp, pkt);
        break;
    case ROCE_READ_REQUEST:
        packets = roce_packet_count(pkt->dma_length, sqp->qp->attr.mtu);
        done = execute_read(sqp, pkt, packets);
        break;
    case ROCE_COMPARE_SWAP:
    case ROCE_FETCH_ADD:
        done = execute_atomic(sqp, pkt);
        break;
    default:
        done = invalid_request(sqp, pkt);
        break;
    }
    if (done) {
        advance(sqp, pkt, packets);
    }
}

static RDMA_COLD void receive_duplicate(SoftQp *sqp, const RocePacket *pkt,
                                        uint64_t sequence)
{
    SoftResponder *resp = &sqp->responder;

    rdma_soft_note(sqp, RDMA_STAT_rx_duplicate_requests, pkt->psn);
    if (pkt->kind == ROCE_SEND || pkt->kind == ROCE_WRITE) {
        /* The extra ACKs show the requester that its probes were needless. */
        resp->extra_acks += resp->ack_due && pkt->ack_request &&
                            resp->extra_acks < MAX_EXTRA_ACKS;
        resp->ack_due = true;
    } else {
        rdma_soft_repeat_reply(sqp, pkt, sequence);
    }
}

void rdma_soft_receive_request(SoftQp *sqp, RocePacket *pkt)
{
    SoftResponder *resp = &sqp->responder;
    uint64_t sequence = roce_unwrap_psn(pkt->psn, resp->expected);

    if (resp->failing) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_qp_state, RDMA_QP_ERROR);
        return;
    }
    rdma_qp_mark_established(sqp->qp);
    /* A retransmitted burst need not start where the first copy did. */
    if (sequence == resp->expected ||
        (sequence < resp->expected &&
         roce_skip_packets(pkt, resp->expected - sequence,
                           sqp->qp->attr.mtu))) {
        receive_expected(sqp, pkt);
    } else if (sequence < resp->expected) {
        rdma_soft_note_wrong_psn(sqp, pkt);
        receive_duplicate(sqp, pkt, sequence);
    } else {
        rdma_soft_note_wrong_psn(sqp, pkt);
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_out_of_sequence, pkt->psn);
        rdma_soft_nak_gap(sqp, sequence);
    }
    rdma_soft_wake_responder(sqp);
}

static uint8_t *find_short_target(SoftQp *sqp, const RocePacket *pkt)
{
    RdmaQp *qp = sqp->qp;
    const RdmaRecvWr *wr;

    if (pkt->kind == ROCE_WRITE) {
        return (sqp->qp->attr.access & RDMA_ACCESS_REMOTE_WRITE) &&
                       pkt->dma_length == pkt->length &&
                       pkt->imm_inv == RDMA_NO_IMM_INV ?
                   rdma_mr_find_ram(
                       qp->dev, qp->pd, &qp->target,
                       (RdmaSge){ pkt->addr, pkt->length, pkt->rkey },
                       RDMA_ACCESS_REMOTE_WRITE, pkt->length) :
                   NULL;
    }
    wr = pkt->kind == ROCE_SEND && pkt->imm_inv != RDMA_WITH_INV ?
             rdma_qp_take_recv(qp) :
             NULL;
    return wr && wr->status == RDMA_STATUS_OK && wr->data.count ?
               rdma_mr_find_ram(qp->dev, rdma_qp_recv_pd(qp), &qp->target,
                                wr->data.sge[0], RDMA_ACCESS_LOCAL_WRITE,
                                pkt->length) :
               NULL;
}

bool rdma_soft_receive_fast(SoftQp *sqp, const RocePacket *pkt)
{
    SoftResponder *resp = &sqp->responder;
    uint8_t *ram;

    if (pkt->position != ROCE_ONLY || pkt->length > sqp->qp->attr.mtu ||
        pkt->psn != (resp->expected & RDMA_PSN_MASK) || resp->in_message ||
        resp->failing || !(ram = find_short_target(sqp, pkt))) {
        return false;
    }
    /* A guest that sees a WRITE's bytes expects earlier SENDs' completions. */
    if (pkt->kind == ROCE_WRITE) {
        rdma_batch_flush(sqp->qp);
    }
    rdma_dma_place(sqp->qp->dev, ram, pkt->payload.at, pkt->length);
    if (pkt->kind == ROCE_SEND) {
        rdma_soft_complete_recv(sqp, pkt, RDMA_OP_RECV);
    }
    resp->nak_due = 0;
    resp->nak_sent = false;
    advance(sqp, pkt, 1);
    if (pkt->ack_by_word) {
        resp->ack_due = resp->ack_delayed = false;
    } else if (pkt->ack_request) {
        rdma_soft_wake_responder(sqp);
    }
    return true;
}
