/*
 * The latest failures, kept for the monitor after their objects have gone.
 *
 * Every layer calls it, with the device lock, which may be shared. A function
 * that takes a QP then needs that QP's lock, unless it says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_failures.h"

#include <inttypes.h>

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_pd.h"
#include "rdma_causes.h"

/* Bounds the search for requests that use a region. */
#define MOST_STEPS 4096

static bool are_alike(const RdmaFailure *a, const RdmaFailure *b)
{
    return a->kind == b->kind && a->qpn == b->qpn &&
           rdma_gid_equal(&a->peer, &b->peer) &&
           g_str_equal(a->what, b->what) && g_str_equal(a->cause, b->cause);
}

RDMA_COLD void rdma_failures_add(RdmaDevice *dev, const RdmaFailure *failure)
{
    RdmaFailures *log = &dev->failures;
    RdmaFailure *added;
    uint64_t count = 1;
    uint32_t place;

    rdma_lock(&dev->log_lock);
    for (place = log->count;
         place && !are_alike(&log->latest[place - 1], failure); place--) {
    }
    if (place || log->count == RDMA_KEPT_FAILURES) {
        count += place ? log->latest[place - 1].count : 0;
        place = MAX(place, 1);
        memmove(&log->latest[place - 1], &log->latest[place],
                (log->count-- - place) * sizeof(*failure));
    }
    added = &log->latest[log->count++];
    *added = *failure;
    added->count = count;
    added->time_ms = g_get_real_time() / G_TIME_SPAN_MILLISECOND;
    rdma_unlock(&dev->log_lock);
}

RDMA_COLD void rdma_failures_note(RdmaDevice *dev, RdmaFailureKind kind,
                                  uint32_t qpn, const char *what,
                                  const char *format, ...)
{
    RdmaFailure failure = { .kind = kind, .qpn = qpn };
    va_list args;

    g_strlcpy(failure.what, what, sizeof(failure.what));
    va_start(args, format);
    g_vsnprintf(failure.cause, sizeof(failure.cause), format, args);
    va_end(args);
    rdma_failures_add(dev, &failure);
}

/* Requests end in order, so the first to be blamed is the one that fails. */
RDMA_COLD RdmaStatus rdma_failures_blame(RdmaQp *qp, RdmaStatus status,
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

static bool involves_peer(RdmaStatus status)
{
    return status >= RDMA_STATUS_REMOTE_INVALID_REQUEST;
}

RDMA_COLD void rdma_failures_add_completion(RdmaQp *qp,
                                            const RdmaCompletion *wc)
{
    RdmaFailure failure = { .kind = RDMA_FAILURE_COMPLETION,
                            .qpn = qp->number };
    g_autofree char *blame = g_steal_pointer(&qp->blame);

    g_snprintf(failure.what, sizeof(failure.what), "%s wr_id %" PRIu64 ": %s",
               rdma_opcode_text(wc->opcode), wc->wr_id,
               rdma_status_text(wc->status));
    if (involves_peer(wc->status)) {
        failure.status = wc->status;
        failure.peer = qp->attr.route.dgid;
        failure.peer_qpn = qp->attr.dest_qpn;
    }
    if (blame && qp->blamed == wc->status) {
        g_strlcpy(failure.cause, blame, sizeof(failure.cause));
    } else {
        rdma_explain_completion(qp, wc, failure.cause);
    }
    rdma_failures_add(qp->dev, &failure);
}

static const RdmaSendWr *find_user(const RdmaQp *qp, uint32_t key, int *steps)
{
    for (const RdmaSendWr *wr = qp->oldest_send; wr && --*steps > 0;
         wr = wr->next) {
        for (uint32_t i = 0; i < wr->data.count; i++) {
            if (wr->data.sge[i].lkey == key && wr->data.sge[i].length) {
                return wr;
            }
        }
    }
    return NULL;
}

void rdma_failures_region_released(const RdmaMr *mr)
{
    RdmaDevice *dev = mr->pd->context->dev;
    RdmaFailures *log = &dev->failures;
    int steps = MOST_STEPS;
    const RdmaSendWr *wr;
    const RdmaQp *qp;

    log->released_keys[log->releases++ % RDMA_KEPT_KEYS] = mr->key;
    if (mr->kind != RDMA_MR_USER || !dev->active) {
        return;
    }
    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        if (--steps < 0) {
            return;
        }
        if (qp->pd == mr->pd && (wr = find_user(qp, mr->key, &steps))) {
            rdma_failures_note(dev, RDMA_FAILURE_MISUSE, qp->number,
                               "a region was deregistered too early",
                               "%s wr_id %" PRIu64 " uses lkey 0x%x, and has "
                               "not completed",
                               rdma_opcode_text(wr->opcode), wr->id, mr->key);
            return;
        }
    }
}

bool rdma_failures_key_was_released(const RdmaDevice *dev, uint32_t key)
{
    for (size_t i = 0; key && i < RDMA_KEPT_KEYS; i++) {
        if (dev->failures.released_keys[i] == key) {
            return true;
        }
    }
    return false;
}
