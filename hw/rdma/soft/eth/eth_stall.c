/*
 * A netdev that takes nothing. Requests that wait for it time out as if they
 * had left, and datagrams are dropped.
 *
 * While the netdev moves, no waiter has a timer: there can be tens of
 * thousands.
 *
 * The netdev's links, the scheduler and timers call it, with the device lock.
 * If that is shared, a function that takes a QP needs that QP's lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "eth_stall.h"

#include "hw/rdma/soft/rc/rc_retry.h"
#include "hw/rdma/soft/soft_qp.h"
#include "hw/rdma/soft/soft_scheduler.h"
#include "hw/rdma/soft/soft_state.h"

/* Less than the shortest ACK timeout. */
#define WATCH_NS 16000000
/* The connection manager's timers start only once its datagram has gone. */
#define DATAGRAM_LIFETIME_NS RDMA_SECOND_NS

static RdmaTimerQueue *timers_of(SoftBackend *soft)
{
    return &soft->base.dev->timers;
}

void rdma_soft_watch_netdev(SoftBackend *soft)
{
    SoftStall *stall = &soft->stall;

    if (!RDMA_LOAD(stall->watching) && !RDMA_LOAD(stall->since) &&
        !__atomic_exchange_n(&stall->watching, true, __ATOMIC_SEQ_CST)) {
        rdma_timer_start(timers_of(soft), &stall->timer, WATCH_NS);
    }
}

void rdma_soft_netdev_moved(SoftBackend *soft)
{
    RDMA_SET(soft->stall.moved, true);
    if (G_UNLIKELY(RDMA_TAKE(soft->stall.since))) {
        rdma_soft_watch_netdev(soft);
    }
}

bool rdma_soft_has_stalled_for(SoftBackend *soft, int64_t ns)
{
    int64_t since = RDMA_LOAD(soft->stall.since);

    return since && rdma_timer_now(timers_of(soft)) - since >= ns;
}

static void start_timer(SoftQp *sqp, int64_t from)
{
    SoftRequester *req = &sqp->requester;
    int64_t wait = sqp->qp->type == RDMA_QP_RC ? rdma_soft_ack_timeout(sqp) :
                                                 DATAGRAM_LIFETIME_NS;

    if (req->sender.waiting && req->sender.link == &sqp->soft->netdev && wait &&
        rdma_qp_can_receive(sqp->qp) &&
        (!rdma_timer_is_running(&req->timer) || !sqp->qp->oldest_send)) {
        rdma_timer_start_at(rdma_soft_timers(sqp), &req->timer, from + wait);
    }
}

void rdma_soft_time_waiter(SoftQp *sqp)
{
    if (G_UNLIKELY(RDMA_LOAD(sqp->soft->stall.since))) {
        start_timer(sqp, rdma_timer_now(rdma_soft_timers(sqp)));
    }
}

static void time_all_waiters(SoftBackend *soft, int64_t since)
{
    RdmaQp *qp;

    rdma_stats_note(soft->base.dev, RDMA_STAT_tx_link_stalls, 0, 0);
    RDMA_TABLE_FOREACH(qp, &soft->base.dev->qps) {
        rdma_lock(&qp->lock);
        start_timer(qp->backend, since);
        rdma_unlock(&qp->lock);
    }
}

/* Most stalls end within a second period, and then cost nothing. */
static void check(void *opaque)
{
    SoftBackend *soft = opaque;
    SoftStall *stall = &soft->stall;
    int64_t since = RDMA_LOAD(stall->since);

    if (RDMA_TAKE(stall->moved) || !rdma_soft_has_senders(&soft->netdev)) {
        RDMA_STORE(stall->since, 0);
    } else if (since) {
        time_all_waiters(soft, since);
    } else {
        RDMA_STORE(stall->since, rdma_timer_now(timers_of(soft)));
        rdma_timer_start(timers_of(soft), &stall->timer, WATCH_NS);
        return;
    }
    __atomic_store_n(&stall->watching, false, __ATOMIC_SEQ_CST);
    if (rdma_soft_has_senders(&soft->netdev)) {
        rdma_soft_watch_netdev(soft);
    }
}

void rdma_soft_stall_init(SoftBackend *soft)
{
    rdma_timer_init(&soft->stall.timer, NULL, check, soft);
}

bool rdma_soft_drop_if_stalled(SoftQp *sqp)
{
    bool stalled = rdma_soft_has_stalled_for(sqp->soft, DATAGRAM_LIFETIME_NS);

    if (stalled) {
        rdma_soft_note(sqp, RDMA_STAT_tx_drop_link_stalled, 0);
    }
    return stalled;
}

void rdma_soft_datagram_timer_expired(void *opaque)
{
    SoftQp *sqp = opaque;

    if (!rdma_soft_has_stalled_for(sqp->soft, DATAGRAM_LIFETIME_NS)) {
        rdma_soft_time_waiter(sqp);
    } else {
        rdma_soft_wake_past_link(&sqp->requester.sender);
    }
}
