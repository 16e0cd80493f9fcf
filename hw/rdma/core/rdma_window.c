/*
 * Memory windows, and a peer's access by a region's or a window's key.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_window.h"
#include "rdma_device.h"
#include "rdma_pd.h"
#include "rdma_qp.h"

/* What a region must allow, for a window with this access to lie in it. */
static uint32_t needed_by_window(uint32_t access)
{
    return RDMA_ACCESS_WINDOW_BIND |
           (access & RDMA_ACCESS_REMOTE_CHANGE ? RDMA_ACCESS_LOCAL_WRITE : 0);
}

static const RdmaMr *find_region(const RdmaPd *pd, uint32_t key)
{
    const RdmaMr *region = rdma_mr_find(pd, key);

    return region && region->kind == RDMA_MR_USER && region->key == key ?
               region :
               NULL;
}

static bool works_on(const RdmaMr *window, const RdmaQp *qp)
{
    return window->kind == RDMA_MR_WINDOW_1 || window->window.qpn == qp->number;
}

static RDMA_APART bool look_through(const RdmaQp *qp, RdmaSge range,
                                    uint32_t access, RdmaGrant *grant)
{
    const RdmaMr *window = grant->held;
    uint32_t key = window->window.region_key;

    grant->region = find_region(qp->pd, key);
    grant->addr = range.addr - window->iova + window->window.addr;
    return works_on(window, qp) && grant->region &&
           rdma_mr_grants(grant->region, key, grant->addr, range.length,
                          needed_by_window(access));
}

RdmaGrant rdma_remote_try_get(const RdmaQp *qp, RdmaSge range, uint32_t access)
{
    RdmaMr *mr = rdma_mr_take(qp->pd, range.lkey);
    RdmaGrant grant = { mr, mr, range.addr };

    if (mr &&
        rdma_mr_grants(mr, range.lkey, range.addr, range.length, access) &&
        (!rdma_mr_is_window(mr) || look_through(qp, range, access, &grant))) {
        return grant;
    }
    rdma_mr_put(mr);
    return (RdmaGrant){ 0 };
}

RdmaGrant rdma_remote_get(const RdmaQp *qp, RdmaSge range, uint32_t access)
{
    RdmaGrant grant = rdma_remote_try_get(qp, range, access);

    if (!grant.held) {
        rdma_mr_log_refusal(qp->pd, range, access);
    }
    return grant;
}

static const char *check_region(const RdmaPd *pd, const RdmaBind *bind)
{
    const RdmaMr *region = find_region(pd, bind->region_key);

    if (!region) {
        return "its region is not of the QP's protection domain, or has gone";
    }
    if (!(region->access & RDMA_ACCESS_WINDOW_BIND)) {
        return "its region was registered without IBV_ACCESS_MW_BIND";
    }
    if (needed_by_window(bind->access) & ~region->access) {
        return "a window that peers may change needs a region with "
               "IBV_ACCESS_LOCAL_WRITE";
    }
    return rdma_mr_grants(region, region->key, bind->addr, bind->length, 0) ?
               NULL :
               "its range is not within its region";
}

static const char *check_bind(const RdmaMr *window, const RdmaBind *bind)
{
    if (window->kind == RDMA_MR_WINDOW_1) {
        return bind->zero_based ? "a window of type 1 cannot be zero-based" :
               bind->length     ? check_region(window->pd, bind) :
                                  NULL;
    }
    return window->valid ? "a window of type 2 must be invalidated before it "
                           "is bound again" :
           bind->length  ? check_region(window->pd, bind) :
                           "a window of type 2 cannot be bound to 0 bytes";
}

const char *rdma_window_bind(const RdmaQp *qp, uint32_t key,
                             const RdmaBind *bind)
{
    RdmaMr *window = rdma_mr_take(qp->pd, key);
    const char *refusal =
        window && rdma_mr_is_window(window) ?
            check_bind(window, bind) :
            "its window is not of the QP's protection domain, or has gone";

    if (!refusal) {
        RDMA_STORE(window->key, key);
        window->valid = bind->length;
        window->access = bind->access & RDMA_ACCESS_REMOTE;
        window->iova = window->base = bind->zero_based ? 0 : bind->addr;
        window->length = bind->length;
        window->window.addr = bind->addr;
        window->window.region_key = bind->region_key;
        window->window.qpn = qp->number;
    }
    rdma_mr_put(window);
    return refusal;
}

RDMA_APART bool rdma_key_invalidate(const RdmaQp *qp, uint32_t key,
                                    bool by_peer)
{
    RdmaMr *window;
    bool allowed;

    if (rdma_context_is_kernel(qp->pd->context)) {
        return rdma_mr_invalidate(qp->pd, key);
    }
    window = rdma_mr_take(qp->pd, key);
    allowed = window && window->kind == RDMA_MR_WINDOW_2 &&
              window->key == key && (!by_peer || works_on(window, qp));
    if (allowed) {
        window->valid = false;
    }
    rdma_mr_put(window);
    return allowed;
}

bool rdma_window_is_bound_to(const RdmaMr *region)
{
    const RdmaMr *each;

    RDMA_TABLE_FOREACH(each, &region->pd->context->dev->mrs) {
        if (each->pd == region->pd && rdma_mr_is_window(each) && each->valid &&
            each->window.region_key == region->key) {
            return true;
        }
    }
    return false;
}
