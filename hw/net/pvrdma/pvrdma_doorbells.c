/*
 * Doorbells: checking that the object belongs to the page's context, and
 * passing them to the core.
 *
 * The host calls it for each access to the doorbell BAR, with the device lock,
 * which may be shared for a write.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/core/engine/rdma_polling.h"
#include "hw/rdma/core/entry/rdma_cq_doorbell.h"
#include "hw/rdma/core/entry/rdma_send_doorbell.h"
#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/core/rdma_work.h"
#include "pvrdma_calls.h"

static bool has_only(uint32_t value, uint32_t known)
{
    uint32_t bits = value & ~PVRDMA_DOORBELL_HANDLE;

    return bits && !(bits & ~known);
}

/* These give NULL for another context's object, and for unknown flags. */
static RdmaQp *qp_of(RdmaDevice *dev, uint64_t context, uint32_t value)
{
    RdmaQp *qp = rdma_table_get(&dev->qps, value & PVRDMA_DOORBELL_HANDLE);

    return qp && qp->pd->context->handle == context &&
                   has_only(value,
                            PVRDMA_DOORBELL_QP_SEND | PVRDMA_DOORBELL_QP_RECV) ?
               qp :
               NULL;
}

static RdmaCq *cq_of(RdmaDevice *dev, uint64_t context, uint32_t value)
{
    RdmaCq *cq = rdma_table_get(&dev->cqs, value & PVRDMA_DOORBELL_HANDLE);

    return cq && cq->context->handle == context &&
                   has_only(value, PVRDMA_DOORBELL_CQ_POLL |
                                       PVRDMA_DOORBELL_CQ_ARM |
                                       PVRDMA_DOORBELL_CQ_ARM_SOLICITED |
                                       (cq->context->extended ?
                                            PVRDMA_DOORBELL_CQ_SENDS_WAIT :
                                            0)) ?
               cq :
               NULL;
}

static RdmaSrq *srq_of(RdmaDevice *dev, uint64_t context, uint32_t value)
{
    RdmaSrq *srq = rdma_table_get(&dev->srqs, value & PVRDMA_DOORBELL_HANDLE);

    return srq && srq->pd->context->handle == context &&
                   has_only(value, PVRDMA_DOORBELL_SRQ_RECV) ?
               srq :
               NULL;
}

static RdmaDoorbellResult ring_qp(RdmaQp *qp, uint32_t value, bool trapped)
{
    RdmaDoorbellResult result = RDMA_DOORBELL_NEEDED;

    if (value & PVRDMA_DOORBELL_QP_RECV) {
        result = rdma_qp_recv_posted(qp);
    }
    if (value & PVRDMA_DOORBELL_QP_SEND) {
        (trapped ? rdma_qp_ring_send : rdma_qp_send_posted)(qp);
        result = RDMA_DOORBELL_NEEDED;
    }
    return result;
}

static RdmaDoorbellResult ring_cq(RdmaCq *cq, uint32_t value)
{
    RdmaDoorbellResult result = RDMA_DOORBELL_NEEDED;

    if (value & PVRDMA_DOORBELL_CQ_POLL) {
        result = rdma_cq_polled_empty(cq);
    }
    if (value & (PVRDMA_DOORBELL_CQ_ARM | PVRDMA_DOORBELL_CQ_ARM_SOLICITED)) {
        rdma_cq_arm(cq, value & PVRDMA_DOORBELL_CQ_ARM ? RDMA_ARM_ANY :
                                                         RDMA_ARM_SOLICITED);
    }
    return (value & ~PVRDMA_DOORBELL_HANDLE) == PVRDMA_DOORBELL_CQ_POLL ||
                   result == RDMA_DOORBELL_POLL_SLEEP ?
               result :
               RDMA_DOORBELL_NEEDED;
}

