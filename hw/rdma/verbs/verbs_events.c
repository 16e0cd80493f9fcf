/*
 * The host's asynchronous events.
 *
 * The device itself raises the guest's events about draining, SRQ limits and
 * last WQEs, as not every host does.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_events.h"

#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/trace.h"
#include "verbs_cq.h"
#include "verbs_port.h"
#include "verbs_recv.h"

#define TIMEOUT_US 100000

static void record_event(VerbsQp *vqp, enum ibv_event_type type)
{
    VerbsControl *control = &vqp->verbs->control;

    g_mutex_lock(&control->lock);
    vqp->events_received |= 1U << type;
    control->event_types_seen |= 1U << type;
    g_cond_broadcast(&control->changed);
    g_mutex_unlock(&control->lock);
}

/* Some hosts never raise the event. After one timeout, jobs stop waiting. */
bool rdma_verbs_wait_for_event(VerbsQp *vqp, enum ibv_event_type type)
{
    VerbsControl *control = &vqp->verbs->control;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED =
        g_mutex_locker_new(&control->lock);
    int64_t deadline = g_get_monotonic_time() + TIMEOUT_US;
    uint32_t bit = 1U << type;
    bool expected =
        (control->event_types_seen | ~control->event_types_missed) & bit;
    bool reached;

    while (expected && !(vqp->events_received & bit) &&
           g_cond_wait_until(&control->changed, &control->lock, deadline)) {
    }
    reached = vqp->events_received & bit;
    control->event_types_missed |= reached ? 0 : bit;
    vqp->events_received &= ~bit;
    return reached;
}

/*
 * A completion may have failed the QP already; the guest still gets the event.
 */
static void fail_qp(const VerbsQp *vqp, RdmaEvent event)
{
    RdmaQp *qp = vqp->qp;

    if (qp && qp->attr.state == RDMA_QP_ERROR) {
        rdma_qp_raise_event(qp, event);
    } else if (qp && qp->attr.state != RDMA_QP_RESET) {
        rdma_qp_fail(qp, event);
    }
}

static void handle_qp_event(VerbsQp *vqp, enum ibv_event_type type)
{
    switch (type) {
    case IBV_EVENT_QP_REQ_ERR:
        fail_qp(vqp, RDMA_EVENT_QP_REQUEST_ERROR);
        break;
    case IBV_EVENT_QP_ACCESS_ERR:
        fail_qp(vqp, RDMA_EVENT_QP_ACCESS_ERROR);
        break;
    case IBV_EVENT_COMM_EST:
        if (vqp->qp) {
            rdma_qp_mark_established(vqp->qp);
        }
        break;
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_SQ_DRAINED:
        record_event(vqp, type);
        break;
    default:
        fail_qp(vqp, RDMA_EVENT_QP_FATAL);
        break;
    }
}

static void adapter_failed(VerbsBackend *verbs)
{
    RdmaQp *qp;

    rdma_verbs_warn(verbs, RDMA_STAT_verbs_errors,
                    "%s has failed or was removed; the guest has no RDMA "
                    "until QEMU is restarted",
                    verbs->port.name);
    RDMA_TABLE_FOREACH(qp, &verbs->base.dev->qps) {
        if (qp->backend) {
            fail_qp(qp->backend, RDMA_EVENT_QP_FATAL);
        }
    }
    rdma_verbs_refresh_later(verbs);
}

static void handle_event(VerbsBackend *verbs,
                         const struct ibv_async_event *event)
{
    const VerbsSrq *vsrq;
    const VerbsCq *vcq;

    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_SQ_DRAINED:
        handle_qp_event(event->element.qp->qp_context, event->event_type);
        break;
    case IBV_EVENT_CQ_ERR:
        vcq = event->element.cq->cq_context;
        if (vcq->cq) {
            rdma_cq_fail(vcq->cq, "has failed in the host's adapter");
        }
        break;
    case IBV_EVENT_SRQ_ERR:
        vsrq = event->element.srq->srq_context;
        if (vsrq->srq) {
            rdma_srq_fail(vsrq->srq);
        }
        break;
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_GID_CHANGE:
        rdma_verbs_refresh_later(verbs);
        break;
    case IBV_EVENT_DEVICE_FATAL:
        adapter_failed(verbs);
        break;
    default:
        break;
    }
}

/*
 * Destroying a host object waits for the acknowledgement, so its context lasts.
 */
gboolean rdma_verbs_event_ready(int fd G_GNUC_UNUSED, GIOCondition condition,
                                void *opaque)
{
    VerbsBackend *verbs = opaque;
    struct ibv_async_event event;

    if (ibv_get_async_event(verbs->port.context, &event)) {
        return !(condition & (G_IO_HUP | G_IO_ERR)) && errno != EIO;
    }
    trace_rdma_verbs_event(ibv_event_type_str(event.event_type));
    rdma_verbs_lock(verbs);
    handle_event(verbs, &event);
    rdma_verbs_unlock(verbs);
    ibv_ack_async_event(&event);
    return G_SOURCE_CONTINUE;
}
