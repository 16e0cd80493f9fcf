/*
 * The RC requester: turns send requests into packets (IBA 9.7).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_requester.h"

#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_work.h"
#include "rc_completer.h"
#include "rc_congestion.h"
#include "rc_path.h"
#include "rc_timeout.h"

/* An earlier request may need its buffers again, to retransmit. */
static RDMA_APART bool key_is_in_use(const RdmaQp *qp,
                                     const RdmaSendWr *invalidate)
{
    for (const RdmaSendWr *wr = qp->oldest_send; wr != invalidate;
         wr = wr->next) {
        for (uint32_t i = 0; i < wr->data.count; i++) {
            if (wr->data.sge[i].lkey == invalidate->imm_or_rkey) {
                return true;
            }
        }
    }
    return false;
}

static bool must_wait(const SoftQp *sqp, const RdmaSendWr *wr)
{
    return (wr->fenced && sqp->requester.pending_rd_atomic) ||
           (wr->opcode == RDMA_OP_LOCAL_INV && key_is_in_use(sqp->qp, wr));
}

/* Happens once for each request, however often its packets are sent. */
static void start(SoftQp *sqp, RdmaSendWr *wr)
{
    SoftRequester *req = &sqp->requester;
    RdmaQp *qp = sqp->qp;

    wr->sequence.started = true;
    wr->sequence.first = req->unassigned;
    if (rdma_opcode_is_local(wr->opcode)) {
        wr->status = rdma_work_run_local(qp, wr);
        return;
    }
    /* A lone entry is checked whole when it is read, before a packet leaves. */
    if (rdma_soft_is_rd_atomic(wr) ?
            !rdma_sg_check(qp->pd, &wr->data, RDMA_ACCESS_LOCAL_WRITE) :
            wr->data.count > 1 &&
                !rdma_sg_check(qp->pd, &wr->data, RDMA_ACCESS_LOCAL_READ)) {
        wr->status = RDMA_STATUS_LOCAL_PROTECTION;
        return;
    }
    if (rdma_opcode_is_atomic(wr->opcode)) {
        wr->data.length = RDMA_ATOMIC_BYTES;
    }
    wr->sequence.count = roce_packet_count(wr->data.length, qp->attr.mtu);
    wr->sequence.per_request = rdma_soft_read_packets(sqp);
    req->unassigned += wr->sequence.count;
}

static uint32_t window_of(const SoftQp *sqp)
{
    return sqp->requester.window * sqp->link->ops->window_scale;
}

/* How many more packets may be unacknowledged. */
static uint64_t window_left(const SoftQp *sqp)
{
    const SoftRequester *req = &sqp->requester;
    uint64_t window = window_of(sqp);

    return window - MIN(window, req->next - req->unacked);
}

/* For a request that has no packets. Returns whether the next may follow. */
static RDMA_APART bool skip_request(SoftQp *sqp, RdmaSendWr *wr)
{
    bool failed = wr->status != RDMA_STATUS_OK;

    if (!failed) {
        sqp->requester.current = wr->next;
    }
    return rdma_soft_retire(sqp) && !failed;
}

/* Returns the request that holds the next packet, if that may go now. */
static RdmaSendWr *sendable_request(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;

    for (uint32_t step = 0; step < SOFT_MAX_WINDOW; step++) {
        /* Fetch first: an ACK wakes the sender only if `current` is set. */
        RdmaSendWr *wr = req->current ?: rdma_qp_next_send(sqp->qp);

        req->current = wr;
        if (!wr || req->rnr_waiting || !window_left(sqp) ||
            rdma_timer_is_running(&sqp->congestion.pause)) {
            return NULL;
        }
        if (wr->status == RDMA_STATUS_OK && !wr->sequence.started) {
            if (must_wait(sqp, wr)) {
                return NULL;
            }
            start(sqp, wr);
        }
        if (wr->status == RDMA_STATUS_OK && !rdma_opcode_is_local(wr->opcode)) {
            return wr;
        }
        if (!skip_request(sqp, wr)) {
            return NULL;
        }
    }
    /* Many local requests in a row: let the other QPs in, then go on. */
    rdma_timer_start(&sqp->qp->dev->timers, &req->resume, 0);
    return NULL;
}

