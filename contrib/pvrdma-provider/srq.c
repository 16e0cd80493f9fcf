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

/*
 * Under the queue's lock, so the old ring keeps its entries, although the
 * device goes on taking them until the call.
 */
static int move_to(Srq *srq, Ring *ring, const struct verbs_mr *region,
                   uint32_t max_wr)
{
    Ring *old = &srq->queue.ring;
    uint32_t first = __atomic_load_n(&old->state->cons_head, __ATOMIC_ACQUIRE);
    PvrdmaCall call = { .opcode = PVRDMA_CALL_RESIZE_SRQ,
                        .object = srq->handle,
                        .resize = { region->ibv_mr.lkey, ring->depth, first } };
    int error;

    ring->index = ring_wrap(old, old->index - first);
    if (ring->index > max_wr) {
        return EINVAL;
    }
    for (uint32_t i = 0; i < ring->index; i++) {
        memcpy(ring_slot(ring, i), ring_slot(old, first + i), old->stride);
    }
    ring_publish(ring);
    error = call_device(srq->verbs.context, &call);
    if (!error) {
        *old = *ring;
    }
    return error;
}

static int resize_srq(Srq *srq, struct ibv_srq_attr *attr, int mask)
{
    const Context *context = context_of(srq->verbs.context);
    ResizedRing resized = { 0 };
    Ring ring;
    int error;

    if (!(context->offer.features & PVRDMA_OFFERS_SRQ_RESIZE) ||
        !attr->max_wr || attr->max_wr > (uint32_t)context->limits.max_srq_wr ||
        (mask & IBV_SRQ_LIMIT && attr->srq_limit > attr->max_wr)) {
        return EINVAL;
    }
    pthread_spin_lock(&srq->queue.lock);
    ring = ring_shape(attr->max_wr, srq->queue.ring.stride);
    error = buffer_allocate_resized(context->own_pd, &resized, &ring) ?:
                move_to(srq, &ring, &resized.region, attr->max_wr);
    buffer_free_resized(error ? &resized : &srq->resized);
    if (!error) {
        srq->resized = resized;
        attr->max_wr = ring.depth;
    }
    pthread_spin_unlock(&srq->queue.lock);
    return error;
}

static int modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
    struct ibv_modify_srq command;

    if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) {
        return errno = EINVAL;
    }
    if (mask & IBV_SRQ_MAX_WR) {
        int error = resize_srq((Srq *)srq, attr, mask);

        if (error || mask == IBV_SRQ_MAX_WR) {
            return error ? errno = error : 0;
        }
    }
    return ibv_cmd_modify_srq(srq, attr, mask & IBV_SRQ_LIMIT, &command,
                              sizeof(command));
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
        buffer_free_resized(&((Srq *)srq)->resized);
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
