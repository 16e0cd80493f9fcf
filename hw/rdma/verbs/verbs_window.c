/*
 * Fast registration, by memory windows.
 *
 * Each fast-registered region is a type 2 memory window, bound over pages from
 * the pin cache. The owner of such a window may choose the low byte of its key.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_window.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_stats.h"
#include "verbs_pin.h"
#include "verbs_retired.h"

/* The host's keys can clash with the device's own, but hardly ever twice. */
#define MAX_KEY_COLLISIONS 8

typedef struct VerbsWindow {
    struct ibv_mw *host; /* NULL once its QP has stopped, or after a load */
    VerbsPin *pin; /* while the region is valid */
    VerbsQp *vqp; /* the QP that last bound the window */
    GList link;
    bool bound;
    uint32_t invalidation; /* the latest, as a place in vqp's send queue */
    bool invalidated; /* by `invalidation`, which may not have completed */
} VerbsWindow;

static int allocate_host(void *opaque, void **made)
{
    const RdmaPd *guest_pd = opaque;
    VerbsBackend *verbs = rdma_verbs_of(guest_pd->context->dev);
    struct ibv_pd *pd = ((VerbsPd *)guest_pd->backend)->host;
    struct ibv_mw *clashes[MAX_KEY_COLLISIONS], *host = NULL;
    int count = 0, error = 0;

    while (!host && !error) {
        host = VERBS_UNLOCKED(verbs, ibv_alloc_mw(pd, IBV_MW_TYPE_2));
        if (!host) {
            error = rdma_verbs_host_error(verbs, "create a window", errno);
        } else if (!rdma_mr_key_is_free(verbs->base.dev, host->rkey) &&
                   !rdma_verbs_is_retired(verbs, VERBS_WINDOW, host)) {
            clashes[count++] = g_steal_pointer(&host);
            error = count == MAX_KEY_COLLISIONS ? ENOMEM : 0;
        }
    }
    while (count--) {
        VERBS_UNLOCKED(verbs, ibv_dealloc_mw(clashes[count]));
    }
    *made = host;
    return error;
}

int rdma_verbs_window_create(VerbsBackend *verbs, RdmaMr *mr)
{
    VerbsWindow *window = RDMA_NEW(verbs->base.dev, VerbsWindow, 1);
    int error = window ? 0 : ENOMEM;

    if (window && mr->restored) {
        rdma_verbs_retire_key(verbs, mr->key);
    } else if (window) {
        error = rdma_verbs_create_unretired(verbs, VERBS_WINDOW, allocate_host,
                                            mr->pd, (void **)&window->host);
    }
    if (error) {
        g_free(window);
        return error;
    }
    if (window->host) {
        mr->key = mr->rkey = window->host->rkey;
    }
    mr->backend = window;
    window->link.data = window;
    return 0;
}

static bool may_be_bound(const VerbsWindow *window)
{
    return window->vqp &&
           (window->bound ||
            (window->invalidated &&
             window->invalidation - window->vqp->sends_completed <
                 window->vqp->sends_posted - window->vqp->sends_completed));
}

static void leave_qp(VerbsWindow *window)
{
    if (window->vqp) {
        g_queue_unlink(&window->vqp->windows, &window->link);
    }
    window->vqp = NULL;
    window->bound = window->invalidated = false;
}

/* The pages stay registered for as long as the window may be bound. */
static void free_host(VerbsBackend *verbs, VerbsWindow *window)
{
    struct ibv_mw *host = g_steal_pointer(&window->host);
    VerbsPin *pin = g_steal_pointer(&window->pin);
    int error;

    leave_qp(window);
    error = host ? VERBS_UNLOCKED(verbs, ibv_dealloc_mw(host)) : 0;
    if (error) {
        rdma_verbs_host_error(verbs, "destroy a window", error);
    }
    g_clear_pointer(&pin, rdma_verbs_pin_put);
}

void rdma_verbs_window_destroy(VerbsBackend *verbs, RdmaMr *mr)
{
    free_host(verbs, mr->backend);
    g_free(mr->backend);
}

/*
 * A stopped QP invalidates nothing, and a bound window would keep the QP alive.
 */
void rdma_verbs_free_windows(VerbsQp *vqp)
{
    while (vqp->windows.head) {
        VerbsWindow *window = vqp->windows.head->data;

        if (may_be_bound(window)) {
            free_host(vqp->verbs, window);
        } else {
            leave_qp(window);
        }
    }
}

