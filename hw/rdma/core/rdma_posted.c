/*
 * What a request's buffer held when it was posted: a copy for one with the
 * inline flag, and with check-buffers=on a checksum for the others.
 *
 * rdma_work.c calls it, with the device lock and, if that is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_posted.h"

#include <inttypes.h>

#include "hw/rdma/diag/rdma_causes.h"
#include "hw/rdma/util/rdma_state_stream.h"
#include "rdma_budget.h"
#include "rdma_device.h"
#include "rdma_mr.h"
#include "rdma_pd.h"
#include "rdma_work.h"

/* Of a longer buffer, only the start is checked. */
#define CHECKED_BYTES (1U << 20)

/* Of a request that is still in the ring. */
typedef struct Posted {
    uint32_t number; /* as RdmaQp.sends_read will be for it */
    RdmaStatus status;
    bool summed;
    uint32_t checksum;
    uint32_t length;
    uint8_t *payload;
} Posted;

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

static uint8_t *new_payload(RdmaDevice *dev, uint32_t length)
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
    return rdma_failures_blame(
        qp, status, "it has IBV_SEND_INLINE and %" PRIu64 " bytes, but %s",
        wr->data.length, cause);
}

static RdmaStatus copy_payload(RdmaQp *qp, const RdmaSendWr *wr, Posted *posted)
{
    char cause[RDMA_TEXT_BYTES];

    if (wr->data.length > RDMA_MAX_INLINE_BYTES) {
        return refuse_inline(qp, wr, RDMA_STATUS_LOCAL_LENGTH,
                             "the limit for that is 4096");
    }
    posted->payload = new_payload(qp->dev, posted->length);
    if (!posted->payload) {
        return refuse_inline(qp, wr, RDMA_STATUS_LOCAL_QP_OP,
                             "64 MiB of such requests wait already");
    }
    if (rdma_sg_read(qp->pd, &wr->data, 0, &(RdmaSink){ .at = posted->payload },
                     posted->length)) {
        return RDMA_STATUS_OK;
    }
    free_payload(qp->dev, &posted->payload, posted->length);
    rdma_explain_request(qp, wr, RDMA_STATUS_LOCAL_PROTECTION, cause);
    return rdma_failures_blame(qp, RDMA_STATUS_LOCAL_PROTECTION,
                               "with this driver even IBV_SEND_INLINE needs a "
                               "registered buffer, and %s",
                               cause);
}

