/*
 * Creating and destroying contexts, PDs, CQs, SRQs and QPs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_objects.h"

#include "rdma_budget.h"
#include "rdma_cq.h"
#include "rdma_device.h"
#include "rdma_mr.h"
#include "rdma_multicast.h"
#include "rdma_pd.h"
#include "rdma_qp_modify.h"
#include "rdma_srq.h"

int rdma_context_create(RdmaDevice *dev, uint32_t handle)
{
    RdmaContext *old = rdma_table_get(&dev->contexts, handle);
    RdmaContext *context =
        rdma_table_grow(&dev->contexts) ? RDMA_NEW(dev, RdmaContext, 1) : NULL;

    if (!context) {
        return ENOMEM;
    }
    if (old) {
        rdma_context_destroy(old);
    }
    context->dev = dev;
    context->handle = handle;
    rdma_table_put(&dev->contexts, handle, context);
    return 0;
}

/* An owner is a PD, a context, or NULL for everyone. */
static bool belongs(const RdmaPd *pd, const void *owner)
{
    return !owner || owner == pd || owner == pd->context;
}

/* Here the owner may also be a CQ or an SRQ. */
static void destroy_qps(RdmaDevice *dev, const void *owner)
{
    RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        if (belongs(qp->pd, owner) || owner == qp->send_cq ||
            owner == qp->recv_cq || owner == qp->srq) {
            rdma_qp_destroy(qp);
        }
    }
}

static void destroy_pd_users(RdmaDevice *dev, const void *owner)
{
    RdmaSrq *srq;
    RdmaMr *mr;

    destroy_qps(dev, owner);
    RDMA_TABLE_FOREACH(srq, &dev->srqs) {
        if (belongs(srq->pd, owner)) {
            rdma_srq_destroy(srq);
        }
    }
    RDMA_TABLE_FOREACH(mr, &dev->mrs) {
        if (belongs(mr->pd, owner)) {
            rdma_mr_destroy(mr);
        }
    }
}

/* Destroys the context's objects, or with no context, everyone's. */
static void destroy_context_users(RdmaDevice *dev, const RdmaContext *context)
{
    RdmaPd *pd;
    RdmaCq *cq;

    /* From the leaves up, so that each table is walked once. */
    destroy_pd_users(dev, context);
    RDMA_TABLE_FOREACH(pd, &dev->pds) {
        if (belongs(pd, context)) {
            rdma_pd_destroy(pd);
        }
    }
    RDMA_TABLE_FOREACH(cq, &dev->cqs) {
        if (!context || cq->context == context) {
            rdma_cq_destroy(cq);
        }
    }
}

void rdma_context_destroy(RdmaContext *context)
{
    if (context->users) {
        destroy_context_users(context->dev, context);
    }
    rdma_table_remove(&context->dev->contexts, context->handle);
    g_free(context);
}

void rdma_context_destroy_all(RdmaDevice *dev)
{
    RdmaContext *context;

    destroy_context_users(dev, NULL);
    RDMA_TABLE_FOREACH(context, &dev->contexts) {
        rdma_context_destroy(context);
    }
}

int rdma_pd_create(RdmaContext *context, RdmaPd **created)
{
    RdmaDevice *dev = context->dev;
    RdmaPd *pd;
    int error;

    if (!rdma_table_make_room(&dev->pds) ||
        !(pd =
              rdma_budget_new_object(dev, sizeof(*pd), rdma_budget_for_pd()))) {
        return ENOMEM;
    }
    pd->context = context;
    error = RDMA_BACKEND_TRY(dev, create_pd, dev->backend, pd);
    if (error) {
        g_free(pd);
        return error;
    }
    pd->handle = rdma_table_add(&dev->pds, pd);
    dev->reserved += rdma_budget_for_pd();
    context->users++;
    *created = pd;
    return 0;
}

void rdma_pd_destroy(RdmaPd *pd)
{
    RdmaDevice *dev = pd->context->dev;

    if (pd->users) {
        destroy_pd_users(dev, pd);
    }
    rdma_table_remove(&dev->pds, pd->handle);
    RDMA_BACKEND_CALL(dev, destroy_pd, pd);
    rdma_budget_release(dev, rdma_budget_for_pd());
    pd->context->users--;
    g_free(pd);
}

