/*
 * Doorbells in RAM, which the device polls.
 *
 * A process has one word for all its QPs, so a write can be overwritten before
 * the device sees it. The device always sees the last write. So it serves the
 * QP that a word names at once, and then sweeps through all other QPs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_polled.h"

#include "hw/rdma/core/engine/rdma_polling.h"
#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_work.h"
#include "pvrdma_calls.h"
#include "pvrdma_cq_watch.h"

/* After a post the device spins, then sleeps for a share of the idle time. */
#define SPIN_NS 50000
#define SPIN_STEP_NS 500
#define IDLE_PER_SLEEP 8
#define SHORTEST_SLEEP_NS 20000
#define LONGEST_SLEEP_NS 4000000
/* A process that polls a CQ may post at any moment. */
#define POLLING_SLEEP_NS 100000

/* A sweep's budget, in empty slots of the QP table. A live QP costs more. */
#define SWEEP_STEP 512
#define QP_COST 32

static void take_doorbells(Pvrdma *pv, uint32_t context, int64_t now)
{
    PvrdmaPolled *polled = &pv->polled;
    uint64_t page = (uint64_t)context * RDMA_PAGE_BYTES;
    uint32_t qp =
        RDMA_TAKE(*pvrdma_polled_word(polled, context, PVRDMA_DOORBELL_QP));
    uint32_t cq =
        RDMA_TAKE(*pvrdma_polled_word(polled, context, PVRDMA_DOORBELL_CQ));
    uint32_t srq =
        RDMA_TAKE(*pvrdma_polled_word(polled, context, PVRDMA_DOORBELL_SRQ));
    uint32_t call =
        RDMA_TAKE(*pvrdma_polled_word(polled, context, PVRDMA_DOORBELL_CALL));

    if (call) {
        pvrdma_calls_ring(pv, context, call);
    }
    if (cq) {
        RDMA_STORE(polled->cq_writes[context], polled->cq_writes[context] + 1);
        polled->polled_ns = now;
        pvrdma_doorbell_replay(pv, page + PVRDMA_DOORBELL_CQ, cq);
    }
    if (qp) {
        pvrdma_doorbell_replay(pv, page + PVRDMA_DOORBELL_QP,
                               qp | PVRDMA_DOORBELL_QP_SEND |
                                   PVRDMA_DOORBELL_QP_RECV);
        rdma_polling_expect_traffic(&pv->rdma);
        polled->sweep_left = pv->rdma.qps.fresh;
    }
    if (qp || srq) {
        polled->posted_ns = now;
    }
}

/* Returns the cost, for the sweep's budget. */
static uint32_t sweep_slot(RdmaDevice *dev, uint32_t handle)
{
    RdmaQp *qp = rdma_table_get(&dev->qps, handle);

    if (qp && pvrdma_doorbells_are_polled(qp->pd->context)) {
        rdma_qp_recv_posted(qp);
        rdma_qp_send_posted(qp);
    }
    return qp ? QP_COST : 1;
}

static void poll_doorbells(Pvrdma *pv, int64_t now, uint64_t sweep_budget)
{
    PvrdmaPolled *polled = &pv->polled;
    RdmaDevice *dev = &pv->rdma;

    for (uint32_t i = 0; i < polled->context_count; i++) {
        take_doorbells(pv, polled->contexts[i], now);
    }
    for (uint64_t spent = 0; polled->sweep_left && spent < sweep_budget;
         polled->sweep_left--) {
        polled->cursor = (polled->cursor + 1) % dev->qps.fresh;
        spent += sweep_slot(dev, polled->cursor);
    }
}

static int64_t next_sleep_ns(const PvrdmaPolled *polled, int64_t now)
{
    int64_t idle = now - polled->posted_ns;
    int64_t sleep_ns =
        MIN(idle / IDLE_PER_SLEEP,
            POLLING_SLEEP_NS + (now - polled->polled_ns) / IDLE_PER_SLEEP);

    return polled->sweep_left || idle < SPIN_NS ?
               SPIN_STEP_NS :
               CLAMP(sleep_ns, SHORTEST_SLEEP_NS, LONGEST_SLEEP_NS);
}

static void timer_expired(void *opaque)
{
    Pvrdma *pv = opaque;
    RdmaDevice *dev = &pv->rdma;
    int64_t now = dev->host_ops->now_ns(dev->host);

    if (dev->active) {
        poll_doorbells(pv, now, SWEEP_STEP);
        rdma_timer_start(&dev->timers, &pv->polled.timer,
                         next_sleep_ns(&pv->polled, now));
    }
}

void pvrdma_polled_init(Pvrdma *pv, void *pages)
{
    pv->polled.pages = pages;
    pv->rdma.polling.polls_doorbells = pages;
    rdma_timer_init(&pv->polled.timer, NULL, timer_expired, pv);
}

void pvrdma_polled_follow_objects(Pvrdma *pv)
{
    PvrdmaPolled *polled = &pv->polled;
    RdmaDevice *dev = &pv->rdma;
    const RdmaContext *context;

    if (!polled->pages) {
        return;
    }
    polled->context_count = 0;
    RDMA_TABLE_FOREACH(context, &dev->contexts) {
        if (!rdma_context_is_kernel(context)) {
            polled->contexts[polled->context_count++] = context->handle;
        }
    }
    if (!dev->user_qps) {
        polled->sweep_left = 0;
        rdma_timer_remove(&dev->timers, &polled->timer);
        return;
    }
    /* A process that sets up a QP is about to use it. */
    polled->polled_ns = dev->host_ops->now_ns(dev->host);
    polled->posted_ns = MIN(polled->posted_ns, polled->polled_ns);
    rdma_timer_start(&dev->timers, &polled->timer, SHORTEST_SLEEP_NS);
}

void pvrdma_polled_catch_up(Pvrdma *pv)
{
    RdmaDevice *dev = &pv->rdma;

    if (pv->polled.pages && dev->active && !dev->paused) {
        poll_doorbells(pv, dev->host_ops->now_ns(dev->host), UINT64_MAX);
    }
}

void pvrdma_polled_settle(Pvrdma *pv)
{
    RdmaCq *cq;

    if (!pv->polled.pages || !pv->rdma.active || pv->rdma.vm_stopped) {
        return;
    }
    pvrdma_polled_catch_up(pv);
    RDMA_TABLE_FOREACH(cq, &pv->rdma.cqs) {
        if (pvrdma_doorbells_are_polled(cq->context)) {
            pvrdma_cq_watch_settle(cq);
        }
    }
}
