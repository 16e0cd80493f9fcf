/*
 * Objects in saved state. Loading makes each as a command would, with the same
 * checks, and then fills in what has happened to it since.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_cq.h"
#include "rdma_device.h"
#include "rdma_mr.h"
#include "rdma_pd.h"
#include "rdma_saved.h"
#include "rdma_srq.h"

#define ALL_ACCESS (2 * RDMA_ACCESS_REMOTE_ATOMIC - 1)

/* The object is NULL when loading. */
typedef void ArchiveObject(RdmaDevice *dev, void *object, RdmaArchive *ar);

/* Returns the object that a handle names, which must have come before. */
static void *reference(RdmaArchive *ar, const RdmaTable *table, uint32_t handle,
                       const char *what)
{
    void *object = rdma_table_get(
        table, rdma_archive_number(ar, handle, UINT32_MAX, what));

    return rdma_archive_check(ar, object, what) ? object : NULL;
}

#define REFERENCE(ar, table, pointer, what) \
    ((pointer) = reference(ar, table, (pointer) ? (pointer)->handle : 0, what))

static bool made(RdmaArchive *ar, int error)
{
    return rdma_archive_got_memory(ar, error != ENOMEM) &&
           rdma_archive_check(ar, !error, "size, owner, key or number");
}

static void archive_context(RdmaDevice *dev, void *object G_GNUC_UNUSED,
                            RdmaArchive *ar)
{
    if (rdma_archive_is_loading(ar)) {
        made(ar, rdma_context_create(dev, ar->handle));
    }
}

static void archive_pd(RdmaDevice *dev, void *object, RdmaArchive *ar)
{
    RdmaPd *pd = object;
    RdmaContext *context = pd ? pd->context : NULL;

    if (REFERENCE(ar, &dev->contexts, context, "context") && !pd) {
        made(ar, rdma_pd_create(context, &pd));
    }
}

static void archive_mr(RdmaDevice *dev, void *object, RdmaArchive *ar)
{
    RdmaMr loaded = { 0 }, *mr = object ?: &loaded;
    const void *pages;

    REFERENCE(ar, &dev->pds, mr->pd, "PD");
    RDMA_ARCHIVE(ar, mr->kind, RDMA_MR_FAST_REG);
    RDMA_ARCHIVE(ar, mr->key, UINT32_MAX);
    RDMA_ARCHIVE(ar, mr->valid, true);
    RDMA_ARCHIVE(ar, mr->access, ALL_ACCESS);
    RDMA_ARCHIVE(ar, mr->iova, UINT64_MAX);
    RDMA_ARCHIVE(ar, mr->length, UINT64_MAX);
    RDMA_ARCHIVE(ar, mr->page_capacity, UINT32_MAX);
    pages = rdma_archive_pages(ar, mr->pages, rdma_mr_pages_in_use(mr));
    if (rdma_archive_is_loading(ar)) {
        made(ar, rdma_mr_restore(mr, pages));
    }
}

static void archive_cq(RdmaDevice *dev, void *object, RdmaArchive *ar)
{
    RdmaCq shape = object ? *(RdmaCq *)object : (RdmaCq){ 0 }, *cq = object;

    REFERENCE(ar, &dev->contexts, shape.context, "context");
    RDMA_ARCHIVE(ar, shape.depth, dev->limits.max_cqe);
    dev->guest_ops->archive_queue(
        dev, &shape.queue, (RdmaQueueShape){ RDMA_QUEUE_CQ, shape.depth, 0, 0 },
        ar);
    if (!cq &&
        (ar->error || !made(ar, rdma_cq_create(shape.context, shape.depth,
                                               shape.queue, &cq)))) {
        dev->guest_ops->free_queue(shape.queue);
        return;
    }
    RDMA_ARCHIVE(ar, cq->arm, RDMA_ARM_ANY);
    RDMA_ARCHIVE(ar, cq->held, true);
    RDMA_ARCHIVE(ar, cq->failed, true);
}