int rdma_cq_create(RdmaContext *context, uint32_t depth, void *queue,
                   RdmaCq **created)
{
    RdmaDevice *dev = context->dev;
    RdmaCq *cq;
    int error;

    if (depth > dev->limits.max_cqe) {
        return EINVAL;
    }
    if (!rdma_table_make_room(&dev->cqs) ||
        !(cq = rdma_budget_new_object(dev, sizeof(*cq),
                                      rdma_budget_for_cq(depth)))) {
        return ENOMEM;
    }
    cq->context = context;
    cq->queue = queue;
    cq->depth = depth;
    rdma_cq_init_moderation(cq);
    /* A CQ that is being loaded may turn out to be held. */
    cq->awaits_poll = dev->paused;
    error = RDMA_BACKEND_TRY(dev, create_cq, dev->backend, cq);
    if (error) {
        g_free(cq);
        return error;
    }
    cq->handle = rdma_table_add(&dev->cqs, cq);
    dev->reserved += rdma_budget_for_cq(depth);
    context->users++;
    *created = cq;
    return 0;
}

static bool can_hold_ring(const RdmaMr *region, const RdmaContext *context)
{
    return region->pd->context == context && region->kind == RDMA_MR_USER &&
           region->access & RDMA_ACCESS_LOCAL_WRITE && !region->cq &&
           !region->srq;
}

bool rdma_cq_fits_region(const RdmaCq *cq, const RdmaMr *region)
{
    return can_hold_ring(region, cq->context);
}

void rdma_cq_set_region(RdmaCq *cq, RdmaMr *region)
{
    if (cq->region) {
        cq->region->cq = NULL;
    }
    cq->region = region;
    if (region) {
        region->cq = cq;
    }
}

int rdma_cq_resize(RdmaCq *cq, uint32_t depth, uint32_t in_ring, RdmaMr *region)
{
    RdmaDevice *dev = cq->context->dev;
    uint64_t others = dev->reserved - rdma_budget_for_cq(cq->depth);

    if (depth > dev->limits.max_cqe || in_ring + cq->backlog.length > depth ||
        !rdma_cq_fits_region(cq, region)) {
        return EINVAL;
    }
    if (others + rdma_budget_for_cq(depth) > dev->limits.max_host_memory) {
        return ENOMEM;
    }
    dev->reserved = others + rdma_budget_for_cq(depth);
    dev->shared_backlog_used -=
        cq->backlog.length - MIN(cq->backlog.length, cq->depth);
    cq->depth = depth;
    cq->held = false;
    rdma_cq_set_region(cq, region);
    return 0;
}

void rdma_cq_destroy(RdmaCq *cq)
{
    RdmaDevice *dev = cq->context->dev;

    if (cq->users) {
        destroy_qps(dev, cq);
    }
    rdma_cq_set_region(cq, NULL);
    rdma_timer_remove(&dev->timers, &cq->moderation.timer);
    rdma_table_remove(&dev->cqs, cq->handle);
    RDMA_BACKEND_CALL(dev, destroy_cq, cq);
    dev->guest_ops->free_cq_ring(cq);
    rdma_budget_release(dev, rdma_budget_for_cq(cq->depth));
    cq->context->users--;
    g_free(cq);
}

int rdma_srq_create(RdmaPd *pd, uint32_t max_wr, uint32_t max_sge, void *queue,
                    RdmaSrq **created)
{
    RdmaDevice *dev = pd->context->dev;
    RdmaSrq *srq;
    int error;

    if (max_wr > dev->limits.max_wr || max_sge > dev->limits.max_sge) {
        return EINVAL;
    }
    if (!rdma_table_make_room(&dev->srqs) ||
        !(srq = rdma_budget_new_object(dev, sizeof(*srq),
                                       rdma_budget_for_srq(max_wr, max_sge)))) {
        return ENOMEM;
    }
    srq->pd = pd;
    srq->queue = queue;
    srq->max_wr = max_wr;
    srq->max_sge = max_sge;
    srq->handle = rdma_table_add(&dev->srqs, srq);
    error = RDMA_BACKEND_TRY(dev, create_srq, dev->backend, srq);
    if (error) {
        rdma_table_remove(&dev->srqs, srq->handle);
        g_free(srq);
        return error;
    }
    dev->reserved += rdma_budget_for_srq(max_wr, max_sge);
    pd->users++;
    *created = srq;
    return 0;
}

bool rdma_srq_can_resize(const RdmaDevice *dev)
{
    return !dev->backend->ops->create_srq;
}

bool rdma_srq_fits_region(const RdmaSrq *srq, const RdmaMr *region)
{
    return can_hold_ring(region, srq->pd->context);
}

void rdma_srq_set_region(RdmaSrq *srq, RdmaMr *region)
{
    if (srq->region) {
        srq->region->srq = NULL;
    }
    srq->region = region;
    if (region) {
        region->srq = srq;
    }
}

