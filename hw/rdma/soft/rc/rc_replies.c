/*
 * What the RC responder sends: READ data, atomic results, and behind them one
 * ACK or NAK for all that has arrived (IBA 9.7.5).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_replies.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_window.h"
#include "hw/rdma/core/rdma_work.h"
#include "rc_causes.h"
#include "rc_congestion.h"
#include "rc_probe.h"
#include "rc_wake.h"

/* As adapters do, put up with a peer that asks for a few more than agreed. */
#define MIN_REPLY_SLOTS 16
/* Well within the shortest ACK timeout. */
#define DELAYED_ACK_NS 4000000
/* Each repeat waits twice as long. Some requesters count them as retries. */
#define NAK_REPEATS 3
#define FIRST_NAK_REPEAT_NS 4000000LL

static uint64_t oldest_kept(const SoftQp *sqp)
{
    uint64_t count = sqp->responder.reply_count;

    return count - MIN(count, sqp->responder.reply_slots);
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
        grown[i - oldest] = *rdma_soft_reply_at(sqp, i);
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

    if (!agreed || (sqp->responder.reply_slots < agreed &&
                    !grow_ring(sqp, MAX(agreed, MIN_REPLY_SLOTS)))) {
        return false;
    }
    /* A requester that keeps to its limit has the oldest answer by now. */
    return resp->reply_count < sqp->responder.reply_slots ||
           rdma_soft_reply_at(sqp, resp->reply_count)->answered;
}

SoftReply *rdma_soft_new_reply(SoftQp *sqp, uint32_t packets)
{
    SoftResponder *resp = &sqp->responder;
    SoftReply *reply = rdma_soft_reply_at(sqp, resp->reply_count++);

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
        SoftReply *reply = rdma_soft_reply_at(sqp, i);

        if (sequence - reply->first < reply->count &&
            restart(sqp, reply, pkt, sequence - reply->first)) {
            resp->reply_cursor = MIN(resp->reply_cursor, i);
            return;
        }
    }
    rdma_soft_note(sqp, RDMA_STAT_rx_drop_stale, pkt->psn);
}

