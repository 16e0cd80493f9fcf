/*
 * Host CQs, and moving their completions to the guest's CQs.
 *
 * The completion thread moves them when the host's CQ raises an event. A guest
 * that polls moves them on its own vCPU, so the host's CQ then stays unarmed
 * and no thread wakes. A watchdog arms the CQ again when the polling stops.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_cq.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_work.h"
#include "verbs_recv.h"
#include "verbs_request.h"
#include "verbs_send.h"

#define POLL_WATCHDOG_NS 10000000
#define OTHER_CQS_PER_POLL 4
#define MIN_HOST_DEPTH 256

static const RdmaStatus statuses[] = {
    [IBV_WC_LOC_LEN_ERR] = RDMA_STATUS_LOCAL_LENGTH,
    [IBV_WC_LOC_PROT_ERR] = RDMA_STATUS_LOCAL_PROTECTION,
    [IBV_WC_WR_FLUSH_ERR] = RDMA_STATUS_FLUSHED,
    [IBV_WC_MW_BIND_ERR] = RDMA_STATUS_MEMORY_MANAGEMENT,
    [IBV_WC_BAD_RESP_ERR] = RDMA_STATUS_BAD_RESPONSE,
    [IBV_WC_LOC_ACCESS_ERR] = RDMA_STATUS_LOCAL_ACCESS,
    [IBV_WC_REM_INV_REQ_ERR] = RDMA_STATUS_REMOTE_INVALID_REQUEST,
    [IBV_WC_REM_ACCESS_ERR] = RDMA_STATUS_REMOTE_ACCESS,
    [IBV_WC_REM_OP_ERR] = RDMA_STATUS_REMOTE_OP,
    [IBV_WC_RETRY_EXC_ERR] = RDMA_STATUS_RETRY_EXCEEDED,
    [IBV_WC_RNR_RETRY_EXC_ERR] = RDMA_STATUS_RNR_RETRY_EXCEEDED,
};

static RdmaStatus status_of(const struct ibv_wc *wc)
{
    if (wc->status == IBV_WC_SUCCESS) {
        return RDMA_STATUS_OK;
    }
    return wc->status < G_N_ELEMENTS(statuses) && statuses[wc->status] ?
               statuses[wc->status] :
               RDMA_STATUS_LOCAL_QP_OP;
}

/* Of a failed completion, only wr_id, status and qp_num are valid. */
static void deliver(RdmaDevice *dev, const struct ibv_wc *wc)
{
    VerbsWorkId id = { wc->wr_id };
    RdmaStatus status = status_of(wc);
    RdmaSrq *srq = rdma_table_get(&dev->srqs, id.handle);
    RdmaQp *qp = rdma_table_get(&dev->qps, id.handle);
    VerbsSrq *vsrq = srq ? srq->backend : NULL;
    VerbsQp *vqp = qp ? qp->backend : NULL;

    if (id.kind == VERBS_WORK_SRQ) {
        if (vsrq && vsrq->epoch == id.epoch) {
            rdma_verbs_srq_completed(vsrq, id.index, wc, status);
        }
    } else if (!vqp || vqp->epoch != id.epoch) {
        return;
    } else if (status == RDMA_STATUS_FLUSHED) {
        /* Hosts differ in what they flush, so the device flushes everything. */
        rdma_qp_fail(qp, RDMA_EVENT_NONE);
    } else if (id.kind == VERBS_WORK_SEND) {
        rdma_verbs_send_completed(vqp, id.index, status);
    } else {
        rdma_verbs_recv_completed(vqp, wc, status);
    }
}

/* Returns true if there may be more. */
static bool take_batch(VerbsCq *vcq)
{
    RdmaDevice *dev = vcq->verbs->base.dev;
    RDMA_UNINITIALIZED struct ibv_wc wcs[VERBS_BATCH];
    int count;

    if (!vcq->cq || vcq->resizing || dev->suspended || dev->quiesced) {
        return false;
    }
    count = ibv_poll_cq(vcq->host, VERBS_BATCH, wcs);
    if (count < 0) {
        rdma_verbs_host_error(vcq->verbs, "poll a CQ", EIO);
    }
    /* A reset has begun, and the guest's rings are no longer ours. */
    for (int i = 0; i < count && dev->active; i++) {
        deliver(dev, &wcs[i]);
    }
    return count == VERBS_BATCH;
}

