/*
 * What the RC responder sends: READ data, atomic results, and behind them one
 * ACK or NAK for all that has arrived (IBA 9.7.5).
 *
 * The responder and the scheduler call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_replies.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_work.h"
#include "soft_congestion.h"
#include "soft_qp.h"
#include "soft_scheduler.h"

/* As adapters do, put up with a peer that asks for a few more than agreed. */
#define MIN_REPLY_SLOTS 16
/* Well within the shortest ACK timeout. */
#define DELAYED_ACK_NS 4000000

static uint32_t ring_size(const SoftQp *sqp)
{
    return sqp->responder.reply_slots;
}

static SoftReply *reply_at(const SoftQp *sqp, uint64_t index)
{
    return &sqp->responder.replies[index % ring_size(sqp)];
}

static uint64_t oldest_kept(const SoftQp *sqp)
{
    uint64_t count = sqp->responder.reply_count;

    return count - MIN(count, ring_size(sqp));
}

/* Renumbers the kept replies from 0. */
static bool grow_ring(SoftQp *sqp, uint32_t slots)
{
    SoftResponder *resp = &sqp->responder;
    SoftReply *grown = RDMA_NEW(sqp->qp->dev, SoftReply, slots);
    uint64_t oldest = oldest_kept(sqp);

    if (!grown) {
        return false;
    }
    for (uint64_t i = oldest; i < resp->reply_count; i++) {
        grown[i - oldest] = *reply_at(sqp, i);
    }
    g_free(resp->replies);
    resp->replies = grown;
    resp->reply_slots = slots;
    resp->reply_count -= oldest;
    resp->reply_cursor -= oldest;
    return true;
}

bool rdma_soft_reserve_reply(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;
    uint32_t agreed = sqp->qp->attr.max_dest_rd_atomic;

    if (!agreed || (ring_size(sqp) < agreed &&
                    !grow_ring(sqp, MAX(agreed, MIN_REPLY_SLOTS)))) {
        return false;
    }
    /* A requester that keeps to its limit has the oldest answer by now. */
    return resp->reply_count < ring_size(sqp) ||
           reply_at(sqp, resp->reply_count)->answered;
}

SoftReply *rdma_soft_new_reply(SoftQp *sqp, uint32_t packets)
{
    SoftResponder *resp = &sqp->responder;
    SoftReply *reply = reply_at(sqp, resp->reply_count++);

    resp->reply_cursor = MAX(resp->reply_cursor, oldest_kept(sqp));
    *reply = (SoftReply){
        .first = resp->expected,
        .count = packets,
        .end = packets,
        .msn = resp->msn + 1,
    };
    return reply;
}

/* A repeated READ names the part that is missing, and is executed afresh. */
static bool restart(const SoftQp *sqp, SoftReply *reply, const RocePacket *pkt,
                    uint32_t from)
{
    uint32_t packets = roce_packet_count(pkt->dma_length, sqp->qp->attr.mtu);

    if (reply->atomic ?
            pkt->kind != ROCE_COMPARE_SWAP && pkt->kind != ROCE_FETCH_ADD :
            pkt->kind != ROCE_READ_REQUEST || packets > reply->count - from ||
                !(sqp->qp->attr.access & RDMA_ACCESS_REMOTE_READ)) {
        return false;
    }
    reply->from = reply->next = from;
    if (!reply->atomic) {
        reply->end = from + packets;
        reply->addr_or_original = pkt->addr;
        reply->rkey = pkt->rkey;
        reply->length = pkt->dma_length;
    }
    return true;
}

void rdma_soft_repeat_reply(SoftQp *sqp, const RocePacket *pkt,
                            uint64_t sequence)
{
    SoftResponder *resp = &sqp->responder;

    for (uint64_t i = oldest_kept(sqp); i < resp->reply_count; i++) {
        SoftReply *reply = reply_at(sqp, i);

        if (sequence - reply->first < reply->count &&
            restart(sqp, reply, pkt, sequence - reply->first)) {
            resp->reply_cursor = MIN(resp->reply_cursor, i);
            return;
        }
    }
    rdma_soft_note(sqp, RDMA_STAT_rx_drop_stale, pkt->psn);
}

void rdma_soft_fail_responder(SoftQp *sqp, uint8_t syndrome, RdmaStatus status)
{
    sqp->responder.failing = true;
    sqp->responder.nak_due = syndrome;
    sqp->responder.failure_status = status;
}

static SoftReply *pending_reply(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;

    for (; resp->reply_cursor < resp->reply_count; resp->reply_cursor++) {
        SoftReply *reply = reply_at(sqp, resp->reply_cursor);

        if (reply->next < reply->end) {
            return reply;
        }
    }
    return NULL;
}

void rdma_soft_wake_responder(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;

    if (pending_reply(sqp)) {
        rdma_soft_wake(&resp->sender, &sqp->link->data_senders);
    } else if (resp->ack_due || resp->nak_due || sqp->congestion.cnp_due) {
        rdma_soft_wake(&resp->sender, &sqp->link->ack_senders);
    }
}

void rdma_soft_delay_ack(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;

    resp->ack_delayed = true;
    if (!rdma_timer_is_running(&resp->delayed_ack)) {
        rdma_timer_start(&sqp->qp->dev->timers, &resp->delayed_ack,
                         DELAYED_ACK_NS);
    }
}

