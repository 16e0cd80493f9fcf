/*
 * Work requests, from the guest's queues to their completions, and the flush
 * when a QP fails.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_work.h"

#include "hw/rdma/trace.h"
#include "rdma_batch.h"
#include "rdma_budget.h"
#include "rdma_cq.h"
#include "rdma_device.h"
#include "rdma_dma.h"
#include "rdma_mr.h"
#include "rdma_pd.h"
#include "rdma_port.h"
#include "rdma_posted.h"
#include "rdma_rewrites.h"
#include "rdma_srq.h"
#include "rdma_stats.h"
#include "rdma_window.h"

/*
 * Requests are recycled, so that steady traffic allocates nothing. A thread
 * that completes more than it posts passes a full list on to one that runs out.
 */
#define MAX_SPARE_WRS 1024

#define QKEY_FROM_QP 0x80000000U

static RdmaSendWr *take_spare(RdmaThread *thread)
{
    RdmaSendWr *wr = thread->spare_wrs;

    thread->spare_wrs = wr->next;
    thread->spare_wr_count--;
    return wr;
}

static RDMA_APART bool take_surplus(RdmaDevice *dev, RdmaThread *thread)
{
    thread->spare_wrs = RDMA_TAKE(dev->surplus_wrs);
    thread->spare_wr_count = thread->spare_wrs ? MAX_SPARE_WRS : 0;
    return thread->spare_wrs;
}

static RDMA_APART bool give_surplus(RdmaDevice *dev, RdmaThread *thread)
{
    if (RDMA_LOAD(dev->surplus_wrs) ||
        !__sync_bool_compare_and_swap(&dev->surplus_wrs, NULL,
                                      thread->spare_wrs)) {
        return false;
    }
    thread->spare_wrs = NULL;
    thread->spare_wr_count = 0;
    return true;
}

static RdmaSendWr *new_wr(RdmaDevice *dev)
{
    return G_LIKELY(rdma_thread(dev)->spare_wrs) ||
                   take_surplus(dev, rdma_thread(dev)) ?
               take_spare(rdma_thread(dev)) :
               RDMA_NEW(dev, RdmaSendWr, 1);
}

static void recycle_wr(RdmaDevice *dev, RdmaSendWr *wr)
{
    RdmaThread *thread = rdma_thread(dev);

    if (G_UNLIKELY(wr->payload)) {
        rdma_posted_free_payload(dev, wr);
    }
    if (thread->spare_wr_count == MAX_SPARE_WRS && !give_surplus(dev, thread)) {
        g_free(wr);
        rdma_budget_freed(dev, sizeof(*wr));
        return;
    }
    wr->next = thread->spare_wrs;
    thread->spare_wrs = wr;
    thread->spare_wr_count++;
}

void rdma_work_free_spares(RdmaDevice *dev)
{
    for (size_t i = 0; i < RDMA_THREADS; i++) {
        while (dev->threads[i].spare_wrs ||
               take_surplus(dev, &dev->threads[i])) {
            g_free(take_spare(&dev->threads[i]));
        }
    }
}

static bool queue_succeeded(RdmaQp *qp, RdmaQueueResult result)
{
    if (result == RDMA_QUEUE_BROKEN) {
        rdma_qp_fail_later(qp);
    }
    return result == RDMA_QUEUE_OK;
}

static RdmaSendWr *append_send(RdmaQp *qp, RdmaSendWr *wr)
{
    if (qp->oldest_send) {
        qp->newest_send->next = wr;
    } else {
        qp->oldest_send = wr;
    }
    qp->newest_send = wr;
    return wr;
}

RdmaSendWr *rdma_work_add_send(RdmaQp *qp)
{
    RdmaSendWr *wr = RDMA_NEW(qp->dev, RdmaSendWr, 1);

    return wr ? append_send(qp, wr) : NULL;
}

static void clear(RdmaSendWr *wr)
{
    /* Short memsets compile to a few stores; a long one starts slowly. */
    memset(wr, 0, offsetof(RdmaSendWr, ud));
    memset(&wr->ud, 0, sizeof(wr->ud));
    memset(&wr->sequence, 0, sizeof(wr->sequence));
    wr->data.length = wr->data.count = 0;
}

