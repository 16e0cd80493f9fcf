/*
 * Creating and changing shared receive queues.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "provider.h"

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
    error = buffer_allocate_ring(&srq->buffer, &srq->queue.ring) ?:
                create_in_kernel(srq, pd, init);
    if (error) {
        buffer_free(&srq->buffer);
        free(srq);
        return fail(error);
    }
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

void srq_add_verbs(struct verbs_context_ops *ops)
{
    ops->create_srq = create_srq;
    ops->modify_srq = modify_srq;
    ops->query_srq = query_srq;
    ops->destroy_srq = destroy_srq;
}
