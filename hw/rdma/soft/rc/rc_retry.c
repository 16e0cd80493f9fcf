/*
 * Sending again: retries, ACK timeouts and RNR waits (IBA 9.7.6 and 9.9.2).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_retry.h"

#include "hw/rdma/core/rdma_work.h"
#include "rc_path.h"
#include "rc_timeout.h"
#include "rc_wake.h"

/* Retransmissions of one loss that count as no retry. Probes can add more. */
#define MAX_REPEATS 4

/* In units of 10 us, by RNR timer code (IBA table 45). */
static const uint32_t rnr_delays[ROCE_SYNDROME_VALUE + 1] = {
    65536, 1,    2,    3,    4,    6,     8,     12,    16,    24,    32,
    48,    64,   96,   128,  192,  256,   384,   512,   768,   1024,  1536,
    2048,  3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
};

/* The oldest request always holds `unacked`. */
static void go_back(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;

    req->next = req->asked = req->latest_stray = req->unacked;
    req->current = sqp->qp->oldest_send;
    rdma_soft_forget_answers(sqp);
}

/* The guest may reuse the buffer as soon as it sees the completion. */
RDMA_COLD void rdma_soft_fail_oldest(SoftQp *sqp, RdmaStatus status)
{
    rdma_soft_revoke_qp(sqp->link, sqp->qp);
    rdma_qp_complete_send(sqp->qp, status);
}

static void retries_exhausted(SoftQp *sqp, RdmaStatus status)
{
    rdma_soft_note(sqp, RDMA_STAT_retries_exhausted, status);
    rdma_soft_fail_oldest(sqp, status);
}

/* A switch or a peer drops a frame that it cannot take in silence. */
static void warn_of_cause(const SoftQp *sqp)
{
    const RdmaQp *qp = sqp->qp;

    if (!rdma_soft_is_lossy(sqp)) {
        return;
    }
    if (rdma_soft_has_stalled_for(sqp->link, 0)) {
        rdma_stats_warn(qp->dev, "a request timed out waiting for the netdev: "
                                 "its other end has stopped reading");
    } else if (rdma_soft_path_may_be_too_narrow(sqp)) {
        rdma_stats_warn(
            qp->dev, "a request in jumbo frames got no answer: if the peer is "
                     "up, the MTUs differ somewhere on the way to it");
    }
}

/* After a timeout nothing is in flight, so the next NAK is for a new loss. */
static RDMA_COLD void retry(SoftQp *sqp, bool timed_out)
{
    SoftRequester *req = &sqp->requester;

    if (req->retries >= sqp->qp->attr.retry_count) {
        warn_of_cause(sqp);
        retries_exhausted(sqp, RDMA_STATUS_RETRY_EXCEEDED);
        return;
    }
    req->retries++;
    req->repeats = 0;
    req->recovering = !timed_out;
    if (timed_out) {
        req->window = MAX(req->window / 2, SOFT_MIN_WINDOW);
    }
    if (sqp->flight.active) {
        rdma_soft_path_lost(sqp, timed_out);
    }
    go_back(sqp);
    /* The timer stops here, and restarts when the packet leaves again. */
    rdma_soft_start_ack_timer(sqp);
    rdma_soft_wake_requester(sqp);
}

void rdma_soft_retransmit(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;

    if (req->unacked != req->unsent && !req->rnr_waiting) {
        req->recovering = true;
        go_back(sqp);
        rdma_soft_wake_requester(sqp);
    }
}

/* One loss shows in many packets, and only the first counts as a retry. */
RDMA_COLD void rdma_soft_recover(SoftQp *sqp, bool is_news)
{
    SoftRequester *req = &sqp->requester;

    if (req->rnr_waiting || req->next == req->unacked) {
        return;
    }
    if (!req->recovering) {
        retry(sqp, false);
    } else if (sqp->flight.probed || (is_news && req->repeats < MAX_REPEATS)) {
        req->repeats = MIN(req->repeats + 1, MAX_REPEATS);
        rdma_soft_path_lost(sqp, false);
        rdma_soft_retransmit(sqp);
    }
}

/* A response no later than the last stray belongs to the retransmission. */
RDMA_COLD void rdma_soft_receive_stray_response(SoftQp *sqp, uint64_t sequence)
{
    SoftRequester *req = &sqp->requester;

    rdma_soft_recover(sqp, sequence <= req->latest_stray);
    req->latest_stray = sequence;
}

/* A QP that waits for its turn times out only if its link stalls. */
static bool has_timed_out(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;

    if (req->asked > req->unacked || !req->sender.waiting) {
        return req->next != req->unacked;
    }
    if (!rdma_soft_is_lossy(sqp) ||
        !rdma_soft_has_stalled_for(sqp->link, rdma_soft_ack_timeout(sqp))) {
        return false;
    }
    req->current = req->current ?: rdma_qp_next_send(sqp->qp);
    return sqp->qp->oldest_send;
}

void rdma_soft_retry_timer_expired(void *opaque)
{
    SoftQp *sqp = opaque;
    SoftRequester *req = &sqp->requester;

    if (req->rnr_waiting) {
        req->rnr_waiting = false;
        rdma_soft_wake_requester(sqp);
    } else if (has_timed_out(sqp)) {
        rdma_soft_note(sqp, RDMA_STAT_timeouts, req->unacked & RDMA_PSN_MASK);
        retry(sqp, true);
    } else if (sqp->qp->oldest_send) {
        rdma_soft_start_ack_timer(sqp);
    }
}

RDMA_COLD void rdma_soft_receive_rnr_nak(SoftQp *sqp, uint8_t timer_code)
{
    SoftRequester *req = &sqp->requester;
    const RdmaQpAttr *attr = &sqp->qp->attr;

    rdma_soft_note(sqp, RDMA_STAT_rx_rnr_naks, timer_code);
    /* A paused peer counts probes as retries, so its RNR NAK is early. */
    if (req->rnr_waiting ||
        (timer_code == SOFT_PAUSED_RNR_CODE && req->probed_in_vain &&
         req->retries < MIN(attr->retry_count, SOFT_PAUSED_RETRIES))) {
        return;
    }
    if (attr->rnr_retry != RDMA_RNR_RETRY_FOREVER &&
        req->rnr_retries++ >= attr->rnr_retry) {
        retries_exhausted(sqp, RDMA_STATUS_RNR_RETRY_EXCEEDED);
        return;
    }
    req->retries = 0;
    req->rnr_waiting = true;
    req->probed_in_vain = false;
    req->window = SOFT_MIN_WINDOW;
    if (sqp->flight.active) {
        rdma_soft_got_answer(sqp, 0, rdma_timer_now(rdma_soft_timers(sqp)));
    }
    go_back(sqp);
    rdma_timer_start(rdma_soft_timers(sqp), &req->timer,
                     rnr_delays[timer_code] * 10000LL);
}
