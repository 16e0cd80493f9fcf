/*
 * Passing receive requests to the host, from QPs' queues and from SRQs.
 *
 * The device reads ahead in the guest's ring, and takes one request from it for
 * each completion. So the ring is as full as the host's queue, and the device
 * can flush it and watch an SRQ's limit as it does with any backend.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_recv.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_work.h"
#include "verbs_mr.h"
#include "verbs_pin.h"
#include "verbs_window.h"

/*
 * Returns the number of SGEs, or -1 if the QP has to wait. A bad request gets a
 * key that fails when a message comes for it.
 */
static int translate(RdmaPd *pd, VerbsQp *vqp, const RdmaRecvWr *wr,
                     struct ibv_sge *sges)
{
    const struct ibv_mr *invalid_mr =
        rdma_verbs_of(pd->context->dev)->invalid_mr;
    VerbsAction action = VERBS_COMPLETE_LOCALLY;
    int count = 0;

    if (wr->status == RDMA_STATUS_OK) {
        action = rdma_verbs_translate(
            pd, vqp, vqp ? &vqp->next_recv_pins : NULL, &wr->data,
            RDMA_ACCESS_LOCAL_WRITE, sges, &count);
    }
    if (action == VERBS_COMPLETE_LOCALLY) {
        sges[0] = (struct ibv_sge){ (uintptr_t)invalid_mr->addr,
                                    RDMA_MAX_MESSAGE_BYTES, invalid_mr->lkey };
        return 1;
    }
    return action == VERBS_WAIT ? -1 : count;
}

/*
 * While a receive waits for its pin, sends wait too: a send could tell the peer
 * that the buffer is ready.
 */
static void set_waiting(VerbsQp *vqp, bool waiting)
{
    VerbsBackend *verbs = vqp->verbs;
    bool released = vqp->recv_waits && !waiting;

    verbs->receivers_waiting += waiting - vqp->recv_waits;
    vqp->recv_waits = waiting;
    if (released && !verbs->receivers_waiting) {
        rdma_verbs_wake_all(&verbs->waiting_for_receivers);
    }
}

static bool post_next(VerbsQp *vqp, const RdmaRecvWr *wr)
{
    RdmaQp *qp = vqp->qp;
    RDMA_UNINITIALIZED struct ibv_sge sges[RDMA_MAX_SGE];
    struct ibv_recv_wr *bad, host = {
        .wr_id = rdma_verbs_work_id(VERBS_WORK_RECV, qp->handle, vqp->epoch, 0),
        .sg_list = sges,
        .num_sge = translate(qp->pd, vqp, wr, sges),
    };
    int error;

    if (host.num_sge < 0) {
        return false;
    }
    error = ibv_post_recv(vqp->host, &host, &bad);
    if (error) {
        rdma_verbs_host_error(vqp->verbs, "post a receive", error);
        rdma_qp_fail(qp, RDMA_EVENT_QP_FATAL);
        return false;
    }
    vqp->recvs_posted++;
    if (rdma_context_is_kernel(qp->pd->context)) {
        g_queue_push_tail(&vqp->recv_pins,
                          g_steal_pointer(&vqp->next_recv_pins));
    }
    return true;
}

void rdma_verbs_kick_recv(RdmaQp *qp)
{
    VerbsQp *vqp = qp->backend;
    RDMA_UNINITIALIZED RdmaRecvWr wr;
    bool posted = true;

    while (posted && vqp->host && !qp->srq &&
           rdma_qp_peek_recv(qp, vqp->recvs_posted, &wr)) {
        posted = post_next(vqp, &wr);
    }
    set_waiting(vqp, !posted);
}

static void release_oldest(VerbsQp *vqp)
{
    GSList *pins = g_queue_pop_head(&vqp->recv_pins);

    rdma_verbs_pins_put(&pins);
    vqp->recvs_posted--;
}

void rdma_verbs_cancel_recvs(VerbsQp *vqp)
{
    while (vqp->recvs_posted) {
        release_oldest(vqp);
    }
    rdma_verbs_pins_put(&vqp->next_recv_pins);
    set_waiting(vqp, false);
}