RDMA_FLATTEN RdmaDoorbellResult pvrdma_doorbell_write(Pvrdma *pv,
                                                      uint64_t offset,
                                                      uint32_t value,
                                                      unsigned size)
{
    uint64_t context = offset >> RDMA_PAGE_SHIFT;
    uint64_t word = offset & RDMA_PAGE_MASK;
    RdmaDevice *dev = &pv->rdma;
    RdmaSrq *srq;
    RdmaQp *qp;
    RdmaCq *cq;

    if (size == sizeof(value) && dev->active) {
        if (word == PVRDMA_DOORBELL_QP && (qp = qp_of(dev, context, value))) {
            return ring_qp(qp, value, true);
        }
        if (word == PVRDMA_DOORBELL_CQ && (cq = cq_of(dev, context, value))) {
            return ring_cq(cq, value);
        }
        if (word == PVRDMA_DOORBELL_SRQ &&
            (srq = srq_of(dev, context, value))) {
            return rdma_srq_posted(srq);
        }
        if (word == PVRDMA_DOORBELL_CALL &&
            pvrdma_calls_ring(pv, context, value)) {
            return RDMA_DOORBELL_NEEDED;
        }
    }
    rdma_stats_guest_error(dev, RDMA_STAT_bad_doorbells,
                           "bad %u-byte doorbell 0x%08x at 0x%" PRIx64, size,
                           value, offset);
    return RDMA_DOORBELL_NEEDED;
}

/*
 * The object may have gone since the write, so a bad handle is no guest error.
 */
bool pvrdma_doorbell_replay(Pvrdma *pv, uint64_t offset, uint32_t value)
{
    uint64_t context = offset >> RDMA_PAGE_SHIFT;
    uint64_t word = offset & RDMA_PAGE_MASK;
    RdmaDevice *dev = &pv->rdma;
    bool awaited;
    RdmaQp *qp;
    RdmaCq *cq;

    if (!dev->active || dev->paused) {
        return false;
    }
    if (word == PVRDMA_DOORBELL_QP && (qp = qp_of(dev, context, value))) {
        return ring_qp(qp, value, false) == RDMA_DOORBELL_NEEDED;
    }
    if (word != PVRDMA_DOORBELL_CQ || !(cq = cq_of(dev, context, value))) {
        return false;
    }
    rdma_lock(&cq->lock);
    awaited = rdma_cq_presume_poll(cq);
    rdma_unlock(&cq->lock);
    ring_cq(cq, value & ~PVRDMA_DOORBELL_CQ_POLL);
    return awaited;
}

static bool has_lone_signalled_send(RdmaQp *qp)
{
    const RdmaSendWr *wr;
    bool lone;

    rdma_lock(&qp->lock);
    wr = qp->oldest_send;
    lone = wr && !wr->next && (wr->signalled || qp->signal_all) &&
           wr->data.length <= RDMA_PAGE_BYTES;
    rdma_unlock(&qp->lock);
    return lone;
}

static bool is_empty_and_unarmed(RdmaCq *cq)
{
    bool empty;

    rdma_lock(&cq->lock);
    empty =
        !cq->failed && !cq->arm && cq->context->dev->guest_ops->cq_is_empty(cq);
    rdma_unlock(&cq->lock);
    return empty;
}

/* The guest's kernel waits for interrupts, so it does not ring again. */
bool pvrdma_doorbell_is_unanswered(Pvrdma *pv, uint64_t offset, uint32_t value)
{
    uint64_t context = offset >> RDMA_PAGE_SHIFT;
    uint64_t word = offset & RDMA_PAGE_MASK;
    RdmaDevice *dev = &pv->rdma;
    RdmaQp *qp;
    RdmaCq *cq;

    if (!dev->active || dev->paused || context == RDMA_KERNEL_CONTEXT) {
        return false;
    }
    if (word == PVRDMA_DOORBELL_QP && (qp = qp_of(dev, context, value))) {
        if (!has_lone_signalled_send(qp)) {
            return false;
        }
        rdma_polling_vcpu_turn(dev, true);
        return has_lone_signalled_send(qp);
    }
    return word == PVRDMA_DOORBELL_CQ && (cq = cq_of(dev, context, value)) &&
           is_empty_and_unarmed(cq);
}

uint32_t pvrdma_doorbell_read(Pvrdma *pv, uint64_t offset)
{
    rdma_stats_guest_error(&pv->rdma, RDMA_STAT_bad_doorbells,
                           "read of the doorbell at 0x%" PRIx64, offset);
    return 0;
}
