/*
 * A batch: a QP's completions and freed slots, which the guest gets together.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_batch.h"

#include "rdma_cq.h"
#include "rdma_device.h"

static void release(RdmaQp *qp, void *queue, uint32_t slots)
{
    if (slots && qp->dev->guest_ops->release(queue, slots) != RDMA_QUEUE_OK) {
        rdma_qp_fail_later(qp);
    }
}

/* The slots first: a guest that sees a completion posts again at once. */
static RDMA_APART RDMA_FLATTEN void publish(RdmaQp *qp, RdmaBatch *batch)
{
    release(qp, qp->send_queue, batch->send_slots);
    release(qp, qp->recv_queue, batch->recv_slots);
    if (batch->count &&
        !rdma_cq_push(batch->cq, qp, batch->completions, batch->count)) {
        rdma_qp_fail_later(qp);
    }
    batch->send_slots = batch->recv_slots = batch->count = 0;
}

void rdma_batch_open(RdmaQp *qp, RdmaBatch *batch)
{
    batch->send_slots = batch->recv_slots = batch->count = 0;
    batch->cq = NULL;
    qp->batch = batch;
}

void rdma_batch_flush(RdmaQp *qp)
{
    if (qp->batch && qp->batch->count) {
        publish(qp, qp->batch);
    }
}

void rdma_batch_close(RdmaQp *qp)
{
    if (qp->batch) {
        publish(qp, g_steal_pointer(&qp->batch));
    }
}

void rdma_batch_free_slot(RdmaQp *qp, bool send)
{
    if (!qp->batch) {
        release(qp, send ? qp->send_queue : qp->recv_queue, 1);
    } else if (send) {
        qp->batch->send_slots++;
    } else {
        qp->batch->recv_slots++;
    }
}

RdmaCompletion *rdma_batch_add(RdmaQp *qp, RdmaCq *cq)
{
    RdmaBatch *batch = qp->batch;

    if (batch->count &&
        (batch->cq != cq || batch->count == RDMA_BATCH_COMPLETIONS)) {
        publish(qp, batch);
    }
    batch->cq = cq;
    return &batch->completions[batch->count++];
}