bool rdma_work_peek_send(RdmaQp *qp, uint32_t skip, RdmaSendWr *wr,
                         uint32_t *left)
{
    clear(wr);
    return queue_succeeded(qp,
                           qp->dev->guest_ops->peek_send(qp, skip, wr, left));
}

static bool read_send(RdmaQp *qp, RdmaSendWr *wr)
{
    RdmaQueueResult result;
    uint32_t left = 0;

    clear(wr);
    result = qp->dev->guest_ops->fetch_send(qp, wr, &left);
    qp->sends_fetched = !left;
    return queue_succeeded(qp, result);
}

static RdmaSendWr *fetch_send(RdmaQp *qp)
{
    RdmaSendWr *wr = new_wr(qp->dev);

    if (!wr) {
        rdma_qp_fail_later(qp);
        return NULL;
    }
    if (!read_send(qp, wr)) {
        recycle_wr(qp->dev, wr);
        return NULL;
    }
    if (G_UNLIKELY(qp->sends_seen | wr->inlined | qp->dev->checks_buffers)) {
        rdma_posted_attach(qp, wr);
    }
    return append_send(qp, wr);
}

static void drop_oldest_send(RdmaQp *qp)
{
    RdmaSendWr *wr = qp->oldest_send;

    qp->oldest_send = wr->next;
    recycle_wr(qp->dev, wr);
}

static bool is_datagram(const RdmaSendWr *wr)
{
    return wr->opcode == RDMA_OP_SEND && wr->imm_inv != RDMA_WITH_INV &&
           wr->ud.qpn <= RDMA_QPN_MASK;
}

static RDMA_APART RdmaStatus check_datagram(RdmaQp *qp, RdmaSendWr *wr)
{
    if (!is_datagram(wr) || !rdma_port_resolve_route(qp->dev, &wr->ud.route)) {
        return RDMA_STATUS_LOCAL_QP_OP;
    }
    if (wr->ud.qkey & QKEY_FROM_QP) {
        wr->ud.qkey = qp->attr.qkey;
    }
    return wr->data.length > rdma_port_active_mtu(qp->dev) ?
               RDMA_STATUS_LOCAL_LENGTH :
               RDMA_STATUS_OK;
}

static bool length_fits(const RdmaQp *qp, const RdmaSendWr *wr)
{
    return wr->data.length <= qp->dev->limits.max_message &&
           (!rdma_opcode_is_atomic(wr->opcode) ||
            wr->data.length >= RDMA_ATOMIC_BYTES);
}

static bool fits_uc(const RdmaSendWr *wr)
{
    return wr->opcode <= RDMA_OP_WRITE ? wr->imm_inv != RDMA_WITH_INV :
                                         rdma_opcode_is_local(wr->opcode);
}

static RdmaStatus check_connected(const RdmaQp *qp, const RdmaSendWr *wr)
{
    bool atomic = rdma_opcode_is_atomic(wr->opcode);

    if (((atomic || wr->opcode == RDMA_OP_READ) && !qp->attr.max_rd_atomic) ||
        (atomic && !qp->dev->limits.atomics) ||
        (qp->type == RDMA_QP_UC && !fits_uc(wr))) {
        return RDMA_STATUS_LOCAL_QP_OP;
    }
    return length_fits(qp, wr) ? RDMA_STATUS_OK : RDMA_STATUS_LOCAL_LENGTH;
}

/* Looser than a fetch's checks: the port or the QP may have changed since. */
bool rdma_work_is_valid(const RdmaQp *qp, const RdmaSendWr *wr)
{
    return wr->status != RDMA_STATUS_OK ||
           (rdma_qp_is_connected(qp) ?
                length_fits(qp, wr) && (qp->type == RDMA_QP_RC || fits_uc(wr)) :
                is_datagram(wr) && wr->data.length <= RDMA_MAX_MTU &&
                    rdma_route_is_of_one_family(&wr->ud.route));
}

