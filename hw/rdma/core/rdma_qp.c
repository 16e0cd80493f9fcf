/*
 * A queue pair's structure, its lookup by number, and its events.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_qp.h"

#include "hw/rdma/trace.h"
#include "rdma_device.h"

static RDMA_APART RdmaQp *look_up(RdmaDevice *dev, uint32_t number)
{
    RdmaQp *qp =
        g_hash_table_lookup(dev->qps_by_number, GUINT_TO_POINTER(number));

    RDMA_STORE(dev->recent_qps[number % RDMA_RECENT_OBJECTS], qp);
    return qp;
}

RdmaQp *rdma_qp_find(RdmaDevice *dev, uint32_t number)
{
    RdmaQp *qp = RDMA_LOAD(dev->recent_qps[number % RDMA_RECENT_OBJECTS]);

    return G_LIKELY(qp && qp->number == number) ? qp : look_up(dev, number);
}

void rdma_qp_set_state(RdmaQp *qp, RdmaQpState state)
{
    trace_rdma_qp_state(qp->number, qp->attr.state, state);
    qp->draining =
        state == RDMA_QP_SQD && (qp->draining || qp->attr.state == RDMA_QP_RTS);
    RDMA_STORE(qp->attr.state, state);
    /* Either the flush sees a new receive, or its doorbell sees this state. */
    rdma_fence();
}

void rdma_qp_cancel_failure(RdmaQp *qp)
{
    if (qp->failing.data) {
        g_queue_unlink(&qp->dev->failing_qps, &qp->failing);
        qp->failing.data = NULL;
    }
}

RDMA_COLD void rdma_qp_raise_event(RdmaQp *qp, RdmaEvent event)
{
    qp->dev->guest_ops->raise_event(qp->dev, event, qp->handle);
}

void rdma_qp_mark_established(RdmaQp *qp)
{
    if (qp->attr.state == RDMA_QP_RTR && !qp->established) {
        qp->established = true;
        rdma_qp_raise_event(qp, RDMA_EVENT_QP_ESTABLISHED);
    }
}

RDMA_COLD void rdma_qp_fail_later(RdmaQp *qp)
{
    RdmaDevice *dev = qp->dev;

    rdma_lock(&dev->failing_lock);
    if (!qp->failing.data && (RDMA_LOAD(qp->attr.state) != RDMA_QP_ERROR ||
                              RDMA_LOAD(qp->stopping))) {
        qp->failing.data = qp;
        g_queue_push_tail_link(&dev->failing_qps, &qp->failing);
        rdma_device_schedule(dev);
    }
    rdma_unlock(&dev->failing_lock);
}

/* Requests end in order, so the first one blamed is the one that fails. */
RDMA_COLD RdmaStatus rdma_qp_blame(RdmaQp *qp, RdmaStatus status,
                                   const char *format, ...)
{
    va_list args;

    if (!qp->blame) {
        va_start(args, format);
        qp->blame = g_strdup_vprintf(format, args);
        va_end(args);
        qp->blamed = status;
    }
    return status;
}