static bool sum(RdmaQp *qp, const RdmaSendWr *wr, uint32_t *checksum)
{
    uint64_t length = MIN(wr->data.length, CHECKED_BYTES);
    RDMA_UNINITIALIZED uint8_t bytes[RDMA_PAGE_BYTES];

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
static bool examine(RdmaQp *qp, const RdmaSendWr *wr, Posted *posted)
{
    *posted = (Posted){ .length = wr->data.length };
    if (wr->status != RDMA_STATUS_OK || wr->opcode > RDMA_OP_WRITE ||
        !wr->data.length) {
        return false;
    }
    if (wr->inlined) {
        posted->status = copy_payload(qp, wr, posted);
        return true;
    }
    /* The kernel's buffers may belong to a registration that comes first. */
    posted->summed = qp->dev->checks_buffers &&
                     !rdma_context_is_kernel(qp->pd->context) &&
                     sum(qp, wr, &posted->checksum);
    return posted->summed;
}

RDMA_APART void rdma_posted_look_ahead(RdmaQp *qp)
{
    RDMA_UNINITIALIZED RdmaSendWr wr;
    uint32_t left = 1;
    Posted posted, *kept;

    while (left && qp->sends_seen < qp->cap.max_send_wr &&
           rdma_work_peek_send(qp, qp->sends_seen, &wr, &left)) {
        qp->sends_seen++;
        if (!examine(qp, &wr, &posted)) {
            continue;
        }
        kept = RDMA_NEW(qp->dev, Posted, 1);
        if (!kept) {
            free_payload(qp->dev, &posted.payload, posted.length);
            rdma_qp_fail_later(qp);
            return;
        }
        *kept = posted;
        kept->number = qp->sends_read + qp->sends_seen;
        g_queue_push_tail(&qp->posted, kept);
    }
}

RDMA_APART void rdma_posted_attach(RdmaQp *qp, RdmaSendWr *wr)
{
    Posted posted, *first = g_queue_peek_head(&qp->posted);
    bool seen = qp->sends_seen;

    qp->sends_seen -= seen;
    qp->sends_read++;
    if (first && first->number == qp->sends_read) {
        posted = *first;
        g_free(g_queue_pop_head(&qp->posted));
    } else if ((seen && !wr->inlined) || !examine(qp, wr, &posted)) {
        return;
    }
    /* The guest has rewritten the request since. */
    if (wr->status != RDMA_STATUS_OK || wr->opcode > RDMA_OP_WRITE ||
        posted.length != wr->data.length) {
        free_payload(qp->dev, &posted.payload, posted.length);
    }
    wr->status = wr->status ?: posted.status;
    wr->summed = posted.summed;
    wr->checksum = posted.checksum;
    wr->payload = posted.payload;
    if (wr->payload) {
        wr->data.count = 0;
    }
}

RDMA_COLD void rdma_posted_verify(RdmaQp *qp, const RdmaSendWr *wr)
{
    uint32_t checksum;

    if (sum(qp, wr, &checksum) && checksum != wr->checksum) {
        rdma_failures_note(qp->dev, RDMA_FAILURE_MISUSE, qp->number,
                           "a send buffer changed before its completion",
                           "%s wr_id %" PRIu64 ", of %" PRIu64
                           " bytes at 0x%" PRIx64,
                           rdma_opcode_text(wr->opcode), wr->id,
                           wr->data.length, wr->data.sge[0].addr);
    }
}

void rdma_posted_forget(RdmaQp *qp)
{
    Posted *posted;

    while ((posted = g_queue_pop_head(&qp->posted))) {
        free_payload(qp->dev, &posted->payload, posted->length);
        g_free(posted);
    }
    qp->sends_seen = 0;
}

/* Returns its length, or 0 if there is none. */
static uint32_t serialize_bytes(RdmaDevice *dev, uint8_t **payload,
                                uint32_t length, RdmaStateStream *stream)
{
    length = rdma_state_number(stream, *payload ? length : 0,
                               RDMA_MAX_INLINE_BYTES, "inline length");
    if (length && rdma_state_is_loading(stream)) {
        *payload = new_payload(dev, length);
        rdma_state_check_allocation(stream, *payload);
    }
    if (*payload) {
        rdma_state_bytes(stream, *payload, length);
    }
    return length;
}

void rdma_posted_serialize_payload(RdmaDevice *dev, RdmaSendWr *wr,
                                   RdmaStateStream *stream)
{
    uint32_t length =
        serialize_bytes(dev, &wr->payload, wr->data.length, stream);

    if (wr->payload) {
        wr->data.length = length;
        wr->data.count = 0;
        rdma_state_check(stream, wr->opcode <= RDMA_OP_WRITE, "inline opcode");
    }
}

/* Checksums stay behind. */
void rdma_posted_serialize(RdmaQp *qp, RdmaStateStream *stream)
{
    uint32_t count = qp->posted.length, last = 0;
    GList *link = qp->posted.head;

    RDMA_STATE_FIELD(stream, qp->sends_seen, qp->cap.max_send_wr);
    RDMA_STATE_FIELD(stream, count, qp->sends_seen);
    while (count-- && !stream->error) {
        Posted *posted = link ? link->data : RDMA_NEW(qp->dev, Posted, 1);
        uint32_t place, length;

        if (!rdma_state_check_allocation(stream, posted)) {
            return;
        }
        if (link) {
            link = link->next;
        } else {
            g_queue_push_tail(&qp->posted, posted);
        }
        place = posted->number - qp->sends_read;
        RDMA_STATE_FIELD(stream, place, qp->sends_seen);
        rdma_state_check(stream, place > last, "order of inline requests");
        last = place;
        posted->number = qp->sends_read + place;
        RDMA_STATE_FIELD(stream, posted->status, RDMA_STATUS_LOCAL_PROTECTION);
        length =
            serialize_bytes(qp->dev, &posted->payload, posted->length, stream);
        posted->length = stream->saved ? posted->length : length;
    }
}
