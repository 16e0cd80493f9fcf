/*
 * Events for a CQ whose doorbell is polled, so that the device can miss its
 * arming.
 *
 * Any write to the process's CQ word may have overwritten an arming. So such a
 * CQ gets an event when the guest stops taking its entries. If the guest takes
 * all the entries, the CQ still gets an event much later, in case the guest
 * waits for one. ibv_get_cq_event permits extra events.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_cq_watch.h"

#include "hw/rdma/core/rdma_budget.h"
#include "pvrdma_state.h"

#define UNCONSUMED_NS 50000
#define LATE_NS 10000000
#define BACKLOG_NS 200000

typedef struct Watch {
    RdmaTimer timer;
    bool pending; /* a completion has come since the last event */
    bool late; /* the timer runs for LATE_NS */
    uint32_t head; /* as last seen */
    uint32_t cq_writes; /* at the last event */
} Watch;

static Watch *watch_of(const RdmaCq *cq)
{
    return ((PvrdmaRing *)cq->queue)->watch;
}

/* A count that changes whenever the CQ's process may have armed a CQ. */
static uint32_t cq_writes(const RdmaCq *cq, bool with_unseen)
{
    PvrdmaPolled *polled = &pvrdma_from_rdma(cq->context->dev)->polled;
    uint32_t context = cq->context->handle;

    return RDMA_LOAD(polled->cq_writes[context]) +
           (with_unseen && RDMA_LOAD(*pvrdma_polled_word(polled, context,
                                                         PVRDMA_DOORBELL_CQ)));
}

static void notify(RdmaCq *cq)
{
    RDMA_STORE(cq->arm, RDMA_ARM_NONE);
    cq->context->dev->guest_ops->notify_cq(cq);
}

static void start_timer(RdmaCq *cq, int64_t delay_ns)
{
    watch_of(cq)->late = delay_ns == LATE_NS;
    rdma_timer_start(&cq->context->dev->timers, &watch_of(cq)->timer, delay_ns);
}

/* Returns how many entries wait, and says whether the guest has taken any. */
static uint32_t look_at_ring(RdmaCq *cq, bool *consumed)
{
    PvrdmaRing *ring = cq->queue;
    uint32_t waiting = pvrdma_ring_unconsumed(ring);
    uint32_t head = (ring->published - waiting) % (2 * ring->depth);

    *consumed = head != watch_of(cq)->head;
    watch_of(cq)->head = head;
    return waiting;
}

static void timer_expired(void *opaque)
{
    RdmaCq *cq = opaque;
    Watch *watch = watch_of(cq);
    bool consumed, waiting;

    if (!cq->context->dev->active || cq->failed) {
        return;
    }
    rdma_cq_presume_poll(cq);
    waiting = look_at_ring(cq, &consumed);
    if (watch->pending && (waiting ? consumed : !watch->late)) {
        start_timer(cq, waiting ? UNCONSUMED_NS : LATE_NS);
        return;
    }
    if (watch->pending && cq_writes(cq, true) != watch->cq_writes) {
        notify(cq);
    }
    watch->pending = false;
    if (cq->backlog.length) {
        start_timer(cq, BACKLOG_NS);
    }
}

RDMA_APART void pvrdma_cq_watch_pushed(RdmaCq *cq)
{
    PvrdmaRing *ring = cq->queue;
    Watch *watch = ring->watch;
    bool consumed;

    if (!watch) {
        watch = ring->watch = RDMA_NEW(cq->context->dev, Watch, 1);
        if (!watch) {
            notify(cq);
            return;
        }
        rdma_timer_init(&watch->timer, &cq->lock, timer_expired, cq);
        watch->cq_writes = cq_writes(cq, false) - 1;
    }
    watch->pending = true;
    if (watch->late || !rdma_timer_is_running(&watch->timer)) {
        look_at_ring(cq, &consumed);
        start_timer(cq, UNCONSUMED_NS);
    }
}

void pvrdma_cq_watch_notified(RdmaCq *cq)
{
    Watch *watch = watch_of(cq);

    if (watch) {
        watch->pending = false;
        watch->cq_writes = cq_writes(cq, false);
    }
}

void pvrdma_cq_watch_settle(RdmaCq *cq)
{
    if ((watch_of(cq) && watch_of(cq)->pending) || cq->backlog.length) {
        notify(cq);
    }
    cq->arm = RDMA_ARM_ANY;
}

void pvrdma_cq_watch_free(RdmaCq *cq)
{
    Watch *watch = watch_of(cq);

    if (watch) {
        rdma_timer_remove(&cq->context->dev->timers, &watch->timer);
        g_free(watch);
    }
}
