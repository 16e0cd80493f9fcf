/*
 * Requests in progress and waiting completions, in saved state.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_cq.h"
#include "rdma_device.h"
#include "rdma_pd.h"
#include "rdma_saved.h"
#include "rdma_work.h"

#define LAST_STATUS RDMA_STATUS_RNR_RETRY_EXCEEDED

void rdma_route_archive(RdmaRoute *route, RdmaArchive *ar)
{
    rdma_archive_bytes(ar, &route->sgid, sizeof(route->sgid));
    rdma_archive_bytes(ar, &route->dgid, sizeof(route->dgid));
    rdma_archive_bytes(ar, route->dmac, sizeof(route->dmac));
    RDMA_ARCHIVE(ar, route->flow_label, RDMA_FLOW_LABEL_MASK);
    RDMA_ARCHIVE(ar, route->sgid_index, UINT8_MAX);
    RDMA_ARCHIVE(ar, route->hop_limit, UINT8_MAX);
    RDMA_ARCHIVE(ar, route->traffic_class, UINT8_MAX);
}

static void archive_sges(RdmaSgList *list, RdmaArchive *ar)
{
    uint64_t length = 0;

    RDMA_ARCHIVE(ar, list->count, RDMA_MAX_SGE);
    for (RdmaSge *sge = list->sge; sge < list->sge + list->count; sge++) {
        RDMA_ARCHIVE(ar, sge->addr, UINT64_MAX);
        length += RDMA_ARCHIVE(ar, sge->length, UINT32_MAX);
        RDMA_ARCHIVE(ar, sge->lkey, UINT32_MAX);
    }
    /* An atomic uses only its first bytes. */
    RDMA_ARCHIVE(ar, list->length, length);
}

static void archive_operands(const RdmaQp *qp, RdmaSendWr *wr, RdmaArchive *ar)
{
    if (qp->type != RDMA_QP_RC) {
        rdma_route_archive(&wr->ud.route, ar);
        RDMA_ARCHIVE(ar, wr->ud.qpn, UINT32_MAX);
        RDMA_ARCHIVE(ar, wr->ud.qkey, UINT32_MAX);
    } else if (wr->opcode == RDMA_OP_FAST_REG) {
        RDMA_ARCHIVE(ar, wr->fast_reg.iova, UINT64_MAX);
        RDMA_ARCHIVE(ar, wr->fast_reg.page_list, UINT64_MAX);
        RDMA_ARCHIVE(ar, wr->fast_reg.page_count, UINT32_MAX);
        RDMA_ARCHIVE(ar, wr->fast_reg.length, UINT32_MAX);
        RDMA_ARCHIVE(ar, wr->fast_reg.access, UINT32_MAX);
        RDMA_ARCHIVE(ar, wr->fast_reg.key, UINT32_MAX);
    } else {
        RDMA_ARCHIVE(ar, wr->remote.addr, UINT64_MAX);
        RDMA_ARCHIVE(ar, wr->remote.rkey, UINT32_MAX);
        RDMA_ARCHIVE(ar, wr->remote.compare, UINT64_MAX);
        RDMA_ARCHIVE(ar, wr->remote.swap_or_add, UINT64_MAX);
    }
}

static void archive_send(const RdmaQp *qp, RdmaSendWr *wr, RdmaArchive *ar)
{
    bool kernel = rdma_context_is_kernel(qp->pd->context);

    RDMA_ARCHIVE(ar, wr->id, UINT64_MAX);
    RDMA_ARCHIVE(ar, wr->opcode,
                 kernel ? RDMA_OP_LOCAL_INV : RDMA_OP_FETCH_ADD);
    RDMA_ARCHIVE(ar, wr->status, LAST_STATUS);
    RDMA_ARCHIVE(ar, wr->signalled, true);
    RDMA_ARCHIVE(ar, wr->solicited, true);
    RDMA_ARCHIVE(ar, wr->fenced, true);
    RDMA_ARCHIVE(ar, wr->extra,
                 kernel && wr->opcode == RDMA_OP_SEND ? RDMA_EXTRA_INVALIDATE :
                                                        RDMA_EXTRA_IMMEDIATE);
    RDMA_ARCHIVE(ar, wr->extra_value, UINT32_MAX);
    archive_operands(qp, wr, ar);
    archive_sges(&wr->data, ar);
    rdma_archive_check(ar, rdma_work_is_possible(qp, wr), "send request");
}

void rdma_work_archive(RdmaQp *qp, uint32_t sends, RdmaArchive *ar)
{
    bool sending = qp->attr.state == RDMA_QP_RTS ||
                   qp->attr.state == RDMA_QP_SQD || qp->stopping;
    RdmaSendWr *wr = qp->oldest_send;

    rdma_archive_check(ar, sending || !sends, "send requests in its state");
    for (uint32_t i = 0; i < sends && !ar->error; i++) {
        wr = ar->saved ? wr : rdma_work_add_send(qp);
        if (!rdma_archive_got_memory(ar, wr)) {
            return;
        }
        archive_send(qp, wr, ar);
        wr = wr->next;
    }
    if (RDMA_ARCHIVE(ar, qp->has_recv, true)) {
        RDMA_ARCHIVE(ar, qp->recv.id, UINT64_MAX);
        RDMA_ARCHIVE(ar, qp->recv.status, LAST_STATUS);
        archive_sges(&qp->recv.data, ar);
    }
}

static void archive_completion(RdmaCompletion *wc, RdmaArchive *ar)
{
    RDMA_ARCHIVE(ar, wc->wr_id, UINT64_MAX);
    RDMA_ARCHIVE(ar, wc->qp_handle, UINT32_MAX);
    RDMA_ARCHIVE(ar, wc->opcode, RDMA_OP_RECV_WRITE_IMM);
    RDMA_ARCHIVE(ar, wc->status, LAST_STATUS);
    RDMA_ARCHIVE(ar, wc->length, UINT32_MAX);
    RDMA_ARCHIVE(ar, wc->extra, RDMA_EXTRA_INVALIDATE);
    RDMA_ARCHIVE(ar, wc->extra_value, UINT32_MAX);
    RDMA_ARCHIVE(ar, wc->source_qpn, RDMA_QPN_MASK);
    RDMA_ARCHIVE(ar, wc->network, RDMA_NETWORK_EITHER);
}

void rdma_cq_archive_backlog(RdmaCq *cq, RdmaArchive *ar)
{
    uint32_t backlog = cq->backlog.length;

    RDMA_ARCHIVE(ar, backlog, UINT32_MAX);
    for (GList *link = cq->backlog.head; link; link = link->next) {
        archive_completion(link->data, ar);
    }
    while (rdma_archive_is_loading(ar) && backlog--) {
        RdmaCompletion wc = { 0 };
        RdmaQp *qp;

        archive_completion(&wc, ar);
        qp = rdma_table_get(&cq->context->dev->qps, wc.qp_handle);
        rdma_archive_check(ar, rdma_cq_backlog_has_room(cq), "backlog");
        if (rdma_archive_check(ar,
                               qp && (qp->send_cq == cq || qp->recv_cq == cq),
                               "QP in a completion")) {
            rdma_archive_got_memory(ar, rdma_cq_add_to_backlog(cq, qp, &wc));
        }
    }
}
