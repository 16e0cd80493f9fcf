/*
 * Objects in saved state.
 *
 * Loading creates each object as a command would, with the same checks, and
 * then fills in what has happened to it since.
 *
 * pvrdma_saved.c calls it on a paused device, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_mr_join.h"
#include "hw/rdma/core/rdma_multicast.h"
#include "hw/rdma/core/rdma_objects.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/core/rdma_qp_modify.h"
#include "hw/rdma/core/rdma_srq.h"
#include "rdma_saved.h"

#define QP_ACCESS (2 * RDMA_ACCESS_REMOTE_ATOMIC - 1)
#define MR_ACCESS (2 * RDMA_ACCESS_WINDOW_BIND - 1)

/* The object is NULL when loading. */
typedef void SerializeObject(RdmaDevice *dev, void *object,
                             RdmaStateStream *stream);

/* Returns the object that a handle names, which must have come before. */
static void *reference(RdmaStateStream *stream, const RdmaTable *table,
                       uint32_t handle, const char *what)
{
    void *object = rdma_table_get(
        table, rdma_state_number(stream, handle, UINT32_MAX, what));

    return rdma_state_check(stream, object, what) ? object : NULL;
}

#define REFERENCE(stream, table, pointer, what) \
    ((pointer) = \
         reference(stream, table, (pointer) ? (pointer)->handle : 0, what))

static bool check_created(const RdmaDevice *dev, RdmaStateStream *stream,
                          int error)
{
    /* The backend has logged the call that failed, and what to change. */
    if (error && error != EINVAL && rdma_device_has_adapter(dev)) {
        rdma_state_fail(stream,
                        "this host cannot make it again (%s): see QEMU's "
                        "warnings, and max-host-memory",
                        g_strerror(error));
    }
    return rdma_state_check_allocation(stream, error != ENOMEM) &&
           rdma_state_check(stream, !error, "size, owner, key or number");
}

static void serialize_context(RdmaDevice *dev, void *object,
                              RdmaStateStream *stream)
{
    RdmaContext *context = object;

    if (rdma_state_is_loading(stream) &&
        check_created(dev, stream, rdma_context_create(dev, stream->handle))) {
        context = rdma_table_get(&dev->contexts, stream->handle);
    }
    if (context && stream->version >= 4) {
        RDMA_STATE_FIELD(stream, context->extended,
                         !rdma_context_is_kernel(context));
    }
}

static void serialize_pd(RdmaDevice *dev, void *object, RdmaStateStream *stream)
{
    RdmaPd *pd = object;
    RdmaContext *context = pd ? pd->context : NULL;

    if (REFERENCE(stream, &dev->contexts, context, "context") && !pd) {
        check_created(dev, stream, rdma_pd_create(context, &pd));
    }
    if (pd && stream->version >= 4) {
        RDMA_STATE_FIELD(stream, pd->internal, true);
    }
}

/* Where the region starts in its first page, or what the window covers. */
static void serialize_extent(RdmaMr *mr, RdmaStateStream *stream)
{
    uint64_t offset = mr->iova - mr->base;

    if (stream->version >= 4 && mr->kind == RDMA_MR_USER &&
        RDMA_STATE_FIELD(stream, mr->joined, true)) {
        mr->base = mr->iova - RDMA_STATE_FIELD(stream, offset, RDMA_PAGE_MASK);
    } else {
        mr->base = mr->iova >> mr->page_shift << mr->page_shift;
    }
    if (rdma_mr_is_window(mr)) {
        RDMA_STATE_FIELD(stream, mr->window.addr, UINT64_MAX);
        RDMA_STATE_FIELD(stream, mr->window.region_key, UINT32_MAX);
        RDMA_STATE_FIELD(stream, mr->window.qpn, RDMA_QPN_MASK);
    }
}

static void serialize_mr(RdmaDevice *dev, void *object, RdmaStateStream *stream)
{
    RdmaMr loaded = { .page_shift = RDMA_PAGE_SHIFT }, *mr = object ?: &loaded;
    const void *pages;

    REFERENCE(stream, &dev->pds, mr->pd, "PD");
    RDMA_STATE_FIELD(stream, mr->kind, RDMA_MR_WINDOW_2);
    RDMA_STATE_FIELD(stream, mr->key, UINT32_MAX);
    if (rdma_device_has_adapter(dev)) {
        RDMA_STATE_FIELD(stream, mr->rkey, UINT32_MAX);
    } else {
        loaded.rkey = loaded.key;
    }
    RDMA_STATE_FIELD(stream, mr->valid, true);
    RDMA_STATE_FIELD(stream, mr->access, MR_ACCESS);
    RDMA_STATE_FIELD(stream, mr->iova, UINT64_MAX);
    RDMA_STATE_FIELD(stream, mr->length, UINT64_MAX);
    RDMA_STATE_FIELD(stream, mr->page_capacity, UINT32_MAX);
    if (stream->version >= 2) {
        RDMA_STATE_FIELD(stream, mr->page_shift, RDMA_MAX_PAGE_SHIFT);
    }
    serialize_extent(mr, stream);
    pages = rdma_state_pages(stream, mr->pages, rdma_mr_pages_in_use(mr));
    if (rdma_state_is_loading(stream)) {
        check_created(dev, stream, rdma_mr_restore(mr, pages));
    }
}