static void make_data_packet(SoftQp *sqp, RdmaSendWr *wr, uint32_t index,
                             uint64_t most, SoftOutput *out)
{
    RocePacket *pkt = &out->pkt;
    uint64_t mtu = sqp->qp->attr.mtu;
    uint32_t packets = rdma_soft_burst_packets(
        sqp->link, sqp->qp, MIN(wr->sequence.count - index, most));
    bool last = index + packets == wr->sequence.count;

    pkt->kind = wr->opcode == RDMA_OP_SEND ? ROCE_SEND : ROCE_WRITE;
    pkt->position = roce_position(index == 0, last);
    pkt->packets = packets;
    pkt->length = MIN(packets * mtu, wr->data.length - index * mtu);
    pkt->dma_length = wr->data.length;
    if (last) {
        pkt->imm_inv = wr->imm_inv;
        pkt->imm_or_rkey = wr->imm_or_rkey;
        pkt->solicited = rdma_soft_is_solicited(wr);
    }
    out->request = wr;
    out->key = wr->data.count == 1 ? wr->data.sge[0].lkey : 0;
}

static RDMA_COLD void fail_request(SoftQp *sqp, RdmaSendWr *wr)
{
    wr->status = RDMA_STATUS_LOCAL_PROTECTION;
    rdma_soft_retire(sqp);
}

/* Returns the number of response packets that it asks for. */
static uint32_t make_reply_request(const SoftQp *sqp, const RdmaSendWr *wr,
                                   uint32_t index, RocePacket *pkt)
{
    uint64_t mtu = sqp->qp->attr.mtu;
    uint32_t end = rdma_soft_read_end(wr, index);

    pkt->position = ROCE_ONLY;
    if (wr->opcode == RDMA_OP_READ) {
        pkt->kind = ROCE_READ_REQUEST;
        pkt->addr += index * mtu;
        pkt->dma_length = MIN(end * mtu, wr->data.length) - index * mtu;
    } else {
        pkt->kind = wr->opcode == RDMA_OP_FETCH_ADD ? ROCE_FETCH_ADD :
                                                      ROCE_COMPARE_SWAP;
        pkt->compare = wr->remote.compare;
        pkt->swap_or_add = wr->remote.swap_or_add;
    }
    return end - index;
}

/*
 * Whether the guest may be waiting for the ACK. The guest's kernel always may
 * be, as its registrations can wait for earlier requests to complete.
 */
static bool needs_prompt_ack(const SoftQp *sqp, const RdmaSendWr *wr)
{
    const SoftRequester *req = &sqp->requester;
    const RdmaQp *qp = sqp->qp;

    return wr->signalled || qp->signal_all ||
           2 * (req->next - req->unacked) >= qp->cap.max_send_wr ||
           rdma_context_is_kernel(qp->pd->context);
}

/* Request an ACK whenever sending stops, or the retry timer would fire. */
static bool wants_ack(const SoftQp *sqp, const RdmaSendWr *wr,
                      const RocePacket *pkt)
{
    return (pkt->position & ROCE_LAST &&
            (!sqp->link->ops->peer_delays_acks || needs_prompt_ack(sqp, wr))) ||
           pkt->packets >= sqp->requester.sender.quantum_left ||
           !window_left(sqp);
}

uint32_t rdma_soft_make_request(SoftQp *sqp, RdmaSendWr *wr, uint64_t sequence,
                                uint64_t most, SoftOutput *out)
{
    uint32_t index = sequence - wr->sequence.first, span;
    RocePacket *pkt = &out->pkt;

    pkt->psn = sequence;
    pkt->addr = wr->remote.addr;
    pkt->rkey = wr->remote.rkey;
    if (rdma_soft_is_rd_atomic(wr)) {
        span = make_reply_request(sqp, wr, index, pkt);
        return rdma_soft_reserve(out) ? span : 0;
    }
    make_data_packet(sqp, wr, index, most, out);
    if (!rdma_soft_reserve(out)) {
        return 0;
    }
    if (!rdma_work_read(sqp->qp, wr, (uint64_t)index * sqp->qp->attr.mtu,
                        &out->sink, pkt->length)) {
        rdma_soft_cancel(out);
        return 0;
    }
    return pkt->packets;
}

static bool has_turn(SoftQp *sqp, bool rd_atomic)
{
    uint32_t packets;

    if (sqp->flight.has_turn || !(rd_atomic || rdma_soft_is_lossy(sqp))) {
        return true;
    }
    packets = rdma_soft_take_turn(sqp, window_of(sqp));
    if (packets && !rd_atomic) {
        sqp->requester.sender.quantum_left = packets;
    }
    sqp->flight.has_turn = packets;
    return packets;
}

/* The ACK timer runs from the first packet that needs an answer. */
static void note_sent(SoftQp *sqp, bool asks)
{
    SoftRequester *req = &sqp->requester;

    if (!rdma_timer_is_running(&req->timer) ||
        (asks && req->asked <= req->unacked)) {
        rdma_soft_start_ack_timer(sqp);
    }
    if (asks) {
        req->asked = req->next;
        if (sqp->flight.active) {
            rdma_soft_await_answer(sqp);
        }
    }
}