static int batches_in(const VerbsCq *vcq)
{
    return vcq->resizing ? 0 : vcq->host->cqe / VERBS_BATCH + 1;
}

void rdma_verbs_cq_drain(VerbsCq *vcq)
{
    for (int left = batches_in(vcq); left && take_batch(vcq); left--) {
    }
}

static void stop_polling_mode(VerbsCq *vcq)
{
    rdma_timer_stop(&vcq->watchdog);
    if (vcq->polled_node.data) {
        g_queue_unlink(&vcq->verbs->polled_cqs, &vcq->polled_node);
        vcq->polled_node.data = NULL;
    }
}

static void start_polling_mode(VerbsCq *vcq)
{
    RdmaTimerQueue *timers = &vcq->verbs->base.dev->timers;
    int64_t now = rdma_timer_now(timers);

    stop_polling_mode(vcq);
    vcq->polled_node.data = vcq;
    g_queue_push_tail_link(&vcq->verbs->polled_cqs, &vcq->polled_node);
    /* All watchdogs expire together, so that the engine wakes only once. */
    rdma_timer_start_at(timers, &vcq->watchdog,
                        now + POLL_WATCHDOG_NS - now % POLL_WATCHDOG_NS);
}

/* Only later completions raise an event, so a drain must follow. */
static void arm_host(VerbsCq *vcq)
{
    int error = ibv_req_notify_cq(vcq->host, 0);

    if (error) {
        rdma_verbs_host_error(vcq->verbs, "arm a CQ", error);
        start_polling_mode(vcq);
        return;
    }
    vcq->armed = true;
    stop_polling_mode(vcq);
}

static void poll_or_arm(VerbsCq *vcq)
{
    if (vcq->polled && vcq->cq->arm == RDMA_ARM_NONE) {
        start_polling_mode(vcq);
    } else {
        arm_host(vcq);
    }
    vcq->polled = false;
}

static void poll_watchdog(void *opaque)
{
    poll_or_arm(opaque);
    rdma_verbs_cq_drain(opaque);
}

void rdma_verbs_poll_other_cqs(VerbsBackend *verbs)
{
    GQueue *cqs = &verbs->polled_cqs;

    for (unsigned i = 0; i < MIN(cqs->length, OTHER_CQS_PER_POLL); i++) {
        uint32_t before = rdma_thread(verbs->base.dev)->completions;
        GList *link = g_queue_pop_head_link(cqs);
        VerbsCq *vcq = link->data;

        g_queue_push_tail_link(cqs, link);
        take_batch(vcq);
        /* A CQ filled from here is never empty, so the guest rings no poll. */
        vcq->polled |= before != rdma_thread(verbs->base.dev)->completions;
    }
}

void rdma_verbs_poll_cq(RdmaCq *cq)
{
    VerbsCq *vcq = cq->backend;

    vcq->polled = true;
    take_batch(vcq);
    rdma_verbs_poll_other_cqs(vcq->verbs);
}

void rdma_verbs_arm_cq(RdmaCq *cq)
{
    VerbsCq *vcq = cq->backend;

    vcq->polled = false;
    if (!vcq->armed) {
        arm_host(vcq);
        rdma_verbs_cq_drain(vcq);
    }
}

/* Destroying the host's CQ waits for the acknowledgement, so vcq lasts. */
gboolean rdma_verbs_channel_ready(int fd G_GNUC_UNUSED, GIOCondition condition,
                                  void *opaque)
{
    VerbsBackend *verbs = opaque;
    struct ibv_cq *host;
    void *context;
    VerbsCq *vcq;

    if (ibv_get_cq_event(verbs->channel, &host, &context)) {
        return !(condition & (G_IO_HUP | G_IO_ERR)) && errno != EIO;
    }
    vcq = context;
    rdma_verbs_lock(verbs);
    if (vcq->cq) {
        vcq->armed = false;
        /* A vCPU that polls a few other CQs will serve this CQ too. */
        vcq->polled |= verbs->polled_cqs.length &&
                       verbs->polled_cqs.length < OTHER_CQS_PER_POLL;
        poll_or_arm(vcq);
    }
    for (int left = batches_in(vcq); left && take_batch(vcq); left--) {
        rdma_verbs_unlock(verbs);
        rdma_verbs_lock(verbs);
    }
    rdma_verbs_unlock(verbs);
    ibv_ack_cq_events(host, 1);
    return G_SOURCE_CONTINUE;
}