void rdma_soft_send_delayed_ack(void *opaque)
{
    SoftQp *sqp = opaque;

    sqp->responder.ack_due |= sqp->responder.ack_delayed;
    rdma_soft_wake_responder(sqp);
}

/* Returns 0, or the NAK that says why the data cannot be had. */
static uint8_t read_reply_data(SoftQp *sqp, const SoftReply *reply,
                               SoftOutput *out)
{
    uint32_t mtu = sqp->qp->attr.mtu;
    uint64_t offset = (uint64_t)(reply->next - reply->from) * mtu;
    RdmaMr *mr;

    if (!reply->length) {
        return 0;
    }
    mr = rdma_mr_check(sqp->qp->pd, reply->rkey, reply->addr_or_original,
                       reply->length, RDMA_ACCESS_REMOTE_READ);
    if (!mr) {
        return ROCE_NAK_ACCESS;
    }
    out->pkt.packets = rdma_soft_run_packets(out, reply->end - reply->next);
    out->pkt.length =
        MIN((uint64_t)out->pkt.packets * mtu, reply->length - offset);
    return rdma_mr_read(mr, reply->addr_or_original + offset,
                        rdma_soft_payload(out), out->pkt.length) ?
               0 :
               ROCE_NAK_OPERATION;
}

/* Returns false if the reply has no packet to give after all. */
static bool make_reply_packet(SoftQp *sqp, SoftReply *reply, SoftOutput *out)
{
    SoftResponder *resp = &sqp->responder;
    RocePacket *pkt = &out->pkt;
    uint8_t nak = reply->atomic ? 0 : read_reply_data(sqp, reply, out);

    if (nak) {
        pkt->length = 0;
        pkt->packets = 1;
        /* A late duplicate may name a region that has rightly gone. */
        if (reply->answered) {
            reply->next = reply->end;
            return false;
        }
        resp->reply_cursor = resp->reply_count;
        resp->expected = reply->first + reply->next;
        rdma_soft_fail_responder(sqp, nak, RDMA_STATUS_OK);
        return false;
    }
    pkt->kind = reply->atomic ? ROCE_ATOMIC_ACK : ROCE_READ_RESPONSE;
    pkt->position = roce_position(reply->next == reply->from,
                                  reply->next + pkt->packets == reply->end);
    pkt->psn = reply->first + reply->next;
    pkt->syndrome = ROCE_ACK_NO_CREDITS;
    pkt->msn = reply->msn;
    pkt->original = reply->addr_or_original;
    reply->next += pkt->packets;
    if (reply->next == reply->end) {
        reply->answered = true;
    }
    return true;
}

/* The error goes to the receive request if it has one, else in an event. */
static void fail_qp(SoftQp *sqp, uint8_t syndrome)
{
    RdmaCompletion wc = {
        .opcode = RDMA_OP_RECV,
        .status = sqp->responder.failure_status,
    };
    RdmaEvent event = RDMA_EVENT_QP_FATAL;

    if (wc.status != RDMA_STATUS_OK) {
        rdma_qp_complete_recv(sqp->qp, &wc);
        event = RDMA_EVENT_NONE;
    } else if (syndrome == ROCE_NAK_INVALID_REQUEST) {
        event = RDMA_EVENT_QP_REQUEST_ERROR;
    } else if (syndrome == ROCE_NAK_ACCESS) {
        event = RDMA_EVENT_QP_ACCESS_ERROR;
    }
    rdma_qp_fail(sqp->qp, event);
}

static bool make_ack(SoftQp *sqp, RocePacket *pkt)
{
    SoftResponder *resp = &sqp->responder;
    uint8_t nak = resp->nak_due;

    if (!nak && !resp->ack_due) {
        return false;
    }
    pkt->kind = ROCE_ACK;
    pkt->position = ROCE_ONLY;
    pkt->syndrome = nak ?: ROCE_ACK_NO_CREDITS;
    /* Soft-RoCE would take an ACK with a READ's PSN for the READ's data. */
    pkt->psn = nak ? resp->expected : resp->ack_psn;
    pkt->msn = resp->msn;
    resp->ack_due = resp->ack_delayed = false;
    resp->nak_due = 0;

    if (!nak) {
        sqp->qp->dev->stats[RDMA_STAT_tx_acks]++;
    } else if (resp->failing) {
        rdma_soft_note(sqp, RDMA_STAT_tx_error_naks, nak);
        fail_qp(sqp, nak);
    } else {
        rdma_soft_note(sqp,
                       nak == ROCE_NAK_SEQUENCE ? RDMA_STAT_tx_sequence_naks :
                                                  RDMA_STAT_tx_rnr_naks,
                       pkt->psn & RDMA_PSN_MASK);
    }
    return true;
}

bool rdma_soft_next_reply(SoftQp *sqp, SoftOutput *out)
{
    SoftReply *reply;

    if (sqp->congestion.cnp_due && rdma_soft_make_cnp(sqp, out)) {
        return true;
    }
    while ((reply = pending_reply(sqp))) {
        if (rdma_timer_is_running(&sqp->congestion.pause)) {
            return false;
        }
        if (make_reply_packet(sqp, reply, out)) {
            if (sqp->congestion.pause_ns) {
                rdma_soft_pace(sqp, out->pkt.packets);
            }
            return true;
        }
    }
    return make_ack(sqp, &out->pkt);
}
