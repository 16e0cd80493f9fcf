/*
 * The extended provider's objects without a kernel. This file also stands in
 * for its doorbell.c, as there is no exit to make.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <glib.h>

#include "contrib/pvrdma-provider/provider.h"
#include "provider_glue.h"

typedef struct BenchContext {
    Context context;
    ProviderDoorbell *doorbell;
    void *opaque;
} BenchContext;

void ring_doorbell(struct ibv_context *context, unsigned offset, uint32_t value)
{
    const BenchContext *bench = (BenchContext *)context_of(context);

    bench->doorbell(bench->opaque, offset, value);
}

struct ibv_context *provider_open(ProviderDoorbell *doorbell, void *opaque)
{
    BenchContext *bench = g_new0(BenchContext, 1);
    struct ibv_context *context = &bench->context.verbs.context;
    struct verbs_context_ops ops;

    poll_add_verbs(&ops);
    recv_add_verbs(&ops);
    send_add_verbs(&ops);
    context->ops.poll_cq = ops.poll_cq;
    context->ops.post_recv = ops.post_recv;
    context->ops.post_send = ops.post_send;
    bench->context.offer.features = PVRDMA_OFFERS_QUIET_RECEIVES;
    bench->doorbell = doorbell;
    bench->opaque = opaque;
    return context;
}

static void adopt(ProviderRing from, Ring *ring, pthread_spinlock_t *lock)
{
    *ring = (Ring){ from.state, from.slots, from.depth, from.stride, 0 };
    pthread_spin_init(lock, PTHREAD_PROCESS_PRIVATE);
}

struct ibv_cq *provider_adopt_cq(struct ibv_context *context, uint32_t handle,
                                 ProviderRing ring)
{
    Cq *cq = g_new0(Cq, 1);

    cq->verbs.cq.context = context;
    cq->handle = handle;
    adopt(ring, &cq->ring, &cq->lock);
    return &cq->verbs.cq;
}

struct ibv_qp *provider_adopt_qp(struct ibv_cq *send_cq, struct ibv_cq *recv_cq,
                                 uint32_t handle, ProviderRing send,
                                 ProviderRing recv)
{
    Qp *qp = g_new0(Qp, 1);

    qp->verbs.qp = (struct ibv_qp){ .context = send_cq->context,
                                    .send_cq = send_cq,
                                    .recv_cq = recv_cq,
                                    .state = IBV_QPS_RTS,
                                    .qp_type = IBV_QPT_RC };
    qp->handle = handle;
    qp->opcodes = 1U << IBV_WR_SEND;
    qp->send.max_sge = qp->recv.max_sge = 1;
    adopt(send, &qp->send.ring, &qp->send.lock);
    adopt(recv, &qp->recv.ring, &qp->recv.lock);
    return &qp->verbs.qp;
}
