/*
 * Posting receives, and shared receive queues.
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

/* Pairs with the fence in the device's enable_recv_notify. */
static bool is_flushing(const WorkQueue *queue)
{
#ifdef __x86_64__
    /* GCC would use a locked instruction, which TCG with one vCPU takes for no
     * fence. */
    __builtin_ia32_mfence();
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
    return __atomic_load_n(queue->flushing, __ATOMIC_RELAXED);
}

static bool needs_doorbell(struct ibv_context *context, const WorkQueue *queue)
{
    return !(context_of(context)->offer.features &
             PVRDMA_OFFERS_QUIET_RECEIVES) ||
           (queue->flushing && is_flushing(queue));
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
    if (ring_publish(&queue->ring) && needs_doorbell(context, queue)) {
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

static int create_in_kernel(Srq *srq, struct ibv_pd *pd,
                            struct ibv_srq_init_attr *init)
{
    WITH_DRIVER(ibv_create_srq, KernelBuffer)
    command = { .driver = { (uintptr_t)srq->buffer.start, srq->buffer.bytes } };
    WITH_DRIVER(ib_uverbs_create_srq_resp, KernelHandle) response = { 0 };
    int error;
    BLOCK_SIGNALS();

    init->attr.max_wr = srq->queue.ring.depth;
    init->attr.max_sge = srq->queue.max_sge;
    error =
        ibv_cmd_create_srq(pd, &srq->verbs, init, &command.core,
                           sizeof(command), &response.core, sizeof(response));
    srq->handle = response.driver.handle;
    return error;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd,
                                  struct ibv_srq_init_attr *init)
{
    const struct ibv_device_attr *limits = &context_of(pd->context)->limits;
    int error;
    Srq *srq;

    if (init->attr.max_wr > (uint32_t)limits->max_srq_wr ||
        init->attr.max_sge > (uint32_t)limits->max_srq_sge) {
        return fail(EINVAL);
    }
    srq = calloc(1, sizeof(*srq));
    if (!srq) {
        return NULL;
    }
    recv_init_queue(&srq->queue, init->attr.max_wr, init->attr.max_sge);
    error =
        buffer_allocate(&srq->buffer, PAGE_BYTES + ring_bytes(&srq->queue.ring)) ?:
            create_in_kernel(srq, pd, init);
    if (error) {
        buffer_free(&srq->buffer);
        free(srq);
        return fail(error);
    }
    srq->queue.ring.state = (PvrdmaRingState *)srq->buffer.start + 1;
    srq->queue.ring.slots = (uint8_t *)srq->buffer.start + PAGE_BYTES;
    return &srq->verbs;
}

static int modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
    struct ibv_modify_srq command;

    return ibv_cmd_modify_srq(srq, attr, mask, &command, sizeof(command));
}

static int query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
    struct ibv_query_srq command;
    BLOCK_SIGNALS();

    return ibv_cmd_query_srq(srq, attr, &command, sizeof(command));
}

static int destroy_srq(struct ibv_srq *srq)
{
    int error = ibv_cmd_destroy_srq(srq);

    if (!error) {
        buffer_free(&((Srq *)srq)->buffer);
        free(srq);
    }
    return error;
}

void recv_add_verbs(struct verbs_context_ops *ops)
{
    ops->post_recv = post_recv;
    ops->post_srq_recv = post_srq_recv;
    ops->create_srq = create_srq;
    ops->modify_srq = modify_srq;
    ops->query_srq = query_srq;
    ops->destroy_srq = destroy_srq;
}