VerbsPin *rdma_verbs_window_pin(const RdmaMr *mr)
{
    return ((const VerbsWindow *)mr->backend)->pin;
}

/* Returns the region's window if this QP may change it. */
static VerbsWindow *window_for(const VerbsQp *vqp, const RdmaMr *mr)
{
    VerbsWindow *window =
        mr && mr->kind == RDMA_MR_FAST_REG ? mr->backend : NULL;

    return window && (window->vqp == vqp || !may_be_bound(window)) ? window :
                                                                     NULL;
}

static VerbsAction refuse(const VerbsQp *vqp, RdmaSendWr *wr)
{
    rdma_stats_guest_error(vqp->qp->dev, RDMA_STAT_bad_wqes,
                           "QP 0x%x: bad registration or invalidation",
                           vqp->qp->number);
    wr->status = RDMA_STATUS_MEMORY_MANAGEMENT;
    return VERBS_COMPLETE_LOCALLY;
}

static VerbsAction bind_window(VerbsQp *vqp, VerbsWindow *window,
                               const RdmaMr *mr, struct ibv_send_wr *host)
{
    int access = rdma_verbs_host_access(vqp->qp->dev,
                                        mr->access & ~RDMA_ACCESS_LOCAL_WRITE);

    if (!access) {
        return VERBS_COMPLETE_LOCALLY;
    }
    leave_qp(window);
    window->vqp = vqp;
    window->bound = true;
    g_queue_push_tail_link(&vqp->windows, &window->link);
    host->opcode = IBV_WR_BIND_MW;
    host->bind_mw.mw = window->host;
    host->bind_mw.rkey = mr->key;
    host->bind_mw.bind_info =
        (struct ibv_mw_bind_info){ rdma_verbs_pin_host(window->pin), mr->iova,
                                   mr->length, access };
    return VERBS_POST;
}

VerbsAction rdma_verbs_fast_register(VerbsQp *vqp, RdmaSendWr *wr,
                                     struct ibv_send_wr *host)
{
    RdmaPd *pd = vqp->qp->pd;
    RdmaMr *mr = rdma_mr_find(pd, wr->fast_reg.key);
    VerbsWindow *window = window_for(vqp, mr);
    GSList *pins = NULL;
    VerbsPin *pin;
    VerbsAction action;

    /* The region may have changed while the request waited for its pages. */
    if (!window || !window->host || window->pin ||
        !(wr->fast_reg.begun ? mr->valid :
                               rdma_mr_fast_register(pd, &wr->fast_reg))) {
        return refuse(vqp, wr);
    }
    wr->fast_reg.begun = true;
    if (!mr->length) {
        return VERBS_COMPLETE_LOCALLY;
    }
    pin = rdma_verbs_pin_region(mr);
    pins = pin ? g_slist_prepend(NULL, pin) : NULL;
    action = rdma_verbs_await_pins(vqp, &wr->pins, pins, !pin);
    if (action != VERBS_POST) {
        return action == VERBS_WAIT ? action : refuse(vqp, wr);
    }
    window->pin = rdma_verbs_pin_hold(pin);
    return bind_window(vqp, window, mr, host);
}

/*
 * Invalidating a window that is not bound crashes a Soft-RoCE host. So the
 * caller has seen every remote invalidation that the host has reported.
 */
VerbsAction rdma_verbs_invalidate(VerbsQp *vqp, RdmaSendWr *wr,
                                  struct ibv_send_wr *host)
{
    RdmaPd *pd = vqp->qp->pd;
    VerbsWindow *window = window_for(vqp, rdma_mr_find(pd, wr->imm_or_rkey));

    if (!window || !rdma_mr_invalidate(pd, wr->imm_or_rkey)) {
        return refuse(vqp, wr);
    }
    if (window->pin) {
        wr->pins = g_slist_prepend(wr->pins, g_steal_pointer(&window->pin));
    }
    if (!window->bound) {
        return VERBS_COMPLETE_LOCALLY;
    }
    window->bound = false;
    window->invalidated = true;
    window->invalidation = vqp->sends_posted;
    host->opcode = IBV_WR_LOCAL_INV;
    return VERBS_POST;
}

void rdma_verbs_invalidated_by_peer(RdmaPd *pd, uint32_t key)
{
    RdmaMr *mr = rdma_mr_find(pd, key);

    if (rdma_mr_invalidate(pd, key)) {
        VerbsWindow *window = mr->backend;

        window->bound = false;
        g_clear_pointer(&window->pin, rdma_verbs_pin_put);
    }
}
