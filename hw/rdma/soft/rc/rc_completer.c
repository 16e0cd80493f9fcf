/*
 * The RC requester's receiving half: ACKs, NAKs and responses (IBA 9.7.6).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_completer.h"

#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_work.h"
#include "rc_causes.h"
#include "rc_path.h"
#include "rc_retry.h"
#include "rc_timeout.h"
#include "rc_wake.h"

bool rdma_soft_retire(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;
    RdmaSendWr *wr;

    while ((wr = sqp->qp->oldest_send)) {
        if (wr->status != RDMA_STATUS_OK) {
            rdma_soft_fail_oldest(sqp, wr->status);
            return false;
        }
        if (!wr->sequence.started ||
            req->unacked < wr->sequence.first + wr->sequence.count) {
            break;
        }
        if (req->current == wr) {
            req->current = wr->next;
        }
        if (wr->sequence.zero_copy) {
            rdma_soft_revoke_request(sqp->link, wr);
        }
        rdma_qp_complete_send(sqp->qp, RDMA_STATUS_OK);
    }
    return true;
}

/* Returns false if the QP failed. */
static bool advance(SoftQp *sqp, uint64_t unacked)
{
    SoftRequester *req = &sqp->requester;
    uint32_t packets = unacked - req->unacked;
    bool overtaken = req->next < unacked;

    if (!packets) {
        return true;
    }
    req->unacked = unacked;
    req->next = MAX(req->next, unacked);
    req->retries = req->rnr_retries = 0;
    req->recovering = req->rnr_waiting = req->probed_in_vain = false;
    req->window = MIN(req->window + 1, SOFT_MAX_WINDOW);
    if (sqp->flight.active) {
        rdma_soft_got_answer(sqp, packets,
                             rdma_timer_now(rdma_soft_timers(sqp)));
    }
    if (!rdma_soft_retire(sqp)) {
        return false;
    }
    /* The oldest request always holds `unacked`. */
    if (overtaken) {
        req->current = sqp->qp->oldest_send;
    }
    rdma_soft_start_ack_timer(sqp);
    if (req->current) {
        rdma_soft_wake_requester(sqp);
    }
    return true;
}

/*
 * Every response acknowledges the packets before it, but cannot stand in for a
 * READ's data or an atomic's result. Returns true if all those packets are
 * done.
 */
static bool acknowledge_before(SoftQp *sqp, uint64_t sequence)
{
    uint64_t reached = sequence;

    for (const RdmaSendWr *wr = sqp->qp->oldest_send;
         wr && wr->sequence.started && wr->sequence.first < sequence;
         wr = wr->next) {
        if (rdma_soft_is_rd_atomic(wr)) {
            reached = MAX(wr->sequence.first, sqp->requester.unacked);
            break;
        }
    }
    if (!advance(sqp, reached)) {
        return false;
    }
    if (reached < sequence) {
        rdma_soft_note(sqp, RDMA_STAT_rx_missed_responses,
                       reached & RDMA_PSN_MASK);
        rdma_soft_receive_stray_response(sqp, sequence);
        return false;
    }
    return true;
}

static RDMA_COLD void reject_response(SoftQp *sqp, const RocePacket *pkt)
{
    rdma_soft_note(sqp, RDMA_STAT_rx_bad_responses, pkt->opcode);
    rdma_soft_blame_response(sqp, pkt);
    rdma_soft_fail_oldest(sqp, RDMA_STATUS_BAD_RESPONSE);
}

