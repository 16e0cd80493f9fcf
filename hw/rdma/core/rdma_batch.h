/*
 * A batch: a QP's completions and freed slots, which the guest gets together.
 * It costs one lock of the CQ, one store of each index and one event.
 *
 * A backend opens and closes a batch within one hold of the QP's lock.
 * rdma_work.c fills it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_BATCH_H
#define RDMA_BATCH_H

#include "rdma_qp.h"

#define RDMA_BATCH_COMPLETIONS 32

struct RdmaBatch {
    uint32_t send_slots;
    uint32_t recv_slots;
    RdmaCq *cq;
    uint32_t count;
    RdmaCompletion completions[RDMA_BATCH_COMPLETIONS];
};

void rdma_batch_open(RdmaQp *qp, RdmaBatch *batch);
/* Gives the guest the completions so far. The batch stays open. */
void rdma_batch_flush(RdmaQp *qp);
/*
 * Gives the guest what the batch holds. Later work goes to the guest at once.
 */
void rdma_batch_close(RdmaQp *qp);

/* Frees a queue's oldest fetched slot: at once, if no batch is open. */
void rdma_batch_free_slot(RdmaQp *qp, bool send);
/* Only with an open batch. The caller fills the completion in. */
RdmaCompletion *rdma_batch_add(RdmaQp *qp, RdmaCq *cq);

#endif
