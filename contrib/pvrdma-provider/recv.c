/*
 * Posting receives.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "provider.h"

static int write_recv(WorkQueue *queue, const struct ibv_recv_wr *wr)
{
    PvrdmaRecvWqe *wqe;

    if ((uint32_t)wr->num_sge > queue->max_sge) {
        return EINVAL;
    }
    wqe = ring_claim(&queue->ring);
    if (!wqe) {
        return ENOMEM;
    }
    *wqe = (PvrdmaRecvWqe){ .wr_id = wr->wr_id, .num_sge = wr->num_sge };
    write_sges(wqe + 1, wr->sg_list, wr->num_sge);
    return 0;
}

/* An SRQ never flushes. */
static bool needs_doorbell(struct ibv_context *context, const WorkQueue *queue,
                           unsigned doorbell)
{
    return !(context_of(context)->offer.features &
             PVRDMA_OFFERS_QUIET_RECEIVES) ||
           (doorbell == PVRDMA_DOORBELL_QP &&
            ring_fence_and_load(&queue->ring, PVRDMA_QP_FLUSHING_OFFSET));
}

static int post(struct ibv_context *context, WorkQueue *queue,
                unsigned doorbell, uint32_t value, struct ibv_recv_wr *wr,
                struct ibv_recv_wr **bad)
{
    int error = 0;

    pthread_spin_lock(&queue->lock);
    for (; wr && !error; wr = wr->next) {
        error = write_recv(queue, wr);
        if (error) {
            *bad = wr;
        }
    }
    if (ring_publish(&queue->ring) &&
        needs_doorbell(context, queue, doorbell)) {
        ring_doorbell(context, doorbell, value);
    }
    pthread_spin_unlock(&queue->lock);
    return error;
}

static int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr,
                     struct ibv_recv_wr **bad)
{
    Qp *qp = (Qp *)verbs;

    if (verbs->srq || verbs->state == IBV_QPS_RESET) {
        *bad = wr;
        return EINVAL;
    }
    return post(verbs->context, &qp->recv, PVRDMA_DOORBELL_QP,
                qp->handle | PVRDMA_DOORBELL_QP_RECV, wr, bad);
}

static int post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr,
                         struct ibv_recv_wr **bad)
{
    Srq *srq = (Srq *)verbs;

    return post(verbs->context, &srq->queue, PVRDMA_DOORBELL_SRQ,
                srq->handle | PVRDMA_DOORBELL_SRQ_RECV, wr, bad);
}

void recv_init_queue(WorkQueue *queue, uint32_t max_wr, uint32_t max_sge)
{
    queue->max_sge = max_sge ?: 1;
    queue->ring = ring_shape(max_wr, sizeof(PvrdmaRecvWqe) +
                                         queue->max_sge * sizeof(PvrdmaSge));
    pthread_spin_init(&queue->lock, PTHREAD_PROCESS_PRIVATE);
}

void recv_add_verbs(struct verbs_context_ops *ops)
{
    ops->post_recv = post_recv;
    ops->post_srq_recv = post_srq_recv;
}