static void archive_srq(RdmaDevice *dev, void *object, RdmaArchive *ar)
{
    RdmaSrq shape = object ? *(RdmaSrq *)object : (RdmaSrq){ 0 }, *srq = object;

    REFERENCE(ar, &dev->pds, shape.pd, "PD");
    RDMA_ARCHIVE(ar, shape.max_wr, dev->limits.max_wr);
    RDMA_ARCHIVE(ar, shape.max_sge, dev->limits.max_sge);
    dev->guest_ops->archive_queue(
        dev, &shape.queue,
        (RdmaQueueShape){ RDMA_QUEUE_RECV, shape.max_wr, shape.max_sge, 0 },
        ar);
    if (!srq && (ar->error || !made(ar, rdma_srq_create(shape.pd, shape.max_wr,
                                                        shape.max_sge,
                                                        shape.queue, &srq)))) {
        dev->guest_ops->free_queue(shape.queue);
        return;
    }
    RDMA_ARCHIVE(ar, srq->limit, srq->max_wr);
    RDMA_ARCHIVE(ar, srq->failed, true);
}

static void archive_qp_shape(RdmaDevice *dev, RdmaQpInit *init, uint32_t *sends,
                             RdmaArchive *ar)
{
    RdmaQpCap *cap = &init->cap;
    bool has_srq = init->srq;

    RDMA_ARCHIVE(ar, init->number, RDMA_QPN_MASK - 1);
    RDMA_ARCHIVE(ar, init->type, RDMA_QP_GSI);
    RDMA_ARCHIVE(ar, init->signal_all, true);
    REFERENCE(ar, &dev->cqs, init->send_cq, "send CQ");
    REFERENCE(ar, &dev->cqs, init->recv_cq, "receive CQ");
    RDMA_ARCHIVE(ar, cap->max_send_wr, dev->limits.max_wr);
    RDMA_ARCHIVE(ar, cap->max_send_sge, dev->limits.max_sge);
    RDMA_ARCHIVE(ar, *sends, cap->max_send_wr);
    dev->guest_ops->archive_queue(dev, &init->send_queue,
                                  (RdmaQueueShape){ RDMA_QUEUE_SEND,
                                                    cap->max_send_wr,
                                                    cap->max_send_sge, *sends },
                                  ar);
    if (RDMA_ARCHIVE(ar, has_srq, true)) {
        REFERENCE(ar, &dev->srqs, init->srq, "SRQ");
        return;
    }
    RDMA_ARCHIVE(ar, cap->max_recv_wr, dev->limits.max_wr);
    RDMA_ARCHIVE(ar, cap->max_recv_sge, dev->limits.max_sge);
    dev->guest_ops->archive_queue(dev, &init->recv_queue,
                                  (RdmaQueueShape){ RDMA_QUEUE_RECV,
                                                    cap->max_recv_wr,
                                                    cap->max_recv_sge, 0 },
                                  ar);
}

static bool number_fits(RdmaDevice *dev, const RdmaQpInit *init,
                        uint32_t handle)
{
    bool gsi = init->type == RDMA_QP_GSI;

    return handle && init->number && gsi == (handle == RDMA_GSI_HANDLE) &&
           gsi == (init->number == RDMA_GSI_QPN) &&
           (!dev->qpn_is_handle || init->number == handle) &&
           !rdma_qp_find(dev, init->number);
}

static void archive_qp_attributes(RdmaQp *qp, RdmaArchive *ar)
{
    RdmaQpAttr *attr = &qp->attr;

    RDMA_ARCHIVE(ar, attr->state, RDMA_QP_ERROR);
    RDMA_ARCHIVE(ar, attr->access, ALL_ACCESS);
    RDMA_ARCHIVE(ar, attr->qkey, UINT32_MAX);
    RDMA_ARCHIVE(ar, attr->mtu, RDMA_MAX_MTU);
    RDMA_ARCHIVE(ar, attr->rq_psn, RDMA_PSN_MASK);
    RDMA_ARCHIVE(ar, attr->sq_psn, RDMA_PSN_MASK);
    RDMA_ARCHIVE(ar, attr->dest_qpn, UINT32_MAX);
    rdma_route_archive(&attr->route, ar);
    RDMA_ARCHIVE(ar, attr->port, RDMA_PORT_NUMBER);
    RDMA_ARCHIVE(ar, attr->timeout, UINT8_MAX);
    RDMA_ARCHIVE(ar, attr->retry_count, UINT8_MAX);
    RDMA_ARCHIVE(ar, attr->rnr_retry, UINT8_MAX);
    RDMA_ARCHIVE(ar, attr->min_rnr_timer, UINT8_MAX);
    RDMA_ARCHIVE(ar, attr->max_rd_atomic, UINT8_MAX);
    RDMA_ARCHIVE(ar, attr->max_dest_rd_atomic, UINT8_MAX);
    RDMA_ARCHIVE(ar, attr->notify_drained, true);
    RDMA_ARCHIVE(ar, qp->established, true);
    RDMA_ARCHIVE(ar, qp->draining, attr->state == RDMA_QP_SQD);
    RDMA_ARCHIVE(ar, qp->stopping, attr->state == RDMA_QP_ERROR);
    rdma_archive_check(ar, rdma_qp_is_possible(qp), "attributes");
}