/* After all regions, as a piece's handle may be above its whole's. */
static void serialize_pieces(RdmaDevice *dev, RdmaStateStream *stream)
{
    RdmaMr *mr;

    RDMA_TABLE_FOREACH(mr, &dev->mrs) {
        RdmaMr *whole = mr->whole;
        bool is_piece = whole;

        if (RDMA_STATE_FIELD(stream, is_piece, true) &&
            REFERENCE(stream, &dev->mrs, whole, "joined region") &&
            !stream->saved) {
            rdma_state_check(stream, rdma_mr_add_piece(whole, mr), "piece");
        }
    }
}

static void serialize_extended_cq(RdmaCq *cq, RdmaStateStream *stream)
{
    RdmaModeration *moderation = &cq->moderation;
    RdmaMr *region = cq->region;
    bool resized = region;

    RDMA_STATE_FIELD(stream, cq->timestamps, cq->context->extended);
    RDMA_STATE_FIELD(stream, moderation->count, UINT16_MAX);
    RDMA_STATE_FIELD(stream, moderation->period_us, UINT16_MAX);
    RDMA_STATE_FIELD(stream, moderation->waiting,
                     moderation->period_us ? MAX(moderation->count, 1) - 1 : 0);
    if (RDMA_STATE_FIELD(stream, resized, true) &&
        REFERENCE(stream, &cq->context->dev->mrs, region, "ring's region") &&
        !stream->saved &&
        rdma_state_check(stream, rdma_cq_fits_region(cq, region),
                         "ring's region")) {
        rdma_cq_set_region(cq, region);
    }
    if (rdma_state_is_loading(stream)) {
        rdma_cq_moderate(cq, moderation->count, moderation->period_us);
    }
}

static void serialize_cq(RdmaDevice *dev, void *object, RdmaStateStream *stream)
{
    RdmaCq saved = object ? *(RdmaCq *)object : (RdmaCq){ 0 }, *cq = object;

    REFERENCE(stream, &dev->contexts, saved.context, "context");
    RDMA_STATE_FIELD(stream, saved.depth, dev->limits.max_cqe);
    dev->guest_ops->serialize_queue(
        dev, &saved.queue,
        (RdmaQueueShape){ RDMA_QUEUE_CQ, .depth = saved.depth }, stream);
    if (!cq && (stream->error ||
                !check_created(dev, stream,
                               rdma_cq_create(saved.context, saved.depth,
                                              saved.queue, &cq)))) {
        dev->guest_ops->free_queue(saved.queue);
        return;
    }
    RDMA_STATE_FIELD(stream, cq->arm, RDMA_ARM_ANY);
    RDMA_STATE_FIELD(stream, cq->held, true);
    RDMA_STATE_FIELD(stream, cq->failed, true);
    if (stream->version >= 4) {
        serialize_extended_cq(cq, stream);
    }
}

static void serialize_srq_region(RdmaDevice *dev, RdmaSrq *srq,
                                 RdmaStateStream *stream)
{
    RdmaMr *region = srq->region;
    bool resized = region;

    if (RDMA_STATE_FIELD(stream, resized, rdma_srq_can_resize(dev)) &&
        REFERENCE(stream, &dev->mrs, region, "ring's region") &&
        !stream->saved &&
        rdma_state_check(stream, rdma_srq_fits_region(srq, region),
                         "ring's region")) {
        rdma_srq_set_region(srq, region);
    }
}

static void serialize_srq(RdmaDevice *dev, void *object,
                          RdmaStateStream *stream)
{
    RdmaSrq saved = object ? *(RdmaSrq *)object : (RdmaSrq){ 0 }, *srq = object;

    REFERENCE(stream, &dev->pds, saved.pd, "PD");
    RDMA_STATE_FIELD(stream, saved.max_wr, dev->limits.max_wr);
    RDMA_STATE_FIELD(stream, saved.max_sge, dev->limits.max_sge);
    dev->guest_ops->serialize_queue(
        dev, &saved.queue,
        (RdmaQueueShape){ RDMA_QUEUE_RECV, saved.max_wr,
                          .max_sge = saved.max_sge },
        stream);
    if (!srq &&
        (stream->error ||
         !check_created(dev, stream,
                        rdma_srq_create(saved.pd, saved.max_wr, saved.max_sge,
                                        saved.queue, &srq)))) {
        dev->guest_ops->free_queue(saved.queue);
        return;
    }
    RDMA_STATE_FIELD(stream, srq->limit, srq->max_wr);
    RDMA_STATE_FIELD(stream, srq->failed, true);
    if (stream->version >= 5) {
        serialize_srq_region(dev, srq, stream);
    }
    RDMA_BACKEND_CALL(dev, serialize_srq, srq, stream);
}

