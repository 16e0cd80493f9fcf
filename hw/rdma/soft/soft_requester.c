/*
 * The RC requester: turns send requests into packets (IBA 9.7).
 *
 * The scheduler calls it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_requester.h"

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_work.h"
#include "soft_completer.h"
#include "soft_congestion.h"
#include "soft_qp.h"

static bool is_local(const RdmaSendWr *wr)
{
    return wr->opcode == RDMA_OP_FAST_REG || wr->opcode == RDMA_OP_LOCAL_INV;
}

/* An earlier request may need its buffers again, to retransmit. */
static bool key_is_in_use(const RdmaQp *qp, const RdmaSendWr *invalidate)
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
    if (is_local(wr)) {
        if (wr->opcode == RDMA_OP_FAST_REG ?
                !rdma_mr_fast_register(qp->pd, &wr->fast_reg) :
                !rdma_mr_invalidate(qp->pd, wr->imm_or_rkey)) {
            rdma_stats_guest_error(qp->dev, RDMA_STAT_bad_wqes,
                                   "QP 0x%x: bad registration or invalidation",
                                   qp->number);
            wr->status = RDMA_STATUS_MEMORY_MANAGEMENT;
        }
        return;
    }
    if (!rdma_sg_check(qp->pd, &wr->data,
                       rdma_soft_is_rd_atomic(wr) ? RDMA_ACCESS_LOCAL_WRITE :
                                                    RDMA_ACCESS_LOCAL_READ)) {
        wr->status = RDMA_STATUS_LOCAL_PROTECTION;
        return;
    }
    if (rdma_opcode_is_atomic(wr->opcode)) {
        wr->data.length = RDMA_ATOMIC_BYTES;
    }
    wr->sequence.count = roce_packet_count(wr->data.length, qp->attr.mtu);
    req->unassigned += wr->sequence.count;
}

/* How many more packets may be unacknowledged. */
static uint64_t window_left(const SoftQp *sqp)
{
    const SoftRequester *req = &sqp->requester;
    uint64_t window = (uint64_t)req->window * sqp->link->ops->window_scale;

    return window - MIN(window, req->next - req->unacked);
}

/* Returns the request that holds the next packet, if that may go now. */
static RdmaSendWr *sendable_request(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;

    for (uint32_t step = 0; step < SOFT_MAX_WINDOW; step++) {
        /* Fetch first: progress wakes only a sender with a request in hand. */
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
        if (wr->status != RDMA_STATUS_OK) {
            rdma_soft_retire(sqp);
            return NULL;
        }
        if (!is_local(wr)) {
            return wr;
        }
        req->current = wr->next;
        if (!rdma_soft_retire(sqp)) {
            return NULL;
        }
    }
    /* A long run of local requests: let the other QPs in, then go on. */
    rdma_timer_start(&sqp->qp->dev->timers, &req->resume, 0);
    return NULL;
}

static bool make_data_packet(SoftQp *sqp, const RdmaSendWr *wr, uint32_t index,
                             SoftOutput *out)
{
    RocePacket *pkt = &out->pkt;
    uint32_t mtu = sqp->qp->attr.mtu;
    uint64_t offset = (uint64_t)index * mtu;
    uint32_t packets = rdma_soft_run_packets(
        out, MIN(wr->sequence.count - index, window_left(sqp)));
    bool last = index + packets == wr->sequence.count;

    pkt->kind = wr->opcode == RDMA_OP_SEND ? ROCE_SEND : ROCE_WRITE;
    pkt->position = roce_position(index == 0, last);
    pkt->packets = packets;
    pkt->length = MIN((uint64_t)packets * mtu, wr->data.length - offset);
    pkt->dma_length = wr->data.length;
    if (last) {
        pkt->imm_inv = wr->imm_inv;
        pkt->imm_or_rkey = wr->imm_or_rkey;
        pkt->solicited = wr->solicited && (pkt->kind == ROCE_SEND ||
                                           wr->imm_inv != RDMA_NO_IMM_INV);
    }
    return rdma_sg_read(sqp->qp->pd, &wr->data, offset, rdma_soft_payload(out),
                        pkt->length);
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

/* The kernel's registrations can wait on earlier requests, so it always does.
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

bool rdma_soft_next_request(SoftQp *sqp, SoftOutput *out)
{
    SoftRequester *req = &sqp->requester;
    RdmaSendWr *wr = sendable_request(sqp);
    RocePacket *pkt = &out->pkt;
    bool fresh = req->next == req->unsent;
    uint32_t index, span;

    if (!wr) {
        return false;
    }
    index = req->next - wr->sequence.first;
    pkt->psn = req->next;
    pkt->addr = wr->remote.addr;
    pkt->rkey = wr->remote.rkey;
    if (rdma_soft_is_rd_atomic(wr)) {
        if (fresh && req->pending_rd_atomic >= sqp->qp->attr.max_rd_atomic) {
            return false;
        }
        req->pending_rd_atomic += fresh;
        span = make_reply_request(sqp, wr, index, pkt);
    } else if (make_data_packet(sqp, wr, index, out)) {
        span = pkt->packets;
    } else {
        wr->status = RDMA_STATUS_LOCAL_PROTECTION;
        rdma_soft_retire(sqp);
        return false;
    }

    if (!fresh) {
        rdma_soft_note(sqp, RDMA_STAT_tx_retransmits, pkt->psn & RDMA_PSN_MASK);
    }
    req->next += span;
    req->unsent = MAX(req->unsent, req->next);
    if (index + span == wr->sequence.count) {
        req->current = wr->next;
    }
    pkt->ack_request =
        (sqp->congestion.pause_ns && rdma_soft_pace(sqp, pkt->packets)) ||
        wants_ack(sqp, wr, pkt);
    if (!rdma_timer_is_running(&req->timer)) {
        rdma_soft_start_ack_timer(sqp);
    }
    return true;
}