bool rdma_soft_nak(SoftQp *sqp, uint8_t syndrome, RdmaStatus status)
{
    sqp->responder.failing = true;
    sqp->responder.nak_due = syndrome;
    sqp->responder.failure_status = status;
    return false;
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

static void start_nak_timer(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;

    if (resp->nak_repeats_left) {
        rdma_timer_start(rdma_soft_timers(sqp), &resp->repeat_nak,
                         FIRST_NAK_REPEAT_NS
                             << (NAK_REPEATS - resp->nak_repeats_left));
    }
}

/* A request no later than the last stray shows a gap in the retransmission. */
RDMA_COLD void rdma_soft_nak_gap(SoftQp *sqp, uint64_t sequence)
{
    SoftResponder *resp = &sqp->responder;

    if (!resp->nak_sent || (sequence <= resp->latest_stray && !resp->nak_due)) {
        resp->nak_sent = true;
        resp->nak_due = ROCE_NAK_SEQUENCE;
        resp->nak_repeats_left = rdma_soft_is_lossy(sqp) ? NAK_REPEATS : 0;
    }
    resp->latest_stray = sequence;
    start_nak_timer(sqp);
}

/* The requester has fallen silent, so the NAK may have been lost. */
void rdma_soft_repeat_nak(void *opaque)
{
    SoftQp *sqp = opaque;
    SoftResponder *resp = &sqp->responder;

    if (resp->nak_sent && resp->nak_repeats_left && !resp->nak_due) {
        resp->nak_repeats_left--;
        resp->nak_due = ROCE_NAK_SEQUENCE;
        start_nak_timer(sqp);
        rdma_soft_wake_responder(sqp);
    }
}

static RdmaSge range_of(const SoftReply *reply)
{
    return (RdmaSge){ reply->addr_or_original, reply->length, reply->rkey };
}

/* Returns 0, or the NAK that says why the data cannot be had. */
static uint8_t read_reply_data(SoftQp *sqp, const SoftReply *reply,
                               uint64_t offset, SoftOutput *out)
{
    RdmaGrant grant =
        rdma_remote_try_get(sqp->qp, range_of(reply), RDMA_ACCESS_REMOTE_READ);
    bool read = grant.held && rdma_mr_read(grant.region, grant.addr + offset,
                                           &out->sink, out->pkt.length);

    rdma_mr_put(grant.held);
    return read ? 0 : grant.held ? ROCE_NAK_OPERATION : ROCE_NAK_ACCESS;
}

static void give_up_reply(SoftQp *sqp, SoftReply *reply, uint8_t nak)
{
    SoftResponder *resp = &sqp->responder;

    /* A late duplicate may name a region that has rightly gone. */
    if (reply->answered) {
        reply->next = reply->end;
        return;
    }
    if (nak == ROCE_NAK_ACCESS) {
        rdma_mr_log_refusal(sqp->qp->pd, range_of(reply),
                            RDMA_ACCESS_REMOTE_READ);
        rdma_soft_note_bad_key(
            sqp->qp,
            &(RocePacket){ .kind = ROCE_READ_REQUEST,
                           .dest_qpn = sqp->qp->number,
                           .sgid = sqp->qp->attr.route.dgid },
            range_of(reply), RDMA_ACCESS_REMOTE_READ);
    }
    resp->reply_cursor = resp->reply_count;
    resp->expected = reply->first + reply->next;
    rdma_soft_nak(sqp, nak, RDMA_STATUS_OK);
}

/* Returns false if the link is full, or the reply has no packet after all. */
static RDMA_APART RDMA_FLATTEN bool
make_reply_packet(SoftQp *sqp, SoftReply *reply, SoftOutput *out)
{
    RocePacket *pkt = &out->pkt;
    uint64_t mtu = sqp->qp->attr.mtu;
    uint64_t offset = (reply->next - reply->from) * mtu;
    uint8_t nak;

    pkt->kind = reply->atomic ? ROCE_ATOMIC_ACK : ROCE_READ_RESPONSE;
    pkt->packets =
        rdma_soft_burst_packets(sqp->link, sqp->qp, reply->end - reply->next);
    pkt->length = MIN(pkt->packets * mtu, reply->length - offset);
    pkt->position = roce_position(reply->next == reply->from,
                                  reply->next + pkt->packets == reply->end);
    out->link = sqp->link;
    out->key = reply->rkey;
    out->request = NULL;
    if (!rdma_soft_reserve(out)) {
        return false;
    }
    nak = pkt->length ? read_reply_data(sqp, reply, offset, out) : 0;
    if (nak) {
        rdma_soft_cancel(out);
        give_up_reply(sqp, reply, nak);
        return false;
    }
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

/* The error goes to the receive request if there is one, else in an event. */
static RDMA_COLD void fail_qp(SoftQp *sqp, uint8_t syndrome)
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

static bool make_ack(SoftQp *sqp, SoftOutput *out)
{
    RocePacket *pkt = &out->pkt;
    SoftResponder *resp = &sqp->responder;
    uint8_t nak = resp->nak_due;

    if (!nak && !resp->ack_due) {
        return false;
    }
    pkt->kind = ROCE_ACK;
    pkt->position = ROCE_ONLY;
    pkt->packets = 1;
    pkt->length = 0;
    out->link = sqp->link;
    if (!rdma_soft_reserve(out)) {
        return false;
    }
    pkt->syndrome = nak ?: ROCE_ACK_NO_CREDITS;
    /* Soft-RoCE would take an ACK with a READ's PSN for the READ's data. */
    pkt->psn = nak ? resp->expected : resp->ack_psn;
    pkt->msn = resp->msn;
    resp->ack_due = !nak && resp->extra_acks;
    resp->extra_acks = resp->ack_due ? resp->extra_acks - 1 : 0;
    resp->ack_delayed = false;
    resp->nak_due = 0;
    out->last = !resp->ack_due;

    if (!nak) {
        rdma_thread(sqp->qp->dev)->stats[RDMA_STAT_tx_acks]++;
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
    if (sqp->flight.probes_due && !out->blocked &&
        rdma_soft_make_probe(sqp, out)) {
        return true;
    }
    while (!out->blocked && (reply = rdma_soft_pending_reply(sqp))) {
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
    return !out->blocked && make_ack(sqp, out);
}