static RDMA_COLD void receive_nak(SoftQp *sqp, const RocePacket *pkt)
{
    static const RdmaStatus statuses[ROCE_SYNDROME_VALUE + 1] = {
        [ROCE_NAK_INVALID_REQUEST - ROCE_TYPE_NAK] =
            RDMA_STATUS_REMOTE_INVALID_REQUEST,
        [ROCE_NAK_ACCESS - ROCE_TYPE_NAK] = RDMA_STATUS_REMOTE_ACCESS,
        [ROCE_NAK_OPERATION - ROCE_TYPE_NAK] = RDMA_STATUS_REMOTE_OP,
    };
    uint8_t type = pkt->syndrome & ROCE_SYNDROME_TYPE;
    uint8_t value = pkt->syndrome & ROCE_SYNDROME_VALUE;

    if (type == ROCE_TYPE_RNR) {
        rdma_soft_receive_rnr_nak(sqp, value);
    } else if (pkt->syndrome == ROCE_NAK_SEQUENCE) {
        rdma_soft_note(sqp, RDMA_STAT_rx_sequence_naks, pkt->psn);
        rdma_soft_recover(sqp, true);
    } else if (type == ROCE_TYPE_NAK && statuses[value] != RDMA_STATUS_OK) {
        rdma_soft_note(sqp, RDMA_STAT_rx_error_naks, pkt->syndrome);
        rdma_soft_fail_oldest(sqp, statuses[value]);
    } else {
        reject_response(sqp, pkt);
    }
}

/* The packet is the next one of the oldest request. */
static RDMA_APART RDMA_FLATTEN void receive_reply(SoftQp *sqp, RocePacket *pkt)
{
    SoftRequester *req = &sqp->requester;
    RdmaQp *qp = sqp->qp;
    const RdmaSendWr *wr = qp->oldest_send;
    uint32_t index = req->unacked - wr->sequence.first;
    uint64_t offset = (uint64_t)index * qp->attr.mtu;
    bool read = pkt->kind == ROCE_READ_RESPONSE;
    uint32_t length = read ? pkt->length : RDMA_ATOMIC_BYTES;
    uint32_t left = rdma_soft_read_end(wr, index) - index;
    bool last = pkt->packets == left;
    RdmaReader original = { .at = (uint8_t *)&pkt->original, .left = length };

    if (!rdma_soft_is_rd_atomic(wr) || read != (wr->opcode == RDMA_OP_READ) ||
        pkt->syndrome & ROCE_SYNDROME_TYPE ||
        last != !!(pkt->position & ROCE_LAST) || pkt->packets > left ||
        length != MIN((uint64_t)pkt->packets * qp->attr.mtu,
                      wr->data.length - offset)) {
        reject_response(sqp, pkt);
        return;
    }
    if (!rdma_sg_write(qp->pd, &wr->data, offset,
                       read ? &pkt->payload : &original, length)) {
        if (!rdma_soft_drop_if_revoked(sqp, pkt)) {
            rdma_soft_fail_oldest(sqp, RDMA_STATUS_LOCAL_PROTECTION);
        }
        return;
    }
    req->pending_rd_atomic -= last;
    advance(sqp, req->unacked + pkt->packets);
}

RDMA_APART RDMA_FLATTEN void rdma_soft_acknowledge(SoftQp *sqp, uint32_t psn)
{
    const SoftRequester *req = &sqp->requester;
    uint64_t sequence = roce_unwrap_psn(psn, req->unacked);

    if (sequence >= req->unacked && sequence < req->unsent) {
        acknowledge_before(sqp, sequence + 1);
    }
}

void rdma_soft_receive_response(SoftQp *sqp, RocePacket *pkt)
{
    SoftRequester *req = &sqp->requester;
    uint64_t sequence = roce_unwrap_psn(pkt->psn, req->unacked);

    if (sequence < req->unacked && pkt->kind == ROCE_READ_RESPONSE &&
        roce_skip_packets(pkt, req->unacked - sequence, sqp->qp->attr.mtu)) {
        sequence = req->unacked;
    }
    /* A resumed peer NAKs the PSN that it expects, which may be unsent. */
    if (sequence == req->unsent && pkt->kind == ROCE_ACK &&
        pkt->syndrome == ROCE_NAK_SEQUENCE) {
        acknowledge_before(sqp, sequence);
    } else if (sequence < req->unacked || sequence >= req->unsent) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_stale, pkt->psn);
        rdma_soft_got_stale_answer(sqp);
    } else if (pkt->kind == ROCE_ACK &&
               (pkt->syndrome & ROCE_SYNDROME_TYPE) == ROCE_TYPE_ACK) {
        rdma_soft_acknowledge(sqp, pkt->psn);
    } else if (!acknowledge_before(sqp, sequence)) {
        return;
    } else if (pkt->kind == ROCE_ACK) {
        receive_nak(sqp, pkt);
    } else {
        receive_reply(sqp, pkt);
    }
}