static RdmaCompletion describe(const RdmaQp *qp, const struct ibv_wc *wc)
{
    bool connected = rdma_qp_is_connected(qp);
    /* Soft-RoCE gives the kernel's flag, which here is only for datagrams. */
    bool invalidated = qp->type == RDMA_QP_RC &&
                       wc->wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK);

    return (RdmaCompletion){
        .opcode = wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM ?
                      RDMA_OP_RECV_WRITE_IMM :
                      RDMA_OP_RECV,
        .length = wc->byte_len,
        .imm_inv = wc->wc_flags & IBV_WC_WITH_IMM ? RDMA_WITH_IMM :
                   invalidated                    ? RDMA_WITH_INV :
                                                    RDMA_NO_IMM_INV,
        .imm_or_rkey = wc->invalidated_rkey, /* or the immediate data */
        .source_qpn = connected ? qp->attr.dest_qpn : wc->src_qp,
        .network = connected ? RDMA_NETWORK_NONE : RDMA_NETWORK_EITHER,
        /*
         * The host does not say. A needless wake-up is better than a lost one.
         */
        .solicited = true,
    };
}

/*
 * The QP has taken a request. A fault in the request overrides the host's
 * status.
 */
static void complete(RdmaQp *qp, const struct ibv_wc *wc, RdmaStatus status)
{
    RdmaCompletion completion = { .opcode = RDMA_OP_RECV,
                                  .status = qp->recv.status ?: status };

    if (completion.status == RDMA_STATUS_OK) {
        completion = describe(qp, wc);
        rdma_thread(qp->dev)->stats[RDMA_STAT_verbs_receives]++;
        rdma_thread(qp->dev)->stats[RDMA_STAT_verbs_receive_bytes] +=
            wc->byte_len;
    }
    if (completion.imm_inv == RDMA_WITH_INV) {
        rdma_verbs_invalidated_by_peer(qp->pd, completion.imm_or_rkey);
    }
    if (rdma_qp_is_connected(qp)) {
        rdma_qp_mark_established(qp);
    }
    rdma_qp_complete_recv(qp, &completion);
    /* If a datagram that is too long fails the host's QP, a flush shows it. */
    if (completion.status != RDMA_STATUS_OK &&
        (qp->type == RDMA_QP_RC ||
         completion.status != RDMA_STATUS_LOCAL_LENGTH)) {
        rdma_qp_fail(qp, RDMA_EVENT_NONE);
    }
}

/* The request is missing only if the guest has moved its tail back. */
static bool take(RdmaQp *qp)
{
    if (!rdma_qp_take_recv(qp)) {
        rdma_qp_fail(qp, RDMA_EVENT_QP_FATAL);
    }
    return qp->has_recv;
}

void rdma_verbs_recv_completed(VerbsQp *vqp, const struct ibv_wc *wc,
                               RdmaStatus status)
{
    if (vqp->recvs_posted) {
        release_oldest(vqp);
        if (take(vqp->qp)) {
            complete(vqp->qp, wc, status);
        }
    }
}

static void free_srq(VerbsSrq *vsrq)
{
    g_free(vsrq->slots);
    g_free(vsrq->sges);
    g_free(vsrq);
}

int rdma_verbs_create_srq(RdmaBackend *backend, RdmaSrq *srq)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    const VerbsPd *vpd = srq->pd->backend;
    VerbsSrq *vsrq = RDMA_NEW(backend->dev, VerbsSrq, 1);
    struct ibv_srq_init_attr init = {
        .srq_context = vsrq,
        .attr = { .max_wr = srq->max_wr, .max_sge = MAX(srq->max_sge, 1) },
    };

    if (!vsrq) {
        return ENOMEM;
    }
    vsrq->sges_per_slot = init.attr.max_sge;
    vsrq->slots = RDMA_NEW(backend->dev, VerbsSrqSlot, srq->max_wr);
    vsrq->sges = RDMA_NEW(backend->dev, RdmaSge,
                          (size_t)srq->max_wr * vsrq->sges_per_slot);
    if (!vsrq->slots || !vsrq->sges) {
        free_srq(vsrq);
        return ENOMEM;
    }
    vsrq->host = VERBS_UNLOCKED(verbs, ibv_create_srq(vpd->host, &init));
    if (!vsrq->host) {
        int error = rdma_verbs_host_error(verbs, "create an SRQ", errno);

        free_srq(vsrq);
        return error;
    }
    for (uint32_t i = 0; i < srq->max_wr; i++) {
        vsrq->slots[i].next_free = i + 1;
    }
    vsrq->srq = srq;
    vsrq->epoch = rdma_verbs_new_epoch(verbs);
    srq->backend = vsrq;
    return 0;
}

