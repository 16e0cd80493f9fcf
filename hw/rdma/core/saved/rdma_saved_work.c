/*
 * Requests in progress, their inline payloads, and waiting completions, in
 * saved state.
 *
 * rdma_saved_objects.c calls it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_posted.h"
#include "hw/rdma/core/rdma_work.h"
#include "rdma_saved.h"

#define LAST_STATUS RDMA_STATUS_RNR_RETRY_EXCEEDED

void rdma_route_serialize(RdmaRoute *route, RdmaStateStream *stream)
{
    rdma_state_bytes(stream, &route->sgid, sizeof(route->sgid));
    rdma_state_bytes(stream, &route->dgid, sizeof(route->dgid));
    rdma_state_bytes(stream, route->dmac, sizeof(route->dmac));
    RDMA_STATE_FIELD(stream, route->flow_label, RDMA_FLOW_LABEL_MASK);
    RDMA_STATE_FIELD(stream, route->sgid_index, UINT8_MAX);
    RDMA_STATE_FIELD(stream, route->hop_limit, UINT8_MAX);
    RDMA_STATE_FIELD(stream, route->traffic_class, UINT8_MAX);
    if (stream->version >= 2) {
        RDMA_STATE_FIELD(stream, route->service_level, RDMA_MAX_PRIORITY);
    }
}

static void serialize_sges(RdmaSgList *list, RdmaStateStream *stream)
{
    uint64_t length = 0;

    RDMA_STATE_FIELD(stream, list->count, RDMA_MAX_SGE);
    for (RdmaSge *sge = list->sge; sge < list->sge + list->count; sge++) {
        RDMA_STATE_FIELD(stream, sge->addr, UINT64_MAX);
        length += RDMA_STATE_FIELD(stream, sge->length, UINT32_MAX);
        RDMA_STATE_FIELD(stream, sge->lkey, UINT32_MAX);
    }
    /* The length can be below the sum: an atomic uses only its first bytes. */
    RDMA_STATE_FIELD(stream, list->length, length);
}

static void serialize_operands(const RdmaQp *qp, RdmaSendWr *wr,
                               RdmaStateStream *stream)
{
    if (!rdma_qp_is_connected(qp)) {
        rdma_route_serialize(&wr->ud.route, stream);
        RDMA_STATE_FIELD(stream, wr->ud.qpn, UINT32_MAX);
        RDMA_STATE_FIELD(stream, wr->ud.qkey, UINT32_MAX);
    } else if (wr->opcode == RDMA_OP_FAST_REG) {
        RDMA_STATE_FIELD(stream, wr->fast_reg.iova, UINT64_MAX);
        RDMA_STATE_FIELD(stream, wr->fast_reg.page_list, UINT64_MAX);
        RDMA_STATE_FIELD(stream, wr->fast_reg.page_count, UINT32_MAX);
        RDMA_STATE_FIELD(stream, wr->fast_reg.length, UINT32_MAX);
        RDMA_STATE_FIELD(stream, wr->fast_reg.access, UINT32_MAX);
        RDMA_STATE_FIELD(stream, wr->fast_reg.key, UINT32_MAX);
    } else if (wr->opcode == RDMA_OP_BIND) {
        RDMA_STATE_FIELD(stream, wr->bind.addr, UINT64_MAX);
        RDMA_STATE_FIELD(stream, wr->bind.length, UINT64_MAX);
        RDMA_STATE_FIELD(stream, wr->bind.region_key, UINT32_MAX);
        RDMA_STATE_FIELD(stream, wr->bind.access, UINT32_MAX);
        RDMA_STATE_FIELD(stream, wr->bind.zero_based, true);
    } else {
        RDMA_STATE_FIELD(stream, wr->remote.addr, UINT64_MAX);
        RDMA_STATE_FIELD(stream, wr->remote.rkey, UINT32_MAX);
        RDMA_STATE_FIELD(stream, wr->remote.compare, UINT64_MAX);
        RDMA_STATE_FIELD(stream, wr->remote.swap_or_add, UINT64_MAX);
    }
}

/* Returns the payload's length, or 0 if there is no payload. */
static uint32_t serialize_inline(RdmaDevice *dev, uint8_t **payload,
                                 uint32_t length, RdmaStateStream *stream)
{
    length = rdma_state_number(stream, *payload ? length : 0,
                               RDMA_MAX_INLINE_BYTES, "inline length");
    if (length && rdma_state_is_loading(stream)) {
        *payload = rdma_posted_new_payload(dev, length);
        rdma_state_check_allocation(stream, *payload);
    }
    if (*payload) {
        rdma_state_bytes(stream, *payload, length);
    }
    return length;
}

static void serialize_payload(RdmaDevice *dev, RdmaSendWr *wr,
                              RdmaStateStream *stream)
{
    uint32_t length =
        serialize_inline(dev, &wr->payload, wr->data.length, stream);

    if (wr->payload) {
        wr->data.length = length;
        wr->data.count = 0;
        rdma_state_check(stream, wr->opcode <= RDMA_OP_WRITE, "inline opcode");
    }
}

/* For requests that are still in the ring. Their checksums are not saved. */
static void serialize_posted(RdmaQp *qp, RdmaStateStream *stream)
{
    uint32_t count = qp->posted.length, last = 0;
    GList *link = qp->posted.head;

    RDMA_STATE_FIELD(stream, qp->sends_seen, qp->cap.max_send_wr);
    RDMA_STATE_FIELD(stream, count, qp->sends_seen);
    while (count-- && !stream->error) {
        RdmaPosted *posted =
            link ? link->data : RDMA_NEW(qp->dev, RdmaPosted, 1);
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
            serialize_inline(qp->dev, &posted->payload, posted->length, stream);
        posted->length = stream->saved ? posted->length : length;
    }
}