static RDMA_COLD void log_bad_request(RdmaQp *qp, const RdmaSendWr *wr)
{
    char cause[RDMA_TEXT_BYTES] = "";

    qp->dev->diag_ops->explain_request(qp, wr, wr->status, cause);
    rdma_stats_guest_error(qp->dev, RDMA_STAT_bad_wqes,
                           "QP 0x%x: a send WQE is bad: %s", qp->number,
                           qp->blame ?: cause);
}

RdmaSendWr *rdma_qp_next_send(RdmaQp *qp)
{
    bool with_faults = qp->dev->faults.active;
    RdmaSendWr *wr;

    if (qp->attr.state != RDMA_QP_RTS || qp->sends_fetched ||
        (G_UNLIKELY(with_faults) && qp->dev->diag_ops->holds_requests(qp)) ||
        !(wr = fetch_send(qp))) {
        return NULL;
    }
    trace_rdma_send_request(qp->number, wr->id, wr->opcode, wr->data.length);
    rdma_thread(qp->dev)->requests++;
    if (wr->status == RDMA_STATUS_OK) {
        wr->status = rdma_qp_is_connected(qp) ? check_connected(qp, wr) :
                                                check_datagram(qp, wr);
    }
    if (wr->status != RDMA_STATUS_OK) {
        log_bad_request(qp, wr);
    } else if (G_UNLIKELY(with_faults)) {
        qp->dev->diag_ops->send_fetched(qp, wr);
    }
    return wr;
}

bool rdma_work_read(RdmaQp *qp, const RdmaSendWr *wr, uint64_t offset,
                    RdmaSink *to, size_t len)
{
    if (G_UNLIKELY(wr->payload)) {
        return rdma_sink_put(to, wr->payload + offset, len);
    }
    return wr->embedded ?
               rdma_dma_gather(qp->dev, wr->embedded + offset, to, len) :
               rdma_sg_read(qp->pd, &wr->data, offset, to, len);
}

RDMA_APART RdmaStatus rdma_work_run_local(RdmaQp *qp, const RdmaSendWr *wr)
{
    const char *refusal = NULL;
    bool done;

    if (wr->opcode == RDMA_OP_BIND) {
        refusal = rdma_window_bind(qp, wr->imm_or_rkey, &wr->bind);
        done = !refusal;
    } else {
        done = wr->opcode == RDMA_OP_FAST_REG ?
                   rdma_mr_fast_register(qp->pd, &wr->fast_reg) :
                   rdma_key_invalidate(qp, wr->imm_or_rkey, false);
    }
    if (done) {
        return RDMA_STATUS_OK;
    }
    rdma_stats_guest_error(qp->dev, RDMA_STAT_bad_wqes,
                           "QP 0x%x: bad registration or invalidation",
                           qp->number);
    return refusal ?
               rdma_qp_blame(qp, RDMA_STATUS_MEMORY_MANAGEMENT, "%s", refusal) :
               RDMA_STATUS_MEMORY_MANAGEMENT;
}

static bool waits_for_rewrites(const RdmaQp *qp, const RdmaCq *cq)
{
    return G_UNLIKELY(RDMA_LOAD(qp->dev->rewrites.pending)) &&
           rdma_context_is_kernel(cq->context);
}

void rdma_work_publish(RdmaQp *qp, RdmaCq *cq, const RdmaCompletion *wc)
{
    rdma_batch_close(qp);
    if (!(waits_for_rewrites(qp, cq) ? rdma_rewrites_hold(cq, qp, wc) :
                                       rdma_cq_push(cq, qp, wc, 1))) {
        rdma_qp_fail_later(qp);
    }
}

static bool joins_batch(const RdmaQp *qp, const RdmaCq *cq)
{
    return qp->batch && !qp->dev->faults.active && !qp->completion_hold.until &&
           !waits_for_rewrites(qp, cq);
}

