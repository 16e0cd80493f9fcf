/*
 * How long a QP waits: for an ACK, or for a link that has stalled.
 *
 * Requests that wait for a stalled link time out as if they had left, and
 * datagrams are dropped. While the link moves, no waiter has a timer: there can
 * be tens of thousands.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_timeout.h"

#define TIMEOUT_UNIT_NS 4096LL
/* 17 ms. A peer that is a VM can wait that long for a CPU. */
#define MIN_TIMEOUT_CODE 12
/* A timeout may be noticed after up to four times its length (C9-141). */
#define MAX_BACKOFF_SHIFT 2

int64_t rdma_soft_ack_timeout(const SoftQp *sqp)
{
    int code = sqp->qp->attr.timeout;

    return code ? TIMEOUT_UNIT_NS
                      << (MAX(code, MIN_TIMEOUT_CODE) +
                          MIN(sqp->requester.retries, MAX_BACKOFF_SHIFT)) :
                  0;
}

static void start_timer(SoftQp *sqp, const SoftLink *link, int64_t from)
{
    SoftRequester *req = &sqp->requester;
    int64_t wait = sqp->qp->type == RDMA_QP_RC ? rdma_soft_ack_timeout(sqp) :
                                                 SOFT_DATAGRAM_LIFETIME_NS;

    if (req->sender.waiting && req->sender.link == link && wait &&
        rdma_qp_can_receive(sqp->qp) &&
        (!rdma_timer_is_running(&req->timer) || !sqp->qp->oldest_send)) {
        rdma_timer_start_at(rdma_soft_timers(sqp), &req->timer, from + wait);
    }
}

void rdma_soft_time_waiter(SoftQp *sqp)
{
    const SoftLink *link = sqp->requester.sender.link;

    if (link && G_UNLIKELY(RDMA_LOAD(link->stall.since))) {
        start_timer(sqp, link, rdma_timer_now(rdma_soft_timers(sqp)));
    }
}

RDMA_APART void rdma_soft_start_ack_timer(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;
    int64_t timeout = rdma_soft_ack_timeout(sqp);

    if (timeout && req->unacked != req->next) {
        rdma_timer_start(rdma_soft_timers(sqp), &req->timer, timeout);
    } else {
        rdma_timer_stop(&req->timer);
        rdma_soft_time_waiter(sqp);
    }
}

static void time_all_waiters(SoftLink *link, int64_t since)
{
    RdmaQp *qp;

    rdma_stats_note(link->dev, RDMA_STAT_tx_link_stalls, 0, 0);
    RDMA_TABLE_FOREACH(qp, &link->dev->qps) {
        rdma_lock(&qp->lock);
        start_timer(qp->backend, link, since);
        rdma_unlock(&qp->lock);
    }
}

/* Waiters get timers only at the second check, so most stalls cost nothing. */
void rdma_soft_check_stall(void *opaque)
{
    SoftLink *link = opaque;
    SoftStall *stall = &link->stall;
    int64_t since = RDMA_LOAD(stall->since);

    if (RDMA_TAKE(stall->moved) || !rdma_soft_has_senders(link)) {
        RDMA_STORE(stall->since, 0);
    } else if (since) {
        time_all_waiters(link, since);
    } else {
        RDMA_STORE(stall->since, rdma_timer_now(&link->dev->timers));
        rdma_timer_start(&link->dev->timers, &stall->timer,
                         SOFT_STALL_CHECK_NS);
        return;
    }
    __atomic_store_n(&stall->watching, false, __ATOMIC_SEQ_CST);
    if (rdma_soft_has_senders(link)) {
        rdma_soft_watch_link(link);
    }
}
