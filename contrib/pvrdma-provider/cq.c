/*
 * Creating, resizing and moderating completion queues.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "provider.h"

#define KNOWN_FIELDS \
    (IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP)

static int shape_ring(struct ibv_context *context, int entries, Ring *ring)
{
    if (entries < 1 || entries > context_of(context)->limits.max_cqe) {
        return EINVAL;
    }
    *ring = ring_shape(entries, sizeof(PvrdmaCqe));
    return 0;
}

static int create_in_kernel(Cq *cq, struct ibv_context *context,
                            struct ibv_comp_channel *channel, int vector)
{
    WITH_DRIVER(ibv_create_cq, KernelBuffer)
    command = { .driver = { (uintptr_t)cq->first_buffer.start,
                            cq->first_buffer.bytes } };
    WITH_DRIVER(ib_uverbs_create_cq_resp, KernelHandle) response = { 0 };
    BLOCK_SIGNALS();
    int error = ibv_cmd_create_cq(context, cq->ring.depth, channel, vector,
                                  &cq->verbs.cq, &command.core, sizeof(command),
                                  &response.core, sizeof(response));

    cq->handle = response.driver.handle;
    return error;
}

static struct ibv_cq *create_cq(struct ibv_context *context, int entries,
                                struct ibv_comp_channel *channel, int vector)
{
    Cq *cq = calloc(1, sizeof(*cq));
    int error;

    if (!cq) {
        return NULL;
    }
    error = shape_ring(context, entries, &cq->ring)                ?:
                buffer_allocate_ring(&cq->first_buffer, &cq->ring) ?:
                create_in_kernel(cq, context, channel, vector);
    if (error) {
        buffer_free(&cq->first_buffer);
        free(cq);
        return fail(error);
    }
    pthread_spin_init(&cq->lock, PTHREAD_PROCESS_PRIVATE);
    return &cq->verbs.cq;
}

static int destroy_cq(struct ibv_cq *verbs)
{
    Cq *cq = (Cq *)verbs;
    int error = ibv_cmd_destroy_cq(verbs);

    if (!error) {
        buffer_free_resized(&cq->resized);
        buffer_free(&cq->first_buffer);
        free(cq);
    }
    return error;
}

static int configure(Cq *cq, uint16_t count, uint16_t period_us)
{
    return call_device(
        cq->verbs.cq.context,
        &(PvrdmaCall){ .opcode = PVRDMA_CALL_MODIFY_CQ,
                       .object = cq->handle,
                       .modify = { count, period_us, cq->timestamps } });
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context,
                                      struct ibv_cq_init_attr_ex *attr)
{
    uint32_t flags =
        attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
    int error;
    Cq *cq;

    if (attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS ||
        attr->wc_flags & ~KNOWN_FIELDS ||
        flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) {
        return fail(EOPNOTSUPP);
    }
    cq = (Cq *)create_cq(context, attr->cqe, attr->channel, attr->comp_vector);
    if (!cq) {
        return NULL;
    }
    cq->timestamps = attr->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
    error = cq->timestamps ? configure(cq, 0, 0) : 0;
    if (error) {
        destroy_cq(&cq->verbs.cq);
        return fail(error);
    }
    poll_init_readers(&cq->verbs.cq_ex);
    return &cq->verbs.cq_ex;
}

static int modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
    if (attr->attr_mask != IBV_CQ_ATTR_MODERATE) {
        return EINVAL;
    }
    return configure((Cq *)cq, attr->moderate.cq_count,
                     attr->moderate.cq_period);
}

/*
 * Under the CQ's lock, so the entries that the device counts are still in the
 * old ring.
 */
static int move_to(Cq *cq, const Ring *ring, const struct verbs_mr *region)
{
    PvrdmaCall call = { .opcode = PVRDMA_CALL_RESIZE_CQ,
                        .object = cq->handle,
                        .resize = { region->ibv_mr.lkey, ring->depth } };
    int error = call_device(cq->verbs.cq.context, &call);

    if (!error) {
        for (uint32_t i = 0; i < call.result.entries; i++) {
            memcpy(ring_slot(ring, i), ring_slot(&cq->ring, cq->ring.index + i),
                   sizeof(PvrdmaCqe));
        }
        cq->ring = *ring;
        cq->verbs.cq.cqe = ring->depth;
    }
    return error;
}

static int resize_cq(struct ibv_cq *verbs, int entries)
{
    Cq *cq = (Cq *)verbs;
    ResizedRing resized = { 0 };
    Ring ring;
    int error = shape_ring(verbs->context, entries, &ring) ?:
                    buffer_allocate_resized(context_of(verbs->context)->own_pd,
                                            &resized, &ring);

    pthread_spin_lock(&cq->lock);
    error = error ?:
                ring_waiting(&cq->ring) > (uint32_t)entries ?
                EINVAL :
                move_to(cq, &ring, &resized.region);
    buffer_free_resized(error ? &resized : &cq->resized);
    if (!error) {
        cq->resized = resized;
    }
    pthread_spin_unlock(&cq->lock);
    return error ? errno = error : 0;
}

void cq_add_verbs(struct verbs_context_ops *ops)
{
    ops->create_cq = create_cq;
    ops->create_cq_ex = create_cq_ex;
    ops->modify_cq = modify_cq;
    ops->resize_cq = resize_cq;
    ops->destroy_cq = destroy_cq;
}