static RDMA_APART RDMA_FLATTEN void push(RdmaQp *qp, RdmaCq *cq,
                                         RdmaCompletion *wc)
{
    if (wc->status == RDMA_STATUS_FLUSHED) {
        rdma_thread(qp->dev)->stats[RDMA_STAT_completions_flushed]++;
    } else if (wc->status != RDMA_STATUS_OK) {
        qp->last_error = (RdmaQpError){ .status = wc->status };
        rdma_stats_note(qp->dev, RDMA_STAT_completions_failed, qp->number,
                        wc->status);
        qp->dev->diag_ops->completion_failed(qp, wc);
    }
    if (G_UNLIKELY(qp->dev->faults.active || qp->completion_hold.until) &&
        qp->dev->diag_ops->holds_completion(qp, wc)) {
        return;
    }
    rdma_work_publish(qp, cq, wc);
}

static void finish_send(RdmaQp *qp, const RdmaSendWr *wr, RdmaStatus status)
{
    if (G_UNLIKELY(wr->summed) && status == RDMA_STATUS_OK) {
        rdma_posted_verify(qp, wr);
    }
    /* The slot first: a guest that sees the completion posts again at once. */
    rdma_batch_free_slot(qp, true);
    if (wr->signalled || qp->signal_all || status != RDMA_STATUS_OK) {
        RDMA_UNINITIALIZED RdmaCompletion alone;
        RdmaCompletion *wc =
            status == RDMA_STATUS_OK && joins_batch(qp, qp->send_cq) ?
                rdma_batch_add(qp, qp->send_cq) :
                &alone;

        *wc = (RdmaCompletion){
            .wr_id = wr->id,
            .qp_handle = qp->handle,
            .opcode = wr->opcode,
            .status = status,
            .length = (uint32_t)wr->data.length,
        };
        if (wc == &alone) {
            push(qp, qp->send_cq, wc);
        }
    }
}

static void finish_oldest_send(RdmaQp *qp, RdmaStatus status)
{
    finish_send(qp, qp->oldest_send, status);
    drop_oldest_send(qp);
}

void rdma_work_check_drained(RdmaQp *qp)
{
    if (qp->draining && !qp->oldest_send) {
        qp->draining = false;
        rdma_batch_close(qp);
        if (qp->attr.notify_drained) {
            rdma_qp_raise_event(qp, RDMA_EVENT_QP_SQ_DRAINED);
        }
    }
}

RdmaRecvWr *rdma_qp_take_recv(RdmaQp *qp)
{
    uint32_t left;

    if (qp->has_recv) {
        return &qp->recv;
    }
    qp->has_recv =
        queue_succeeded(qp, qp->srq ? rdma_srq_fetch(qp->srq, &qp->recv) :
                                      qp->dev->guest_ops->fetch_recv(
                                          qp->recv_queue, &qp->recv, &left));
    if (!qp->has_recv) {
        return NULL;
    }
    if (!qp->srq) {
        rdma_batch_free_slot(qp, false);
    }
    if (qp->recv.status != RDMA_STATUS_OK) {
        rdma_stats_guest_error(qp->dev, RDMA_STAT_bad_wqes,
                               "QP 0x%x: a receive WQE has too many SGEs",
                               qp->number);
    }
    return &qp->recv;
}

bool rdma_qp_peek_recv(RdmaQp *qp, uint32_t skip, RdmaRecvWr *wr)
{
    return queue_succeeded(
        qp, qp->dev->guest_ops->peek_recv(qp->recv_queue, skip, wr));
}

void rdma_qp_complete_recv(RdmaQp *qp, RdmaCompletion *wc)
{
    g_assert(qp->has_recv);
    qp->has_recv = false;
    wc->wr_id = qp->recv.id;
    wc->qp_handle = qp->handle;
    if (wc->status == RDMA_STATUS_OK && joins_batch(qp, qp->recv_cq)) {
        *rdma_batch_add(qp, qp->recv_cq) = *wc;
    } else {
        push(qp, qp->recv_cq, wc);
    }
}

RdmaCompletion *rdma_qp_batch_recv(RdmaQp *qp)
{
    RdmaCompletion *wc;

    if (!joins_batch(qp, qp->recv_cq)) {
        return NULL;
    }
    qp->has_recv = false;
    wc = rdma_batch_add(qp, qp->recv_cq);
    *wc = (RdmaCompletion){ .wr_id = qp->recv.id, .qp_handle = qp->handle };
    return wc;
}

