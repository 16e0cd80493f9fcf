/*
 * User contexts and protection domains.
 *
 * Commands and resets call it from jobs, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_pd.h"

#include "rdma_budget.h"
#include "rdma_cq.h"
#include "rdma_device.h"
#include "rdma_mr.h"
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

static void destroy_pd_users(RdmaDevice *dev, const void *owner)
{
    RdmaSrq *srq;
    RdmaQp *qp;
    RdmaMr *mr;

    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        if (belongs(qp->pd, owner)) {
            rdma_qp_destroy(qp);
        }
    }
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
        !rdma_budget_allows(dev, rdma_budget_for_pd())) {
        return ENOMEM;
    }
    pd = RDMA_NEW(dev, RdmaPd, 1);
    if (!pd) {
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
