/*
 * Shared receive queues.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_srq.h"

#include "rdma_device.h"
#include "rdma_pd.h"
#include "rdma_qp.h"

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
    if (result == RDMA_QUEUE_OK) {
        result = dev->guest_ops->release(srq->queue, 1);
    }
    if (result == RDMA_QUEUE_BROKEN) {
        rdma_srq_fail(srq);
    } else if (result == RDMA_QUEUE_OK && left < srq->limit &&
               !rdma_srq_peek(srq, srq->limit - 1, &(RdmaRecvWr){ 0 })) {
        srq->limit = 0;
        dev->guest_ops->raise_event(dev, RDMA_EVENT_SRQ_LIMIT, srq->handle);
    }
    rdma_unlock(&srq->lock);
    return result;
}

RdmaPd *rdma_qp_recv_pd(const RdmaQp *qp)
{
    return qp->srq ? qp->srq->pd : qp->pd;
}