/*
 * The guest can have posted at most one full ring. A request that it adds
 * during the flush comes with a doorbell of its own.
 */
static RDMA_COLD void flush_sends(RdmaQp *qp)
{
    RDMA_UNINITIALIZED RdmaSendWr wr;

    rdma_posted_forget(qp);
    g_clear_pointer(&qp->blame, g_free);
    while (qp->oldest_send) {
        finish_oldest_send(qp, RDMA_STATUS_FLUSHED);
    }
    for (uint32_t i = 0; i < qp->cap.max_send_wr && read_send(qp, &wr); i++) {
        finish_send(qp, &wr, RDMA_STATUS_FLUSHED);
    }
}

static void flush_taken_recv(RdmaQp *qp)
{
    RdmaCompletion wc = {
        .opcode = RDMA_OP_RECV,
        .status = RDMA_STATUS_FLUSHED,
    };

    rdma_qp_complete_recv(qp, &wc);
}

/* Receives that are still in an SRQ stay there for its other QPs. */
static RDMA_COLD void flush_recvs(RdmaQp *qp)
{
    if (qp->has_recv) {
        flush_taken_recv(qp);
    }
    for (uint32_t i = 0;
         !qp->srq && i < qp->cap.max_recv_wr && rdma_qp_take_recv(qp); i++) {
        flush_taken_recv(qp);
    }
}

static void start_stopping(RdmaQp *qp)
{
    if (qp->attr.state != RDMA_QP_ERROR) {
        rdma_qp_set_state(qp, RDMA_QP_ERROR);
        RDMA_STORE(qp->stopping, true);
    }
}

static void stop_and_flush(RdmaQp *qp)
{
    bool entering = qp->stopping;

    if (entering) {
        qp->dev->backend->ops->stop_qp(qp);
        RDMA_STORE(qp->stopping, false);
        qp->dev->guest_ops->enable_recv_notify(qp);
    }
    flush_sends(qp);
    flush_recvs(qp);
    if (entering && qp->srq) {
        rdma_qp_raise_event(qp, RDMA_EVENT_QP_LAST_WQE);
    }
}

/* The QP may have been reset, destroyed or quiesced while the job waited. */
static void stop_job(RdmaDevice *dev, void *handle)
{
    RdmaQp *qp = rdma_table_get(&dev->qps, GPOINTER_TO_UINT(handle));

    if (qp && qp->stopping && !dev->quiesced) {
        stop_and_flush(qp);
    }
}

void rdma_qp_enter_error(RdmaQp *qp)
{
    start_stopping(qp);
    stop_and_flush(qp);
}

static void fail(RdmaQp *qp, RdmaEvent event)
{
    rdma_batch_close(qp);
    event = event ?: qp->injected_event;
    rdma_stats_note(qp->dev, RDMA_STAT_qp_failures, qp->number, event);
    if (event != RDMA_EVENT_NONE) {
        qp->last_error = (RdmaQpError){ .event = event };
        rdma_qp_raise_event(qp, event);
    }
    start_stopping(qp);
    rdma_device_control(qp->dev, stop_job, GUINT_TO_POINTER(qp->handle));
}

RDMA_COLD void rdma_qp_fail(RdmaQp *qp, RdmaEvent event)
{
    if (qp->attr.state != RDMA_QP_ERROR) {
        fail(qp, event);
    }
}

void rdma_qp_abort(RdmaQp *qp)
{
    start_stopping(qp);
    qp->dev->backend->ops->stop_qp(qp);
    rdma_qp_fail_later(qp);
}