void rdma_verbs_destroy_srq(RdmaSrq *srq)
{
    VerbsBackend *verbs = rdma_verbs_of(srq->pd->context->dev);
    VerbsSrq *vsrq = srq->backend;
    int error;

    vsrq->srq = NULL;
    error = VERBS_UNLOCKED(verbs, ibv_destroy_srq(vsrq->host));
    if (error) {
        /* The host SRQ's events can still name vsrq, so vsrq is not freed. */
        rdma_verbs_host_error(verbs, "destroy an SRQ", error);
    } else {
        free_srq(vsrq);
    }
}

void rdma_verbs_srq_read_slot(const VerbsSrq *vsrq, uint32_t index,
                              RdmaRecvWr *wr)
{
    const VerbsSrqSlot *slot = &vsrq->slots[index];

    wr->id = slot->id;
    wr->status = slot->status;
    wr->data.count = slot->sge_count;
    memcpy(wr->data.sge, &vsrq->sges[(size_t)index * vsrq->sges_per_slot],
           slot->sge_count * sizeof(RdmaSge));
}

static void post_slot(VerbsSrq *vsrq, uint32_t index, const RdmaRecvWr *wr)
{
    RdmaSrq *srq = vsrq->srq;
    RDMA_UNINITIALIZED struct ibv_sge sges[RDMA_MAX_SGE];
    struct ibv_recv_wr *bad, host = {
        .wr_id =
            rdma_verbs_work_id(VERBS_WORK_SRQ, srq->handle, vsrq->epoch, index),
        .sg_list = sges,
        .num_sge = translate(srq->pd, NULL, wr, sges),
    };
    int error = ibv_post_srq_recv(vsrq->host, &host, &bad);

    vsrq->slots[index].serial = vsrq->next_serial++;
    if (error) {
        rdma_verbs_host_error(rdma_verbs_of(srq->pd->context->dev),
                              "post to an SRQ", error);
        rdma_srq_fail(srq);
    }
}

void rdma_verbs_srq_post(VerbsSrq *vsrq, const RdmaRecvWr *wr)
{
    uint32_t index = vsrq->first_free;
    uint32_t count = wr->status == RDMA_STATUS_OK ? wr->data.count : 0;

    vsrq->first_free = vsrq->slots[index].next_free;
    vsrq->slots[index] = (VerbsSrqSlot){
        .id = wr->id, .status = wr->status, .sge_count = count, .posted = true
    };
    memcpy(&vsrq->sges[(size_t)index * vsrq->sges_per_slot], wr->data.sge,
           count * sizeof(RdmaSge));
    vsrq->posted++;
    post_slot(vsrq, index, wr);
}

/* The ring holds no more than max_wr, so a slot is always free. */
void rdma_verbs_kick_srq(RdmaSrq *srq)
{
    VerbsSrq *vsrq = srq->backend;
    RDMA_UNINITIALIZED RdmaRecvWr wr;

    while (vsrq && rdma_srq_peek(srq, vsrq->posted, &wr)) {
        rdma_verbs_srq_post(vsrq, &wr);
    }
}

void rdma_verbs_srq_completed(VerbsSrq *vsrq, uint32_t index,
                              const struct ibv_wc *wc, RdmaStatus status)
{
    RdmaSrq *srq = vsrq->srq;
    RdmaQp *qp = rdma_qp_find(srq->pd->context->dev, wc->qp_num);
    VerbsSrqSlot *slot;

    if (index >= srq->max_wr || !vsrq->slots[index].posted) {
        return;
    }
    /* The QP reports no more completions, so the buffer returns to the SRQ. */
    if (!qp || qp->srq != srq || qp->attr.state == RDMA_QP_RESET ||
        (qp->attr.state == RDMA_QP_ERROR && !qp->stopping)) {
        RdmaRecvWr wr;

        rdma_verbs_srq_read_slot(vsrq, index, &wr);
        post_slot(vsrq, index, &wr);
        return;
    }
    slot = &vsrq->slots[index];
    slot->posted = false;
    slot->next_free = vsrq->first_free;
    vsrq->first_free = index;
    vsrq->posted--;
    if (take(qp)) {
        qp->recv.id = slot->id;
        qp->recv.status = slot->status;
        complete(qp, wc, status);
    }
}
