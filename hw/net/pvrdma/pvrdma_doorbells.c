/*
 * Doorbells: checking whose they are, and passing them to the core.
 *
 * The host calls it for each access to their BAR, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_work.h"
#include "pvrdma_internal.h"

static bool has_only(uint32_t bits, uint32_t known)
{
    return bits && !(bits & ~known);
}

static bool ring_qp(RdmaQp *qp, uint64_t context, uint32_t bits)
{
    if (!qp || qp->pd->context->handle != context ||
        !has_only(bits, PVRDMA_DOORBELL_QP_SEND | PVRDMA_DOORBELL_QP_RECV)) {
        return false;
    }
    if (bits & PVRDMA_DOORBELL_QP_RECV) {
        rdma_qp_recv_posted(qp);
    }
    if (bits & PVRDMA_DOORBELL_QP_SEND) {
        rdma_qp_send_posted(qp);
    }
    return true;
}

static bool ring_cq(RdmaCq *cq, uint64_t context, uint32_t bits, bool *idle)
{
    if (!cq || cq->context->handle != context ||
        !has_only(bits, PVRDMA_DOORBELL_CQ_POLL | PVRDMA_DOORBELL_CQ_ARM |
                            PVRDMA_DOORBELL_CQ_ARM_SOLICITED)) {
        return false;
    }
    if (bits & PVRDMA_DOORBELL_CQ_POLL) {
        *idle = rdma_cq_polled_empty(cq);
    }
    if (bits & PVRDMA_DOORBELL_CQ_ARM) {
        rdma_cq_arm(cq, RDMA_ARM_ANY);
    } else if (bits & PVRDMA_DOORBELL_CQ_ARM_SOLICITED) {
        rdma_cq_arm(cq, RDMA_ARM_SOLICITED);
    }
    return true;
}

static bool ring_srq(RdmaSrq *srq, uint64_t context, uint32_t bits)
{
    if (!srq || srq->pd->context->handle != context ||
        bits != PVRDMA_DOORBELL_SRQ_RECV) {
        return false;
    }
    rdma_srq_posted(srq);
    return true;
}

static bool ring(RdmaDevice *dev, uint64_t offset, uint32_t value, bool *idle)
{
    uint64_t context = offset >> RDMA_PAGE_SHIFT;
    uint32_t handle = value & PVRDMA_DOORBELL_HANDLE;
    uint32_t bits = value & ~PVRDMA_DOORBELL_HANDLE;

    switch (offset & RDMA_PAGE_MASK) {
    case PVRDMA_DOORBELL_QP:
        return ring_qp(rdma_table_get(&dev->qps, handle), context, bits);
    case PVRDMA_DOORBELL_CQ:
        return ring_cq(rdma_table_get(&dev->cqs, handle), context, bits, idle);
    case PVRDMA_DOORBELL_SRQ:
        return ring_srq(rdma_table_get(&dev->srqs, handle), context, bits);
    default:
        return false;
    }
}

bool pvrdma_doorbell_write(Pvrdma *pv, uint64_t offset, uint32_t value,
                           unsigned size)
{
    bool idle = false;

    if (size != sizeof(value) || !pv->rdma.active ||
        !ring(&pv->rdma, offset, value, &idle)) {
        rdma_stats_guest_error(&pv->rdma, RDMA_STAT_bad_doorbells,
                               "bad %u-byte doorbell 0x%08x at 0x%" PRIx64,
                               size, value, offset);
    }
    return idle;
}

uint32_t pvrdma_doorbell_read(Pvrdma *pv, uint64_t offset)
{
    rdma_stats_guest_error(&pv->rdma, RDMA_STAT_bad_doorbells,
                           "read of the doorbell at 0x%" PRIx64, offset);
    return 0;
}