int rdma_srq_resize(RdmaSrq *srq, uint32_t max_wr, RdmaMr *region)
{
    RdmaDevice *dev = srq->pd->context->dev;
    uint64_t reserved = dev->reserved -
                        rdma_budget_for_srq(srq->max_wr, srq->max_sge) +
                        rdma_budget_for_srq(max_wr, srq->max_sge);

    if (!rdma_srq_can_resize(dev) || srq->failed || max_wr < srq->limit ||
        max_wr > dev->limits.max_wr || !rdma_srq_fits_region(srq, region)) {
        return EINVAL;
    }
    if (reserved > dev->limits.max_host_memory) {
        return ENOMEM;
    }
    dev->reserved = reserved;
    srq->max_wr = max_wr;
    rdma_srq_set_region(srq, region);
    return 0;
}

void rdma_srq_destroy(RdmaSrq *srq)
{
    RdmaDevice *dev = srq->pd->context->dev;

    if (srq->users) {
        destroy_qps(dev, srq);
    }
    rdma_srq_set_region(srq, NULL);
    rdma_table_remove(&dev->srqs, srq->handle);
    RDMA_BACKEND_CALL(dev, destroy_srq, srq);
    dev->guest_ops->free_srq_ring(srq);
    rdma_budget_release(dev, rdma_budget_for_srq(srq->max_wr, srq->max_sge));
    srq->pd->users--;
    g_free(srq);
}

static bool qp_init_is_valid(const RdmaPd *pd, const RdmaQpInit *init)
{
    const RdmaContext *context = pd->context;
    const RdmaLimits *limits = &context->dev->limits;

    if (init->type == RDMA_QP_GSI &&
        (!rdma_context_is_kernel(context) ||
         rdma_table_get(&context->dev->qps, RDMA_GSI_HANDLE))) {
        return false;
    }
    return (init->type != RDMA_QP_UC || limits->unreliable_connections) &&
           init->send_cq->context == context &&
           init->recv_cq->context == context &&
           (!init->srq || init->srq->pd->context == context) &&
           MAX(init->cap.max_send_wr, init->cap.max_recv_wr) <=
               limits->max_wr &&
           MAX(init->cap.max_send_sge, init->cap.max_recv_sge) <=
               limits->max_sge;
}

int rdma_qp_create(RdmaPd *pd, const RdmaQpInit *init, RdmaQp **created)
{
    RdmaDevice *dev = pd->context->dev;
    RdmaQp *qp;
    int error;

    if (!qp_init_is_valid(pd, init)) {
        return EINVAL;
    }
    if (!(init->type == RDMA_QP_GSI ? rdma_table_grow(&dev->qps) :
                                      rdma_table_make_room(&dev->qps)) ||
        !(qp = rdma_budget_new_object(dev, sizeof(*qp),
                                      rdma_budget_for_qp(dev, &init->cap)))) {
        return ENOMEM;
    }
    *qp = (RdmaQp){
        .dev = dev,
        .pd = pd,
        .send_cq = init->send_cq,
        .recv_cq = init->recv_cq,
        .srq = init->srq,
        .send_queue = init->send_queue,
        .recv_queue = init->recv_queue,
        .type = init->type,
        .cap = init->cap,
        .signal_all = init->signal_all,
    };
    if (init->type == RDMA_QP_GSI) {
        qp->handle = RDMA_GSI_HANDLE;
        qp->number = RDMA_GSI_QPN;
        rdma_table_put(&dev->qps, qp->handle, qp);
    } else {
        qp->handle = rdma_table_add(&dev->qps, qp);
        qp->number = dev->qpn_is_handle ? qp->handle : init->number;
    }
    error = dev->backend->ops->create_qp(dev->backend, qp);
    if (error) {
        rdma_table_remove(&dev->qps, qp->handle);
        g_free(qp);
        return error;
    }

    g_hash_table_insert(dev->qps_by_number, GUINT_TO_POINTER(qp->number), qp);
    dev->reserved += rdma_budget_for_qp(dev, &qp->cap);
    dev->user_qps += !rdma_context_is_kernel(pd->context);
    pd->users++;
    qp->send_cq->users++;
    qp->recv_cq->users++;
    if (qp->srq) {
        qp->srq->users++;
    }
    *created = qp;
    return 0;
}

void rdma_qp_destroy(RdmaQp *qp)
{
    RdmaDevice *dev = qp->dev;

    rdma_multicast_detach_all(qp);
    rdma_qp_reset(qp);
    dev->recent_qps[qp->number % RDMA_RECENT_OBJECTS] = NULL;
    g_hash_table_remove(dev->qps_by_number, GUINT_TO_POINTER(qp->number));
    rdma_table_remove(&dev->qps, qp->handle);
    dev->backend->ops->destroy_qp(qp);
    dev->guest_ops->free_qp_rings(qp);
    rdma_budget_release(dev, rdma_budget_for_qp(dev, &qp->cap));
    dev->user_qps -= !rdma_context_is_kernel(qp->pd->context);
    qp->pd->users--;
    qp->send_cq->users--;
    qp->recv_cq->users--;
    if (qp->srq) {
        qp->srq->users--;
    }
    g_free(qp);
}
