/*
 * Completion queues: arming, and the backlog behind a full ring.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_cq.h"

#include "hw/rdma/trace.h"
#include "rdma_budget.h"
#include "rdma_device.h"
#include "rdma_pd.h"
#include "rdma_qp.h"
#include "rdma_stats.h"

#define BROKEN "has a ring that the guest has broken"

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
    RDMA_STORE(cq->awaits_poll, true);
    cq->context->dev->shared_backlog_used += cq->backlog.length >= cq->depth;
    g_queue_push_tail_link(&cq->backlog, &entry->cq_link);
    g_queue_push_tail_link(&qp->backlog, &entry->qp_link);
    return true;
}

static void drop_entry(BacklogEntry *entry)
{
    RdmaCq *cq = entry->cq;
    RdmaDevice *dev = cq->context->dev;

    rdma_lock(&dev->backlog_lock);
    dev->shared_backlog_used -= cq->backlog.length > cq->depth;
    g_queue_unlink(&cq->backlog, &entry->cq_link);
    g_queue_unlink(&entry->qp->backlog, &entry->qp_link);
    rdma_unlock(&dev->backlog_lock);
    g_free(entry);
}

/* `backlog` is a CQ's or a QP's. */
static void drop_backlog(GQueue *backlog)
{
    while (backlog->length) {
        drop_entry(g_queue_peek_head(backlog));
    }
}

RDMA_COLD void rdma_cq_fail(RdmaCq *cq, const char *cause)
{
    RdmaDevice *dev = cq->context->dev;

    if (cq->failed) {
        return;
    }
    rdma_stats_guest_error(dev, RDMA_STAT_cq_failures, "CQ %u %s", cq->handle,
                           cause ?: "has failed, by a rule");
    if (cause) {
        dev->diag_ops->note(dev, RDMA_FAILURE_OTHER, 0, "CQ error",
                            "CQ %u, of %u entries, %s", cq->handle, cq->depth,
                            cause);
    }
    cq->failed = true;
    drop_backlog(&cq->backlog);
    dev->guest_ops->raise_event(dev, RDMA_EVENT_CQ_ERROR, cq->handle);
}

static void notify(RdmaCq *cq)
{
    RDMA_STORE(cq->arm, RDMA_ARM_NONE);
    cq->moderation.waiting = 0;
    rdma_timer_stop(&cq->moderation.timer);
    cq->context->dev->guest_ops->notify_cq(cq);
}

static void period_ended(void *cq)
{
    notify(cq);
}

static RDMA_APART void notify_when_due(RdmaCq *cq)
{
    RdmaModeration *moderation = &cq->moderation;

    if (moderation->waiting >= moderation->count || !moderation->period_us) {
        notify(cq);
    } else if (!rdma_timer_is_running(&moderation->timer)) {
        rdma_timer_start(&cq->context->dev->timers, &moderation->timer,
                         moderation->period_us * 1000LL);
    }
}

void rdma_cq_init_moderation(RdmaCq *cq)
{
    rdma_timer_init(&cq->moderation.timer, &cq->lock, period_ended, cq);
}

void rdma_cq_moderate(RdmaCq *cq, uint16_t count, uint16_t period_us)
{
    cq->moderation.count = count;
    cq->moderation.period_us = period_us;
    if (cq->moderation.waiting) {
        notify_when_due(cq);
    }
}

/* Nothing reads or writes the ring of a CQ that has failed. */
void rdma_cq_lose_ring(RdmaCq *cq)
{
    cq->region = NULL;
    cq->failed = true;
    drop_backlog(&cq->backlog);
}

/* A held CQ's ring may look fuller than it is, so it keeps its backlog. */
static bool overruns_at_once(const RdmaCq *cq)
{
    return cq->context->dev->faults.hostile_timing && !cq->held &&
           !cq->backlog.length;
}

