/*
 * The RC requester's receiving half: ACKs, NAKs, responses, timeouts and
 * retries (IBA 9.7.6 and 9.9.2).
 *
 * soft_deliver.c, the requester and timers call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_completer.h"

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_work.h"
#include "soft_deliver.h"
#include "soft_qp.h"
#include "soft_scheduler.h"
#include "soft_state.h"

#define TIMEOUT_UNIT_NS 4096LL
/* 17 ms. A peer that is a VM can wait that long for a CPU. */
#define MIN_TIMEOUT_CODE 12
/* A timeout may be noticed after up to four times its length (C9-141). */
#define MAX_BACKOFF_SHIFT 2
#define ETHERNET_PAYLOAD 1500

/* In units of 10 us, by RNR timer code (IBA table 45). */
static const uint32_t rnr_delays[ROCE_SYNDROME_VALUE + 1] = {
    65536, 1,    2,    3,    4,    6,     8,     12,    16,    24,    32,
    48,    64,   96,   128,  192,  256,   384,   512,   768,   1024,  1536,
    2048,  3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
};

void rdma_soft_start_ack_timer(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;
    int code = sqp->qp->attr.timeout;

    if (code == 0 || req->unacked == req->unsent) {
        rdma_timer_stop(&req->timer);
        return;
    }
    code = MAX(code, MIN_TIMEOUT_CODE) + MIN(req->retries, MAX_BACKOFF_SHIFT);
    rdma_timer_start(&sqp->qp->dev->timers, &req->timer,
                     TIMEOUT_UNIT_NS << code);
}

static uint64_t end_of(const RdmaSendWr *wr)
{
    return wr->sequence.first + wr->sequence.count;
}

bool rdma_soft_retire(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;
    RdmaSendWr *wr;

    while ((wr = sqp->qp->oldest_send)) {
        if (wr->status != RDMA_STATUS_OK) {
            rdma_qp_complete_send(sqp->qp, wr->status);
            return false;
        }
        if (!wr->sequence.started || req->unacked < end_of(wr)) {
            break;
        }
        if (req->current == wr) {
            req->current = wr->next;
        }
        rdma_qp_complete_send(sqp->qp, RDMA_STATUS_OK);
    }
    return true;
}

/* The oldest request always holds `unacked`. */
static void rewind_to_unacked(SoftQp *sqp)
{
    sqp->requester.next = sqp->requester.unacked;
    sqp->requester.current = sqp->qp->oldest_send;
}

void rdma_soft_wake_requester(void *opaque)
{
    SoftQp *sqp = opaque;

    rdma_soft_wake(&sqp->requester.sender, &sqp->link->data_senders);
}

/* Returns false if the QP failed. */
static bool advance(SoftQp *sqp, uint64_t unacked)
{
    SoftRequester *req = &sqp->requester;

    if (unacked == req->unacked) {
        return true;
    }
    req->unacked = unacked;
    req->retries = req->rnr_retries = 0;
    req->recovering = req->rnr_waiting = false;
    req->window = MIN(req->window + 1, SOFT_MAX_WINDOW);
    if (!rdma_soft_retire(sqp)) {
        return false;
    }
    if (req->next < unacked) {
        rewind_to_unacked(sqp);
    }
    rdma_soft_start_ack_timer(sqp);
    if (req->current) {
        rdma_soft_wake_requester(sqp);
    }
    return true;
}

static void retries_exhausted(SoftQp *sqp, RdmaStatus status)
{
    rdma_soft_note(sqp, RDMA_STAT_retries_exhausted, status);
    rdma_qp_complete_send(sqp->qp, status);
}

/* A switch or a peer that cannot take a frame says nothing. */
static void warn_of_path_mtu(const SoftQp *sqp)
{
    const RdmaQp *qp = sqp->qp;

    if (sqp->link == &sqp->soft->netdev &&
        MIN(qp->oldest_send->data.length, qp->attr.mtu) > ETHERNET_PAYLOAD) {
        rdma_stats_warn(
            qp->dev, "a request in jumbo frames got no answer: if the peer is "
                     "up, the MTUs differ somewhere on the way to it");
    }
}

/* After a timeout nothing is in flight, so the next NAK is for a new loss. */
static void retry(SoftQp *sqp, bool timed_out)
{
    SoftRequester *req = &sqp->requester;

    if (req->retries >= sqp->qp->attr.retry_count) {
        warn_of_path_mtu(sqp);
        retries_exhausted(sqp, RDMA_STATUS_RETRY_EXCEEDED);
        return;
    }
    req->retries++;
    req->recovering = !timed_out;
    req->window = MAX(req->window / 2, SOFT_MIN_WINDOW);
    rewind_to_unacked(sqp);
    rdma_soft_start_ack_timer(sqp);
    rdma_soft_wake_requester(sqp);
}