static int host_depth(const VerbsBackend *verbs, uint64_t wanted)
{
    return MIN(MAX(wanted, MIN_HOST_DEPTH),
               (uint64_t)verbs->port.device.max_cqe);
}

int rdma_verbs_create_cq(RdmaBackend *backend, RdmaCq *cq)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    VerbsCq *vcq = RDMA_NEW(backend->dev, VerbsCq, 1);

    if (!vcq) {
        return ENOMEM;
    }
    vcq->host =
        VERBS_UNLOCKED(verbs, ibv_create_cq(verbs->port.context,
                                            host_depth(verbs, 2ULL * cq->depth),
                                            vcq, verbs->channel, 0));
    if (!vcq->host) {
        int error = rdma_verbs_host_error(verbs, "create a CQ", errno);

        g_free(vcq);
        return error;
    }
    vcq->cq = cq;
    vcq->verbs = verbs;
    vcq->srq_users = g_hash_table_new(NULL, NULL);
    rdma_timer_init(&vcq->watchdog, NULL, poll_watchdog, vcq);
    arm_host(vcq);
    cq->backend = vcq;
    return 0;
}

void rdma_verbs_destroy_cq(RdmaCq *cq)
{
    VerbsCq *vcq = cq->backend;
    int error;

    vcq->cq = NULL;
    stop_polling_mode(vcq);
    rdma_timer_remove(&vcq->verbs->base.dev->timers, &vcq->watchdog);
    g_hash_table_destroy(vcq->srq_users);
    error = VERBS_UNLOCKED(vcq->verbs, ibv_destroy_cq(vcq->host));
    if (error) {
        /* The host CQ's events can still name vcq, so vcq is not freed. */
        rdma_verbs_host_error(vcq->verbs, "destroy a CQ", error);
    } else {
        g_free(vcq);
    }
}

/*
 * The host completes some requests that the guest left unsignalled, so the
 * guest's depth may be too small. Not every adapter can resize a CQ, and few
 * guests fill all their queues at once, so the QP is made even if resizing
 * fails.
 */
static void reserve(VerbsCq *vcq, int64_t requests)
{
    int depth, error;

    vcq->demand += requests;
    depth = host_depth(vcq->verbs, 2 * vcq->demand);
    if (requests <= 0 || vcq->demand <= (uint64_t)vcq->host->cqe ||
        depth <= vcq->host->cqe) {
        return;
    }
    vcq->resizing = true;
    error = VERBS_UNLOCKED(vcq->verbs, ibv_resize_cq(vcq->host, depth));
    vcq->resizing = false;
    if (error) {
        rdma_verbs_host_error(vcq->verbs,
                              "enlarge a CQ, which may overrun unless the "
                              "guest makes it as deep as its QPs",
                              error);
    }
    rdma_verbs_cq_drain(vcq);
}

/* Returns true for the first QP to come, and for the last to go. */
static bool count_srq_user(VerbsCq *vcq, RdmaSrq *srq, int sign)
{
    int before = GPOINTER_TO_INT(g_hash_table_lookup(vcq->srq_users, srq));

    if (before + sign) {
        g_hash_table_insert(vcq->srq_users, srq,
                            GINT_TO_POINTER(before + sign));
    } else {
        g_hash_table_remove(vcq->srq_users, srq);
    }
    return !before || !(before + sign);
}

/* An SRQ's QPs share its requests, so a CQ counts them once. */
void rdma_verbs_cq_reserve(const RdmaQp *qp, int sign)
{
    VerbsCq *recv_cq = qp->recv_cq->backend;

    reserve(qp->send_cq->backend, sign * (int64_t)qp->cap.max_send_wr);
    if (!qp->srq) {
        reserve(recv_cq, sign * (int64_t)qp->cap.max_recv_wr);
    } else if (count_srq_user(recv_cq, qp->srq, sign)) {
        reserve(recv_cq, sign * (int64_t)qp->srq->max_wr);
    }
}

void rdma_verbs_resume(RdmaDevice *dev, void *data G_GNUC_UNUSED)
{
    RdmaCq *cq;

    RDMA_TABLE_FOREACH(cq, &dev->cqs) {
        rdma_verbs_cq_drain(cq->backend);
    }
}