static void serialize_data(const RdmaQp *qp, RdmaSendWr *wr,
                           RdmaStateStream *stream)
{
    if (stream->version >= 2) {
        serialize_payload(qp->dev, wr, stream);
    }
    if (wr->payload) {
        return;
    }
    if (stream->version >= 4 &&
        RDMA_STATE_FIELD(stream, wr->embedded,
                         wr->opcode <= RDMA_OP_WRITE ? UINT64_MAX : 0)) {
        RDMA_STATE_FIELD(stream, wr->data.length, qp->cap.max_inline);
        rdma_state_check(stream,
                         rdma_pages_spanned(wr->embedded, wr->data.length) == 1,
                         "inline payload's place");
    } else {
        serialize_sges(&wr->data, stream);
    }
}

static void serialize_send(const RdmaQp *qp, RdmaSendWr *wr,
                           RdmaStateStream *stream)
{
    bool kernel = rdma_context_is_kernel(qp->pd->context);
    bool extended = qp->pd->context->extended;

    RDMA_STATE_FIELD(stream, wr->id, UINT64_MAX);
    RDMA_STATE_FIELD(stream, wr->opcode,
                     kernel   ? RDMA_OP_LOCAL_INV :
                     extended ? RDMA_OP_BIND :
                                RDMA_OP_FETCH_ADD);
    rdma_state_check(stream, kernel || wr->opcode != RDMA_OP_FAST_REG,
                     "opcode");
    RDMA_STATE_FIELD(stream, wr->status, LAST_STATUS);
    RDMA_STATE_FIELD(stream, wr->signalled, true);
    RDMA_STATE_FIELD(stream, wr->solicited, true);
    RDMA_STATE_FIELD(stream, wr->fenced, true);
    RDMA_STATE_FIELD(stream, wr->imm_inv,
                     (kernel || extended) && wr->opcode == RDMA_OP_SEND ?
                         RDMA_WITH_INV :
                         RDMA_WITH_IMM);
    RDMA_STATE_FIELD(stream, wr->imm_or_rkey, UINT32_MAX);
    serialize_operands(qp, wr, stream);
    serialize_data(qp, wr, stream);
    rdma_state_check(stream, rdma_work_is_valid(qp, wr), "send request");
}

void rdma_work_serialize(RdmaQp *qp, uint32_t sends, RdmaStateStream *stream)
{
    bool sending = qp->attr.state == RDMA_QP_RTS ||
                   qp->attr.state == RDMA_QP_SQD || qp->stopping;
    RdmaSendWr *wr = qp->oldest_send;

    rdma_state_check(stream, sending || !sends, "send requests in its state");
    for (uint32_t i = 0; i < sends && !stream->error; i++) {
        wr = stream->saved ? wr : rdma_work_add_send(qp);
        if (!rdma_state_check_allocation(stream, wr)) {
            return;
        }
        serialize_send(qp, wr, stream);
        wr = wr->next;
    }
    if (stream->version >= 2) {
        serialize_posted(qp, stream);
    }
    if (RDMA_STATE_FIELD(stream, qp->has_recv, true)) {
        RDMA_STATE_FIELD(stream, qp->recv.id, UINT64_MAX);
        RDMA_STATE_FIELD(stream, qp->recv.status, LAST_STATUS);
        serialize_sges(&qp->recv.data, stream);
    }
}

static void serialize_completion(RdmaCompletion *wc, RdmaStateStream *stream)
{
    RDMA_STATE_FIELD(stream, wc->wr_id, UINT64_MAX);
    RDMA_STATE_FIELD(stream, wc->qp_handle, UINT32_MAX);
    if (stream->version >= 4) {
        RDMA_STATE_FIELD(stream, wc->opcode, RDMA_OP_RECV_WRITE_IMM);
        RDMA_STATE_FIELD(stream, wc->vlan, UINT16_MAX);
    } else {
        /* These formats have no number for RDMA_OP_BIND. */
        RDMA_STATE_FIELD(stream, wc->opcode, RDMA_OP_RECV_WRITE_IMM - 1);
        wc->opcode += wc->opcode >= RDMA_OP_BIND;
    }
    RDMA_STATE_FIELD(stream, wc->status, LAST_STATUS);
    RDMA_STATE_FIELD(stream, wc->length, UINT32_MAX);
    RDMA_STATE_FIELD(stream, wc->imm_inv, RDMA_WITH_INV);
    RDMA_STATE_FIELD(stream, wc->imm_or_rkey, UINT32_MAX);
    RDMA_STATE_FIELD(stream, wc->source_qpn, RDMA_QPN_MASK);
    RDMA_STATE_FIELD(stream, wc->network, RDMA_NETWORK_EITHER);
}

void rdma_cq_serialize_backlog(RdmaCq *cq, RdmaStateStream *stream)
{
    uint32_t backlog = cq->backlog.length;

    RDMA_STATE_FIELD(stream, backlog, UINT32_MAX);
    for (GList *link = cq->backlog.head; link; link = link->next) {
        serialize_completion(link->data, stream);
    }
    while (rdma_state_is_loading(stream) && backlog--) {
        RdmaCompletion wc = { 0 };
        RdmaQp *qp;

        serialize_completion(&wc, stream);
        qp = rdma_table_get(&cq->context->dev->qps, wc.qp_handle);
        rdma_state_check(stream, rdma_cq_backlog_has_room(cq), "backlog");
        if (rdma_state_check(stream,
                             qp && (qp->send_cq == cq || qp->recv_cq == cq),
                             "QP in a completion")) {
            rdma_state_check_allocation(stream,
                                        rdma_cq_add_to_backlog(cq, qp, &wc));
        }
    }
}