/* One QP in each run, as each may have two full rings to flush. */
void rdma_qp_fail_pending(RdmaDevice *dev)
{
    RdmaQp *qp;

    rdma_lock(&dev->failing_lock);
    if (dev->failing_qps.length > 1) {
        rdma_device_schedule(dev);
    }
    qp = g_queue_peek_head(&dev->failing_qps);
    if (qp) {
        rdma_qp_cancel_failure(qp);
    }
    rdma_unlock(&dev->failing_lock);
    if (!qp) {
        return;
    }
    rdma_lock(&qp->lock);
    if (qp->stopping ||
        (qp->attr.state != RDMA_QP_RESET && qp->attr.state != RDMA_QP_ERROR)) {
        fail(qp, RDMA_EVENT_QP_FATAL);
    }
    rdma_unlock(&qp->lock);
}

/* An unreliable QP could not send. It goes on receiving. */
static RDMA_COLD void enter_sqe(RdmaQp *qp)
{
    rdma_qp_set_state(qp, RDMA_QP_SQE);
    flush_sends(qp);
}

void rdma_qp_complete_send(RdmaQp *qp, RdmaStatus status)
{
    finish_oldest_send(qp, status);
    if (status == RDMA_STATUS_OK) {
        rdma_work_check_drained(qp);
    } else if (qp->type == RDMA_QP_RC || qp->stopping || qp->injected_event) {
        rdma_qp_fail(qp, RDMA_EVENT_NONE);
    } else {
        enter_sqe(qp);
    }
}

void rdma_work_discard(RdmaQp *qp)
{
    while (qp->oldest_send) {
        drop_oldest_send(qp);
    }
    qp->has_recv = false;
    rdma_posted_forget(qp);
    qp->dev->diag_ops->qp_reset(qp);
    g_clear_pointer(&qp->blame, g_free);
    qp->dev->guest_ops->rewind(qp->send_queue);
    if (qp->recv_queue) {
        qp->dev->guest_ops->rewind(qp->recv_queue);
    }
}

static bool is_flushing(const RdmaQp *qp)
{
    return qp->attr.state == RDMA_QP_ERROR && !qp->stopping;
}

/* Requests may stay in the ring, but their buffers must be read now. */
static RDMA_APART void look_ahead(RdmaQp *qp)
{
    RDMA_UNINITIALIZED RdmaSendWr wr;
    uint32_t left = 1;

    while (left && qp->sends_seen < qp->cap.max_send_wr &&
           rdma_work_peek_send(qp, qp->sends_seen, &wr, &left)) {
        if (!rdma_posted_keep(qp, &wr)) {
            rdma_qp_fail_later(qp);
            return;
        }
    }
}

void rdma_work_kick_and_unlock(RdmaQp *qp)
{
    RdmaDevice *dev = qp->dev;
    bool sends = qp->attr.state == RDMA_QP_RTS;

    if (sends) {
        dev->backend->ops->kick_send(qp);
    } else if (is_flushing(qp) || qp->attr.state == RDMA_QP_SQE) {
        flush_sends(qp);
    }
    if (G_UNLIKELY(!qp->sends_fetched) &&
        (qp->attr.state == RDMA_QP_RTS || qp->attr.state == RDMA_QP_SQD)) {
        look_ahead(qp);
    }
    rdma_unlock(&qp->lock);
    if (sends) {
        RDMA_BACKEND_CALL(dev, kicked, dev->backend);
    }
}

void rdma_qp_send_posted(RdmaQp *qp)
{
    rdma_lock(&qp->lock);
    qp->sends_fetched = false;
    if (G_UNLIKELY(qp->dev->faults.active)) {
        qp->dev->diag_ops->sends_posted(qp);
    }
    rdma_work_kick_and_unlock(qp);
}

RdmaDoorbellResult rdma_qp_recv_posted(RdmaQp *qp)
{
    RdmaQpState state = RDMA_LOAD(qp->attr.state);

    if (state == RDMA_QP_ERROR) {
        rdma_lock(&qp->lock);
        if (is_flushing(qp)) {
            flush_recvs(qp);
        }
        rdma_unlock(&qp->lock);
    } else if (!qp->dev->backend->ops->kick_recv) {
        return RDMA_DOORBELL_RECEIVES;
    } else if (state != RDMA_QP_RESET) {
        qp->dev->backend->ops->kick_recv(qp);
    }
    return RDMA_DOORBELL_NEEDED;
}