static void archive_qp(RdmaDevice *dev, void *object, RdmaArchive *ar)
{
    RdmaQp *qp = object;
    RdmaPd *pd = qp ? qp->pd : NULL;
    RdmaQpInit init = { 0 };
    uint32_t sends = 0;
    bool failing = qp && (qp->attr.state == RDMA_QP_ERROR ? qp->stopping :
                                                            !!qp->failing.data);

    if (qp) {
        init = (RdmaQpInit){ qp->type, qp->send_cq,    qp->recv_cq,
                             qp->srq,  qp->send_queue, qp->recv_queue,
                             qp->cap,  qp->signal_all, qp->number };
        for (const RdmaSendWr *wr = qp->oldest_send; wr; wr = wr->next) {
            sends++;
        }
    }
    REFERENCE(ar, &dev->pds, pd, "PD");
    archive_qp_shape(dev, &init, &sends, ar);
    if (!qp && (!rdma_archive_check(ar, number_fits(dev, &init, ar->handle),
                                    "number") ||
                !made(ar, rdma_qp_create(pd, &init, &qp)))) {
        dev->guest_ops->free_queue(init.send_queue);
        dev->guest_ops->free_queue(init.recv_queue);
        return;
    }
    archive_qp_attributes(qp, ar);
    rdma_work_archive(qp, sends, ar);
    RDMA_ARCHIVE(ar, failing, true);
    if (!ar->error && rdma_qp_can_receive(qp)) {
        dev->backend->ops->archive_qp(qp, ar);
    }
    if (rdma_archive_is_loading(ar) && (failing || qp->stopping)) {
        rdma_qp_fail_later(qp);
    }
}

/* A count, each object after its handle, and where new handles come from. */
static void archive_table(RdmaDevice *dev, RdmaTable *table, const char *kind,
                          ArchiveObject *archive, RdmaArchive *ar)
{
    uint32_t count = table->count, fresh = table->fresh, next = 0;
    uint32_t first_free = table->free_count ? table->free_head : 0;

    RDMA_ARCHIVE(ar, count, table->limit);
    for (uint32_t i = 0; i < count && !ar->error; i++) {
        uint32_t handle = next;

        while (ar->saved && !rdma_table_get(table, handle)) {
            handle++;
        }
        RDMA_ARCHIVE(ar, handle, table->limit - 1);
        ar->kind = kind;
        ar->handle = handle;
        if (rdma_archive_check(ar, handle >= next, "handle")) {
            table->fresh = MAX(table->fresh, handle);
            archive(dev, rdma_table_get(table, handle), ar);
        }
        next = handle + 1;
    }
    ar->kind = NULL;
    RDMA_ARCHIVE(ar, fresh, table->limit);
    RDMA_ARCHIVE(ar, first_free, table->limit);
    if (rdma_archive_check(ar, fresh >= table->fresh, "next handle") &&
        !ar->saved) {
        rdma_archive_got_memory(ar,
                                rdma_table_restore(table, fresh, first_free));
    }
}

void rdma_device_archive(RdmaDevice *dev, RdmaArchive *ar)
{
    RdmaCq *cq;

    rdma_archive_bytes(ar, dev->gids, sizeof(dev->gids));
    archive_table(dev, &dev->contexts, "context", archive_context, ar);
    rdma_archive_check(ar, rdma_table_get(&dev->contexts, RDMA_KERNEL_CONTEXT),
                       "lack of a kernel context");
    archive_table(dev, &dev->pds, "PD", archive_pd, ar);
    archive_table(dev, &dev->mrs, "MR", archive_mr, ar);
    archive_table(dev, &dev->cqs, "CQ", archive_cq, ar);
    archive_table(dev, &dev->srqs, "SRQ", archive_srq, ar);
    archive_table(dev, &dev->qps, "QP", archive_qp, ar);
    RDMA_TABLE_FOREACH(cq, &dev->cqs) {
        ar->kind = "CQ";
        ar->handle = cq->handle;
        rdma_cq_archive_backlog(cq, ar);
    }
    ar->kind = NULL;
}
