/*
 * Shared receive queues.
 *
 * Commands, doorbells and backends call it, with the device lock, which may be
 * shared to post and fetch.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_srq.h"

#include "rdma_budget.h"
#include "rdma_device.h"
#include "rdma_pd.h"

int rdma_srq_create(RdmaPd *pd, uint32_t max_wr, uint32_t max_sge, void *queue,
                    RdmaSrq **created)
{
    RdmaDevice *dev = pd->context->dev;
    RdmaSrq *srq;
    int error;

    if (max_wr > dev->limits.max_wr || max_sge > dev->limits.max_sge) {
        return EINVAL;
    }
    if (!rdma_table_make_room(&dev->srqs) ||
        !rdma_budget_allows(dev, rdma_budget_for_srq(max_wr, max_sge))) {
        return ENOMEM;
    }
    srq = RDMA_NEW(dev, RdmaSrq, 1);
    if (!srq) {
        return ENOMEM;
    }
    srq->pd = pd;
    srq->queue = queue;
    srq->max_wr = max_wr;
    srq->max_sge = max_sge;
    srq->handle = rdma_table_add(&dev->srqs, srq);
    error = RDMA_BACKEND_TRY(dev, create_srq, dev->backend, srq);
    if (error) {
        rdma_table_remove(&dev->srqs, srq->handle);
        g_free(srq);
        return error;
    }
    dev->reserved += rdma_budget_for_srq(max_wr, max_sge);
    pd->users++;
    *created = srq;
    return 0;
}

void rdma_srq_destroy(RdmaSrq *srq)
{
    RdmaDevice *dev = srq->pd->context->dev;
    RdmaQp *qp;

    if (srq->users) {
        RDMA_TABLE_FOREACH(qp, &dev->qps) {
            if (qp->srq == srq) {
                rdma_qp_destroy(qp);
            }
        }
    }
    rdma_table_remove(&dev->srqs, srq->handle);
    RDMA_BACKEND_CALL(dev, destroy_srq, srq);
    dev->guest_ops->free_srq_ring(srq);
    rdma_budget_release(dev, rdma_budget_for_srq(srq->max_wr, srq->max_sge));
    srq->pd->users--;
    g_free(srq);
}

int rdma_srq_set_limit(RdmaSrq *srq, uint32_t limit)
{
    if (limit > srq->max_wr) {
        return EINVAL;
    }
    srq->limit = limit;
    return 0;
}

RdmaDoorbellResult rdma_srq_posted(RdmaSrq *srq)
{
    const RdmaBackendOps *ops = srq->pd->context->dev->backend->ops;

    if (!ops->kick_srq) {
        return RDMA_DOORBELL_RECEIVES;
    }
    ops->kick_srq(srq);
    return RDMA_DOORBELL_NEEDED;
}

RDMA_COLD void rdma_srq_fail(RdmaSrq *srq)
{
    RdmaDevice *dev = srq->pd->context->dev;
    RdmaQp *qp;

    if (srq->failed) {
        return;
    }
    srq->failed = true;
    dev->guest_ops->raise_event(dev, RDMA_EVENT_SRQ_ERROR, srq->handle);
    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        if (qp->srq == srq) {
            rdma_qp_fail_later(qp);
        }
    }
}

bool rdma_srq_peek(RdmaSrq *srq, uint32_t skip, RdmaRecvWr *wr)
{
    const RdmaGuestOps *guest = srq->pd->context->dev->guest_ops;
    RdmaQueueResult result =
        srq->failed ? RDMA_QUEUE_WAIT : guest->peek_recv(srq->queue, skip, wr);

    if (result == RDMA_QUEUE_BROKEN) {
        rdma_srq_fail(srq);
    }
    return result == RDMA_QUEUE_OK;
}

RDMA_APART RdmaQueueResult rdma_srq_fetch(RdmaSrq *srq, RdmaRecvWr *wr)
{
    RdmaDevice *dev = srq->pd->context->dev;
    RdmaQueueResult result;
    uint32_t left = 0;

    rdma_lock(&srq->lock);
    result = srq->failed ? RDMA_QUEUE_BROKEN :
                           dev->guest_ops->fetch_recv(srq->queue, wr, &left);
    if (result == RDMA_QUEUE_BROKEN) {
        rdma_srq_fail(srq);
    } else if (result == RDMA_QUEUE_OK && left < srq->limit) {
        srq->limit = 0;
        dev->guest_ops->raise_event(dev, RDMA_EVENT_SRQ_LIMIT, srq->handle);
    }
    rdma_unlock(&srq->lock);
    return result;
}
