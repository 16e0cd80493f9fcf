/*
 * Completion queues.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_cq.h"

#include "rdma_device.h"
#include "rdma_pd.h"
#include "trace.h"

int rdma_cq_create(RdmaContext *context, uint32_t depth, void *queue,
                   RdmaCq **created)
{
    RdmaDevice *dev = context->dev;
    RdmaCq *cq;

    if (depth > dev->limits.max_cqe) {
        return EINVAL;
    }
    if (rdma_table_is_full(&dev->cqs)) {
        return ENOMEM;
    }
    cq = g_new0(RdmaCq, 1);
    cq->context = context;
    cq->queue = queue;
    cq->depth = depth;
    cq->handle = rdma_table_add(&dev->cqs, cq);
    context->users++;
    *created = cq;
    return 0;
}

void rdma_cq_destroy(RdmaCq *cq)
{
    RdmaDevice *dev = cq->context->dev;
    RdmaQp *qp;

    if (cq->users) {
        RDMA_TABLE_FOREACH(qp, &dev->qps) {
            if (qp->send_cq == cq || qp->recv_cq == cq) {
                rdma_qp_destroy(qp);
            }
        }
    }
    dev->guest_ops->forget_cq(cq);
    g_queue_clear_full(&cq->backlog, g_free);
    rdma_table_remove(&dev->cqs, cq->handle);
    cq->context->users--;
    g_free(cq);
}

static void fail(RdmaCq *cq)
{
    RdmaDevice *dev = cq->context->dev;

    rdma_stats_guest_error(dev, RDMA_STAT_cq_failures,
                           "CQ %u overran, or its ring is broken", cq->handle);
    cq->failed = true;
    g_queue_clear_full(&cq->backlog, g_free);
    dev->guest_ops->raise_event(dev, RDMA_EVENT_CQ_ERROR, cq->handle);
}

static void notify(RdmaCq *cq)
{
    cq->arm = RDMA_ARM_NONE;
    cq->context->dev->guest_ops->notify_cq(cq);
}

bool rdma_cq_push(RdmaCq *cq, const RdmaCompletion *wc)
{
    RdmaDevice *dev = cq->context->dev;
    RdmaQueueResult result = RDMA_QUEUE_WAIT;

    if (cq->failed) {
        return false;
    }
    trace_rdma_completion(cq->handle, wc->qp_handle, wc->wr_id, wc->opcode,
                          wc->status, wc->length);
    if (!cq->backlog.length) {
        result = dev->guest_ops->push_completion(cq, wc);
    }
    if (result == RDMA_QUEUE_WAIT &&
        cq->backlog.length < MAX(cq->depth, RDMA_CQ_MIN_BACKLOG)) {
        RdmaCompletion *copy = g_new(RdmaCompletion, 1);

        *copy = *wc;
        g_queue_push_tail(&cq->backlog, copy);
        dev->stats[RDMA_STAT_completions_backlogged]++;
    } else if (result != RDMA_QUEUE_OK) {
        fail(cq);
        return false;
    }

    dev->stats[RDMA_STAT_completions]++;
    if (cq->arm == RDMA_ARM_ANY ||
        (cq->arm == RDMA_ARM_SOLICITED &&
         (wc->solicited || wc->status != RDMA_STATUS_OK))) {
        notify(cq);
    }
    return true;
}

void rdma_cq_arm(RdmaCq *cq, RdmaArm arm)
{
    cq->arm = MAX(cq->arm, arm);
    /* The guest looks at the ring for missed entries, and cannot see these. */
    if (cq->backlog.length) {
        notify(cq);
    }
}

void rdma_cq_polled_empty(RdmaCq *cq)
{
    const RdmaGuestOps *guest = cq->context->dev->guest_ops;

    if (cq->held) {
        cq->held = false;
        guest->hold_cq(cq, false);
    }
    for (uint32_t i = 0; i < cq->depth && cq->backlog.length; i++) {
        RdmaQueueResult result =
            guest->push_completion(cq, g_queue_peek_head(&cq->backlog));

        if (result == RDMA_QUEUE_BROKEN) {
            fail(cq);
        }
        if (result != RDMA_QUEUE_OK) {
            return;
        }
        g_free(g_queue_pop_head(&cq->backlog));
    }
}

void rdma_cq_purge(RdmaCq *cq, uint32_t qp_handle)
{
    for (GList *link = cq->backlog.head, *next; link; link = next) {
        RdmaCompletion *wc = link->data;

        next = link->next;
        if (wc->qp_handle == qp_handle) {
            g_queue_delete_link(&cq->backlog, link);
            g_free(wc);
        }
    }
    if (!cq->held && !cq->failed && cq->context->dev->active) {
        cq->held = true;
        cq->context->dev->guest_ops->hold_cq(cq, true);
    }
}
