/*
 * What a request's buffer held when it was posted: a copy for one with the
 * inline flag, and with check-buffers=on a checksum for the others.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_posted.h"

#include <inttypes.h>

#include "rdma_budget.h"
#include "rdma_device.h"
#include "rdma_mr.h"
#include "rdma_pd.h"
#include "rdma_qp.h"

/* Of a longer buffer, only the start is checked. */
#define CHECKED_BYTES (1U << 20)

bool rdma_posted_charge(RdmaDevice *dev, uint64_t bytes)
{
    if (__atomic_add_fetch(&dev->inline_bytes, bytes, __ATOMIC_RELAXED) <=
        RDMA_INLINE_POOL_BYTES) {
        return true;
    }
    rdma_posted_refund(dev, bytes);
    return false;
}

void rdma_posted_refund(RdmaDevice *dev, uint64_t bytes)
{
    __atomic_sub_fetch(&dev->inline_bytes, bytes, __ATOMIC_RELAXED);
}

uint8_t *rdma_posted_new_payload(RdmaDevice *dev, uint32_t length)
{
    uint8_t *payload;

    if (!rdma_posted_charge(dev, length)) {
        return NULL;
    }
    payload = rdma_budget_allocate(dev, length);
    if (!payload) {
        rdma_posted_refund(dev, length);
    }
    return payload;
}

static void free_payload(RdmaDevice *dev, uint8_t **payload, uint64_t length)
{
    if (*payload) {
        g_clear_pointer(payload, g_free);
        rdma_posted_refund(dev, length);
    }
}

RDMA_APART void rdma_posted_free_payload(RdmaDevice *dev, RdmaSendWr *wr)
{
    free_payload(dev, &wr->payload, wr->data.length);
}

static RdmaStatus refuse_inline(RdmaQp *qp, const RdmaSendWr *wr,
                                RdmaStatus status, const char *cause)
{
    return rdma_qp_blame(qp, status,
                         "it has IBV_SEND_INLINE and %" PRIu64 " bytes, but %s",
                         wr->data.length, cause);
}

static RdmaStatus copy_payload(RdmaQp *qp, const RdmaSendWr *wr,
                               RdmaPosted *posted)
{
    char cause[RDMA_TEXT_BYTES];

    if (wr->data.length > RDMA_MAX_INLINE_BYTES) {
        return refuse_inline(qp, wr, RDMA_STATUS_LOCAL_LENGTH,
                             "the limit for that is 4096");
    }
    posted->payload = rdma_posted_new_payload(qp->dev, posted->length);
    if (!posted->payload) {
        return refuse_inline(qp, wr, RDMA_STATUS_LOCAL_QP_OP,
                             "64 MiB of such requests wait already");
    }
    if (rdma_sg_read(qp->pd, &wr->data, 0, &(RdmaSink){ .at = posted->payload },
                     posted->length)) {
        return RDMA_STATUS_OK;
    }
    free_payload(qp->dev, &posted->payload, posted->length);
    qp->dev->diag_ops->explain_request(qp, wr, RDMA_STATUS_LOCAL_PROTECTION,
                                       cause);
    return rdma_qp_blame(qp, RDMA_STATUS_LOCAL_PROTECTION,
                         "%s IBV_SEND_INLINE needs a registered buffer, and %s",
                         qp->pd->context->extended ?
                             "above max_inline_data, even" :
                             "with this driver even",
                         cause);
}

static bool sum(RdmaQp *qp, const RdmaSendWr *wr, uint32_t *checksum)
{
    uint64_t length = MIN(wr->data.length, CHECKED_BYTES);
    RDMA_UNINITIALIZED uint8_t bytes[RDMA_PAGE_BYTES];

    if (!wr->data.count) {
        return false;
    }
    *checksum = 0;
    for (uint64_t done = 0, part; done < length; done += part) {
        part = MIN(length - done, sizeof(bytes));
        if (!rdma_sg_read(qp->pd, &wr->data, done, &(RdmaSink){ .at = bytes },
                          part)) {
            return false;
        }
        *checksum = *checksum * 31 + rdma_hash_bytes(bytes, part);
    }
    return true;
}

/* Returns false if there is nothing to keep. */
static bool examine(RdmaQp *qp, const RdmaSendWr *wr, RdmaPosted *posted)
{
    *posted = (RdmaPosted){ .length = wr->data.length };
    if (wr->status != RDMA_STATUS_OK || wr->opcode > RDMA_OP_WRITE ||
        !wr->data.length) {
        return false;
    }
    if (wr->inlined) {
        posted->status = copy_payload(qp, wr, posted);
        return true;
    }
    /* A kernel buffer's fast registration may still be ahead in the queue. */
    posted->summed = qp->dev->checks_buffers &&
                     !rdma_context_is_kernel(qp->pd->context) &&
                     sum(qp, wr, &posted->checksum);
    return posted->summed;
}

bool rdma_posted_keep(RdmaQp *qp, const RdmaSendWr *wr)
{
    RdmaPosted posted, *kept;

    qp->sends_seen++;
    if (!examine(qp, wr, &posted)) {
        return true;
    }
    kept = RDMA_NEW(qp->dev, RdmaPosted, 1);
    if (!kept) {
        free_payload(qp->dev, &posted.payload, posted.length);
        return false;
    }
    *kept = posted;
    kept->number = qp->sends_read + qp->sends_seen;
    g_queue_push_tail(&qp->posted, kept);
    return true;
}

RDMA_APART void rdma_posted_attach(RdmaQp *qp, RdmaSendWr *wr)
{
    RdmaPosted posted, *first = g_queue_peek_head(&qp->posted);
    bool seen = qp->sends_seen;

    qp->sends_seen -= seen;
    qp->sends_read++;
    if (first && first->number == qp->sends_read) {
        posted = *first;
        g_free(g_queue_pop_head(&qp->posted));
    } else if ((seen && !wr->inlined) || !examine(qp, wr, &posted)) {
        return;
    }
    /* The guest has rewritten the WQE since its doorbell. */
    if (wr->status != RDMA_STATUS_OK || wr->opcode > RDMA_OP_WRITE ||
        posted.length != wr->data.length) {
        free_payload(qp->dev, &posted.payload, posted.length);
    }
    wr->status = wr->status ?: posted.status;
    wr->summed = posted.summed;
    wr->checksum = posted.checksum;
    wr->payload = posted.payload;
    if (wr->payload) {
        wr->embedded = wr->data.count = 0;
    }
}

RDMA_COLD void rdma_posted_verify(RdmaQp *qp, const RdmaSendWr *wr)
{
    uint32_t checksum;

    if (sum(qp, wr, &checksum) && checksum != wr->checksum) {
        qp->dev->diag_ops->note(qp->dev, RDMA_FAILURE_MISUSE, qp->number,
                                "a send buffer changed before its completion",
                                "%s wr_id %" PRIu64 ", of %" PRIu64
                                " bytes at 0x%" PRIx64,
                                rdma_opcode_text(wr->opcode), wr->id,
                                wr->data.length, wr->data.sge[0].addr);
    }
}

void rdma_posted_forget(RdmaQp *qp)
{
    RdmaPosted *posted;

    while ((posted = g_queue_pop_head(&qp->posted))) {
        free_payload(qp->dev, &posted->payload, posted->length);
        g_free(posted);
    }
    qp->sends_seen = 0;
}