bool rdma_soft_next_request(SoftQp *sqp, SoftOutput *out)
{
    SoftRequester *req = &sqp->requester;
    RdmaSendWr *wr = sendable_request(sqp);
    bool rd_atomic = wr && rdma_soft_is_rd_atomic(wr);
    bool fresh = req->next == req->unsent;
    RocePacket *pkt = &out->pkt;
    uint32_t span;

    if (!wr ||
        (rd_atomic && fresh &&
         req->pending_rd_atomic >= sqp->qp->attr.max_rd_atomic) ||
        !has_turn(sqp, rd_atomic)) {
        return false;
    }
    span = rdma_soft_make_request(sqp, wr, req->next, window_left(sqp), out);
    if (!span) {
        if (!out->blocked) {
            fail_request(sqp, wr);
        }
        return false;
    }

    if (!fresh) {
        rdma_soft_note(sqp, RDMA_STAT_tx_retransmits, pkt->psn & RDMA_PSN_MASK);
    }
    req->pending_rd_atomic += rd_atomic && fresh;
    req->next += span;
    req->unsent = MAX(req->unsent, req->next);
    if (req->next == wr->sequence.first + wr->sequence.count) {
        req->current = wr->next;
        out->last = !req->current && sqp->qp->sends_fetched;
    }
    pkt->ack_request =
        (sqp->congestion.pause_ns && rdma_soft_pace(sqp, pkt->packets)) ||
        wants_ack(sqp, wr, pkt);
    note_sent(sqp, pkt->ack_request || rd_atomic);
    if (rd_atomic || pkt->packets >= req->sender.quantum_left) {
        sqp->flight.has_turn = false;
    }
    return true;
}

/* A QP that a full link cut short keeps its turn, to ask for an ACK soon. */
RDMA_APART void rdma_soft_end_turn(SoftQp *sqp, const SoftOutput *out)
{
    const SoftRequester *req = &sqp->requester;

    sqp->flight.has_turn &=
        out->blocked &&
        (out->turn || MAX(req->asked, req->unacked) < req->next);
    rdma_soft_update_path(sqp);
    rdma_soft_time_waiter(sqp);
}

static const uint8_t *find_short_payload(const SoftQp *sqp,
                                         const RdmaSendWr *wr)
{
    if (wr->status != RDMA_STATUS_OK || wr->fenced ||
        wr->opcode > RDMA_OP_WRITE ||
        wr->data.length > MIN(sqp->qp->attr.mtu, SOFT_SHORT_BYTES)) {
        return NULL;
    }
    if (wr->data.count == 1) {
        return rdma_mr_find_ram(sqp->qp->dev, sqp->qp->pd, &sqp->qp->source,
                                wr->data.sge[0], RDMA_ACCESS_LOCAL_READ,
                                wr->data.length);
    }
    return wr->embedded ? rdma_dma_find(sqp->qp->dev, wr->embedded) :
                          wr->payload;
}

const uint8_t *rdma_soft_make_fast(const SoftQp *sqp, const RdmaSendWr *wr,
                                   RocePacket *pkt)
{
    const uint8_t *payload = find_short_payload(sqp, wr);

    *pkt = (RocePacket){
        .kind = wr->opcode == RDMA_OP_SEND ? ROCE_SEND : ROCE_WRITE,
        .position = ROCE_ONLY,
        .imm_inv = wr->imm_inv,
        .imm_or_rkey = wr->imm_or_rkey,
        .solicited = rdma_soft_is_solicited(wr),
        .dest_qpn = sqp->qp->attr.dest_qpn,
        .source_qpn = sqp->qp->number,
        .psn = sqp->requester.next & RDMA_PSN_MASK,
        .addr = wr->remote.addr,
        .rkey = wr->remote.rkey,
        .dma_length = wr->data.length,
        .length = wr->data.length,
        .packets = 1,
    };
    /* Only the slow path asks for an ACK when the window fills. */
    return payload && window_left(sqp) > 1 ? payload : NULL;
}

void rdma_soft_start_fast(SoftQp *sqp, RdmaSendWr *wr, RocePacket *pkt)
{
    SoftRequester *req = &sqp->requester;

    wr->sequence = (RdmaSequence){
        .first = req->next, .count = 1, .started = true, .per_request = 1
    };
    req->unassigned = req->unsent = ++req->next;
    pkt->ack_request = needs_prompt_ack(sqp, wr);
    /* A word would overtake the responses that are still due. */
    pkt->ack_by_word = pkt->ack_request && !req->pending_rd_atomic;
}