/* For a completion that the ring refused. Returns false if the CQ fails. */
static RDMA_COLD bool backlog_or_fail(RdmaCq *cq, RdmaQp *qp,
                                      const RdmaCompletion *wc,
                                      RdmaQueueResult result)
{
    RdmaDevice *dev = qp->dev;
    bool kept;

    rdma_lock(&dev->backlog_lock);
    kept = result == RDMA_QUEUE_WAIT && !cq->failed && !overruns_at_once(cq) &&
           rdma_cq_backlog_has_room(cq) && rdma_cq_add_to_backlog(cq, qp, wc);
    rdma_unlock(&dev->backlog_lock);
    if (kept) {
        rdma_stats_note(dev, RDMA_STAT_completions_backlogged, qp->number,
                        cq->handle);
        if (cq->backlog.length == 1 && !cq->held) {
            dev->diag_ops->note(dev, RDMA_FAILURE_MISUSE, 0, "a CQ was full",
                                "CQ %u has %u entries. Here more can wait, but "
                                "on hardware it would overrun",
                                cq->handle, cq->depth);
        }
    } else {
        rdma_cq_fail(cq, result == RDMA_QUEUE_BROKEN ?
                             BROKEN :
                             "overran: make it larger, or poll it sooner");
    }
    return kept;
}

static bool is_awaited(const RdmaCq *cq, const RdmaCompletion *wc)
{
    return cq->arm == RDMA_ARM_ANY ||
           (cq->arm == RDMA_ARM_SOLICITED &&
            (wc->solicited || wc->status != RDMA_STATUS_OK));
}

bool rdma_cq_push(RdmaCq *cq, RdmaQp *qp, const RdmaCompletion *completions,
                  uint32_t count)
{
    RdmaDevice *dev = qp->dev;
    RdmaQueueResult result = RDMA_QUEUE_WAIT;
    uint32_t kept = 0;

    for (const RdmaCompletion *wc = completions; wc < completions + count;
         wc++) {
        trace_rdma_completion(cq->handle, wc->qp_handle, wc->wr_id, wc->opcode,
                              wc->status, wc->length);
    }
    rdma_lock(&cq->lock);
    if (!cq->failed && !cq->backlog.length) {
        kept = count;
        result = dev->guest_ops->push_completions(cq, completions, &kept);
    }
    while (kept < count &&
           backlog_or_fail(cq, qp, &completions[kept], result)) {
        kept++;
    }
    RDMA_STORE(cq->pushed, true);
    for (uint32_t i = 0; cq->arm && i < kept; i++) {
        if (is_awaited(cq, &completions[i])) {
            cq->moderation.waiting++;
            notify_when_due(cq);
        }
    }
    rdma_unlock(&cq->lock);
    rdma_thread(dev)->stats[RDMA_STAT_completions] += kept;
    rdma_thread(dev)->completions += kept;
    rdma_device_wake_vcpus(dev);
    return kept == count;
}

void rdma_cq_request_event(RdmaCq *cq, RdmaArm arm, bool at_once)
{
    rdma_lock(&cq->lock);
    RDMA_STORE(cq->arm, MAX(cq->arm, arm));
    /* The guest looks for missed entries in the ring, not in the backlog. */
    if (cq->backlog.length || at_once) {
        notify(cq);
    }
    rdma_unlock(&cq->lock);
}

RDMA_COLD void rdma_cq_release_backlog(RdmaCq *cq)
{
    const RdmaGuestOps *guest = cq->context->dev->guest_ops;

    if (cq->held) {
        cq->held = false;
        guest->hold_cq(cq, false);
    }
    for (uint32_t i = 0; i < cq->depth && cq->backlog.length; i++) {
        BacklogEntry *entry = g_queue_peek_head(&cq->backlog);
        RdmaQueueResult result =
            guest->push_completions(cq, &entry->wc, &(uint32_t){ 1 });

        if (result == RDMA_QUEUE_BROKEN) {
            rdma_cq_fail(cq, BROKEN);
        }
        if (result != RDMA_QUEUE_OK) {
            break;
        }
        drop_entry(entry);
    }
    RDMA_STORE(cq->awaits_poll, cq->backlog.length > 0);
}

bool rdma_cq_presume_poll(RdmaCq *cq)
{
    bool awaited = cq->awaits_poll;

    if (awaited && !cq->failed &&
        cq->context->dev->guest_ops->cq_is_empty(cq)) {
        rdma_cq_release_backlog(cq);
    }
    return awaited;
}

static void hold(RdmaCq *cq)
{
    if (!cq->held && !cq->failed && cq->context->dev->active) {
        cq->held = cq->awaits_poll = true;
        cq->context->dev->guest_ops->hold_cq(cq, true);
    }
}

void rdma_cq_purge(RdmaQp *qp)
{
    drop_backlog(&qp->backlog);
    hold(qp->send_cq);
    hold(qp->recv_cq);
}