static void serialize_qp_shape(RdmaDevice *dev, RdmaQpInit *init,
                               uint32_t *sends, RdmaStateStream *stream)
{
    RdmaQpCap *cap = &init->cap;
    bool has_srq = init->srq;

    RDMA_STATE_FIELD(stream, init->number, RDMA_QPN_MASK - 1);
    RDMA_STATE_FIELD(stream, init->type, RDMA_QP_UC);
    RDMA_STATE_FIELD(stream, init->signal_all, true);
    REFERENCE(stream, &dev->cqs, init->send_cq, "send CQ");
    REFERENCE(stream, &dev->cqs, init->recv_cq, "receive CQ");
    RDMA_STATE_FIELD(stream, cap->max_send_wr, dev->limits.max_wr);
    RDMA_STATE_FIELD(stream, cap->max_send_sge, dev->limits.max_sge);
    RDMA_STATE_FIELD(stream, *sends, cap->max_send_wr);
    if (stream->version >= 4) {
        RDMA_STATE_FIELD(stream, cap->max_inline, RDMA_MAX_EMBEDDED_BYTES);
    }
    dev->guest_ops->serialize_queue(
        dev, &init->send_queue,
        (RdmaQueueShape){ RDMA_QUEUE_SEND, cap->max_send_wr, cap->max_send_sge,
                          *sends, cap->max_inline },
        stream);
    if (RDMA_STATE_FIELD(stream, has_srq, true)) {
        REFERENCE(stream, &dev->srqs, init->srq, "SRQ");
        return;
    }
    RDMA_STATE_FIELD(stream, cap->max_recv_wr, dev->limits.max_wr);
    RDMA_STATE_FIELD(stream, cap->max_recv_sge, dev->limits.max_sge);
    dev->guest_ops->serialize_queue(
        dev, &init->recv_queue,
        (RdmaQueueShape){ RDMA_QUEUE_RECV, cap->max_recv_wr,
                          .max_sge = cap->max_recv_sge },
        stream);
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

static void serialize_qp_attributes(RdmaQp *qp, RdmaStateStream *stream)
{
    RdmaQpAttr *attr = &qp->attr;

    RDMA_STATE_FIELD(stream, attr->state, RDMA_QP_ERROR);
    RDMA_STATE_FIELD(stream, attr->access, QP_ACCESS);
    RDMA_STATE_FIELD(stream, attr->qkey, UINT32_MAX);
    RDMA_STATE_FIELD(stream, attr->mtu, RDMA_MAX_MTU);
    RDMA_STATE_FIELD(stream, attr->rq_psn, RDMA_PSN_MASK);
    RDMA_STATE_FIELD(stream, attr->sq_psn, RDMA_PSN_MASK);
    RDMA_STATE_FIELD(stream, attr->dest_qpn, UINT32_MAX);
    rdma_route_serialize(&attr->route, stream);
    RDMA_STATE_FIELD(stream, attr->port, RDMA_PORT_NUMBER);
    RDMA_STATE_FIELD(stream, attr->timeout, UINT8_MAX);
    RDMA_STATE_FIELD(stream, attr->retry_count, UINT8_MAX);
    RDMA_STATE_FIELD(stream, attr->rnr_retry, UINT8_MAX);
    RDMA_STATE_FIELD(stream, attr->min_rnr_timer, UINT8_MAX);
    RDMA_STATE_FIELD(stream, attr->max_rd_atomic, UINT8_MAX);
    RDMA_STATE_FIELD(stream, attr->max_dest_rd_atomic, UINT8_MAX);
    RDMA_STATE_FIELD(stream, attr->notify_drained, true);
    RDMA_STATE_FIELD(stream, qp->established, true);
    RDMA_STATE_FIELD(stream, qp->draining, attr->state == RDMA_QP_SQD);
    RDMA_STATE_FIELD(stream, qp->stopping, attr->state == RDMA_QP_ERROR);
    rdma_state_check(stream, rdma_qp_is_valid(qp), "attributes");
}

static void serialize_qp(RdmaDevice *dev, void *object, RdmaStateStream *stream)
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
    REFERENCE(stream, &dev->pds, pd, "PD");
    serialize_qp_shape(dev, &init, &sends, stream);
    if (!qp &&
        (!rdma_state_check(stream, number_fits(dev, &init, stream->handle),
                           "number") ||
         !check_created(dev, stream, rdma_qp_create(pd, &init, &qp)))) {
        dev->guest_ops->free_queue(init.send_queue);
        dev->guest_ops->free_queue(init.recv_queue);
        return;
    }
    serialize_qp_attributes(qp, stream);
    rdma_work_serialize(qp, sends, stream);
    RDMA_STATE_FIELD(stream, failing, true);
    if (stream->version >= 3) {
        rdma_stall_serialize(qp, stream);
    }
    if (!stream->error && rdma_qp_can_receive(qp)) {
        dev->backend->ops->serialize_qp(qp, stream);
    }
    if (rdma_state_is_loading(stream) && (failing || qp->stopping)) {
        rdma_qp_fail_later(qp);
    }
}