void rdma_soft_retransmit(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;

    if (req->unacked != req->unsent && !req->rnr_waiting) {
        req->recovering = true;
        rewind_to_unacked(sqp);
        rdma_soft_wake_requester(sqp);
    }
}

/* One loss shows in many packets; answer only the first. */
static void recover(SoftQp *sqp)
{
    if (!sqp->requester.recovering && !sqp->requester.rnr_waiting) {
        retry(sqp, false);
    }
}

void rdma_soft_retry_timer_expired(void *opaque)
{
    SoftQp *sqp = opaque;
    SoftRequester *req = &sqp->requester;

    if (req->rnr_waiting) {
        req->rnr_waiting = false;
        rdma_soft_wake_requester(sqp);
    } else {
        rdma_soft_note(sqp, RDMA_STAT_timeouts, req->unacked & RDMA_PSN_MASK);
        retry(sqp, true);
    }
}

/*
 * Every response acknowledges the packets before it, but cannot stand in for
 * a READ's data or an atomic's result. Returns true if all of them are done.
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
        recover(sqp);
        return false;
    }
    return true;
}

static void receive_rnr_nak(SoftQp *sqp, uint8_t timer_code)
{
    SoftRequester *req = &sqp->requester;
    uint8_t limit = sqp->qp->attr.rnr_retry;

    rdma_soft_note(sqp, RDMA_STAT_rx_rnr_naks, timer_code);
    if (req->rnr_waiting) {
        return;
    }
    if (limit != RDMA_RNR_RETRY_FOREVER && req->rnr_retries++ >= limit) {
        retries_exhausted(sqp, RDMA_STATUS_RNR_RETRY_EXCEEDED);
        return;
    }
    req->retries = 0;
    req->rnr_waiting = true;
    req->window = SOFT_MIN_WINDOW;
    rewind_to_unacked(sqp);
    rdma_timer_start(&sqp->qp->dev->timers, &req->timer,
                     rnr_delays[timer_code] * 10000LL);
}

static void reject_response(SoftQp *sqp, const RocePacket *pkt)
{
    rdma_soft_note(sqp, RDMA_STAT_rx_bad_responses, pkt->opcode);
    rdma_soft_warn_of_mtu_mismatch(sqp, pkt);
    rdma_qp_complete_send(sqp->qp, RDMA_STATUS_BAD_RESPONSE);
}

static void receive_nak(SoftQp *sqp, const RocePacket *pkt)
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
        receive_rnr_nak(sqp, value);
    } else if (pkt->syndrome == ROCE_NAK_SEQUENCE) {
        rdma_soft_note(sqp, RDMA_STAT_rx_sequence_naks, pkt->psn);
        recover(sqp);
    } else if (type == ROCE_TYPE_NAK && statuses[value] != RDMA_STATUS_OK) {
        rdma_soft_note(sqp, RDMA_STAT_rx_error_naks, pkt->syndrome);
        rdma_qp_complete_send(sqp->qp, statuses[value]);
    } else {
        reject_response(sqp, pkt);
    }
}

/* The packet is the next one of the oldest request. */
static void receive_reply(SoftQp *sqp, RocePacket *pkt)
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
        rdma_qp_complete_send(qp, RDMA_STATUS_LOCAL_PROTECTION);
        return;
    }
    req->pending_rd_atomic -= last;
    advance(sqp, req->unacked + pkt->packets);
}

void rdma_soft_receive_response(SoftQp *sqp, RocePacket *pkt)
{
    SoftRequester *req = &sqp->requester;
    uint64_t sequence = roce_unwrap_psn(pkt->psn, req->unacked);

    if (sequence < req->unacked && pkt->kind == ROCE_READ_RESPONSE &&
        roce_skip_packets(pkt, req->unacked - sequence, sqp->qp->attr.mtu)) {
        sequence = req->unacked;
    }
    /* A peer that was stopped says what it expects, which may be nothing. */
    if (sequence == req->unsent && pkt->kind == ROCE_ACK &&
        pkt->syndrome == ROCE_NAK_SEQUENCE) {
        acknowledge_before(sqp, sequence);
    } else if (sequence < req->unacked || sequence >= req->unsent) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_stale, pkt->psn);
    } else if (pkt->kind == ROCE_ACK &&
               (pkt->syndrome & ROCE_SYNDROME_TYPE) == ROCE_TYPE_ACK) {
        acknowledge_before(sqp, sequence + 1);
    } else if (!acknowledge_before(sqp, sequence)) {
        return;
    } else if (pkt->kind == ROCE_ACK) {
        receive_nak(sqp, pkt);
    } else {
        receive_reply(sqp, pkt);
    }
}
