/*
 * Completion queues: arming, and the backlog behind a full ring.
 *
 * Commands, doorbells and rdma_work.c call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_cq.h"

#include "rdma_budget.h"
#include "rdma_device.h"
#include "rdma_pd.h"
#include "hw/rdma/trace.h"

/* A completion that waits for room, in its CQ's order and in its QP's list. */
typedef struct BacklogEntry {
    RdmaCompletion wc; /* first: see RdmaCq.backlog */
    RdmaCq *cq;
    RdmaQp *qp;
    GList cq_link;
    GList qp_link;
} BacklogEntry;

bool rdma_cq_backlog_has_room(const RdmaCq *cq)
{
    return cq->backlog.length < cq->depth ||
           (cq->backlog.length < RDMA_CQ_MIN_BACKLOG &&
            cq->context->dev->shared_backlog_used < RDMA_CQ_SHARED_BACKLOG);
}

bool rdma_cq_add_to_backlog(RdmaCq *cq, RdmaQp *qp, const RdmaCompletion *wc)
{
    BacklogEntry *entry = RDMA_NEW(qp->dev, BacklogEntry, 1);

    if (!entry) {
        return false;
    }
    *entry =
        (BacklogEntry){ *wc, cq, qp, { .data = entry }, { .data = entry } };
    cq->context->dev->shared_backlog_used += cq->backlog.length >= cq->depth;
    g_queue_push_tail_link(&cq->backlog, &entry->cq_link);
    g_queue_push_tail_link(&qp->backlog, &entry->qp_link);
    return true;
}

static void drop_entry(BacklogEntry *entry)
{
    RdmaCq *cq = entry->cq;

    cq->context->dev->shared_backlog_used -= cq->backlog.length > cq->depth;
    g_queue_unlink(&cq->backlog, &entry->cq_link);
    g_queue_unlink(&entry->qp->backlog, &entry->qp_link);
    g_free(entry);
}

/* The backlog is a CQ's or a QP's. */
static void drop_backlog(GQueue *backlog)
{
    while (backlog->length) {
        drop_entry(g_queue_peek_head(backlog));
    }
}

int rdma_cq_create(RdmaContext *context, uint32_t depth, void *queue,
                   RdmaCq **created)
{
    RdmaDevice *dev = context->dev;
    RdmaCq *cq;
    int error;

    if (depth > dev->limits.max_cqe) {
        return EINVAL;
    }
    if (!rdma_table_make_room(&dev->cqs) ||
        !rdma_budget_allows(dev, rdma_budget_for_cq(depth))) {
        return ENOMEM;
    }
    cq = RDMA_NEW(dev, RdmaCq, 1);
    if (!cq) {
        return ENOMEM;
    }
    cq->context = context;
    cq->queue = queue;
    cq->depth = depth;
    error = RDMA_BACKEND_TRY(dev, create_cq, dev->backend, cq);
    if (error) {
        g_free(cq);
        return error;
    }
    cq->handle = rdma_table_add(&dev->cqs, cq);
    dev->reserved += rdma_budget_for_cq(depth);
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
    rdma_table_remove(&dev->cqs, cq->handle);
    RDMA_BACKEND_CALL(dev, destroy_cq, cq);
    dev->guest_ops->free_cq_ring(cq);
    dev->reserved -= rdma_budget_for_cq(cq->depth);
    cq->context->users--;
    g_free(cq);
}

void rdma_cq_fail(RdmaCq *cq)
{
    RdmaDevice *dev = cq->context->dev;

    if (cq->failed) {
        return;
    }
    rdma_stats_guest_error(dev, RDMA_STAT_cq_failures,
                           "CQ %u overran, or its ring is broken", cq->handle);
    cq->failed = true;
    drop_backlog(&cq->backlog);
    dev->guest_ops->raise_event(dev, RDMA_EVENT_CQ_ERROR, cq->handle);
}

static void notify(RdmaCq *cq)
{
    cq->arm = RDMA_ARM_NONE;
    cq->context->dev->guest_ops->notify_cq(cq);
}

bool rdma_cq_push(RdmaCq *cq, RdmaQp *qp, const RdmaCompletion *wc)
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
    if (result == RDMA_QUEUE_WAIT && rdma_cq_backlog_has_room(cq) &&
        rdma_cq_add_to_backlog(cq, qp, wc)) {
        rdma_stats_note(dev, RDMA_STAT_completions_backlogged, qp->number,
                        cq->handle);
    } else if (result != RDMA_QUEUE_OK) {
        rdma_cq_fail(cq);
        return false;
    }

    dev->stats[RDMA_STAT_completions]++;
    dev->progress.completions++;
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
    RDMA_BACKEND_CALL(cq->context->dev, arm_cq, cq);
}

static void release_backlog(RdmaCq *cq)
{
    const RdmaGuestOps *guest = cq->context->dev->guest_ops;

    if (cq->held) {
        cq->held = false;
        guest->hold_cq(cq, false);
    }
    for (uint32_t i = 0; i < cq->depth && cq->backlog.length; i++) {
        BacklogEntry *entry = g_queue_peek_head(&cq->backlog);
        RdmaQueueResult result = guest->push_completion(cq, &entry->wc);

        if (result == RDMA_QUEUE_BROKEN) {
            rdma_cq_fail(cq);
        }
        if (result != RDMA_QUEUE_OK) {
            return;
        }
        drop_entry(entry);
    }
}

bool rdma_cq_polled_empty(RdmaCq *cq)
{
    RdmaDevice *dev = cq->context->dev;
    uint64_t completions = dev->progress.completions;
    bool backlog = cq->backlog.length;

    if (backlog || cq->held) {
        release_backlog(cq);
    }
    RDMA_BACKEND_CALL(dev, poll_cq, cq);
    return !backlog && completions == dev->progress.completions;
}

static void hold(RdmaCq *cq)
{
    if (!cq->held && !cq->failed && cq->context->dev->active) {
        cq->held = true;
        cq->context->dev->guest_ops->hold_cq(cq, true);
    }
}

void rdma_cq_purge(RdmaQp *qp)
{
    drop_backlog(&qp->backlog);
    hold(qp->send_cq);
    hold(qp->recv_cq);
}