static void serialize_members(RdmaDevice *dev, RdmaStateStream *stream)
{
    uint32_t count = dev->members->len;

    RDMA_STATE_FIELD(stream, count, RDMA_MAX_MEMBERS);
    for (uint32_t i = 0; i < count && !stream->error; i++) {
        RdmaMember member = { 0 };

        if (stream->saved) {
            member = g_array_index(dev->members, RdmaMember, i);
        }
        rdma_state_bytes(stream, &member.group, sizeof(member.group));
        if (REFERENCE(stream, &dev->qps, member.qp,
                      "QP in a multicast group") &&
            !stream->saved) {
            rdma_state_check(stream,
                             !rdma_multicast_attach(member.qp, &member.group),
                             "multicast group");
        }
    }
}

/* A count, each object after its handle, and where new handles come from. */
static void serialize_table(RdmaDevice *dev, RdmaTable *table, const char *kind,
                            SerializeObject *serialize, RdmaStateStream *stream)
{
    uint32_t count = table->count, fresh = table->fresh, next = 0;
    uint32_t first_free = table->free_count ? table->free_head : 0;

    RDMA_STATE_FIELD(stream, count, table->limit);
    for (uint32_t i = 0; i < count && !stream->error; i++) {
        uint32_t handle = next;

        while (stream->saved && !rdma_table_get(table, handle)) {
            handle++;
        }
        RDMA_STATE_FIELD(stream, handle, table->limit - 1);
        stream->kind = kind;
        stream->handle = handle;
        if (rdma_state_check(stream, handle >= next, "handle")) {
            table->fresh = MAX(table->fresh, handle);
            serialize(dev, rdma_table_get(table, handle), stream);
        }
        next = handle + 1;
    }
    stream->kind = NULL;
    RDMA_STATE_FIELD(stream, fresh, table->limit);
    RDMA_STATE_FIELD(stream, first_free, table->limit);
    if (rdma_state_check(stream, fresh >= table->fresh, "next handle") &&
        !stream->saved) {
        rdma_state_check_allocation(
            stream, rdma_table_restore(table, fresh, first_free));
    }
}

static void serialize_gids(RdmaDevice *dev, RdmaStateStream *stream)
{
    rdma_state_bytes(stream, dev->gids, sizeof(dev->gids));
    for (size_t i = 0; i < RDMA_GID_TABLE_LEN && !stream->error; i++) {
        if (rdma_port_has_gid(dev, &dev->gids[i])) {
            RDMA_BACKEND_CALL(dev, serialize_gid, dev->backend, &dev->gids[i],
                              stream);
        }
    }
}

void rdma_device_serialize(RdmaDevice *dev, RdmaStateStream *stream)
{
    RdmaCq *cq;

    serialize_gids(dev, stream);
    serialize_table(dev, &dev->contexts, "context", serialize_context, stream);
    rdma_state_check(stream,
                     rdma_table_get(&dev->contexts, RDMA_KERNEL_CONTEXT),
                     "lack of a kernel context");
    serialize_table(dev, &dev->pds, "PD", serialize_pd, stream);
    serialize_table(dev, &dev->mrs, "MR", serialize_mr, stream);
    serialize_table(dev, &dev->cqs, "CQ", serialize_cq, stream);
    serialize_table(dev, &dev->srqs, "SRQ", serialize_srq, stream);
    serialize_table(dev, &dev->qps, "QP", serialize_qp, stream);
    RDMA_TABLE_FOREACH(cq, &dev->cqs) {
        stream->kind = "CQ";
        stream->handle = cq->handle;
        rdma_cq_serialize_backlog(cq, stream);
    }
    stream->kind = NULL;
    if (stream->version >= 4) {
        serialize_pieces(dev, stream);
        serialize_members(dev, stream);
    }
}
