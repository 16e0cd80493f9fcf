/*
 * The extended provider's calls. Each names only objects of the caller's
 * context, and no address: all pages come from regions that the kernel has
 * pinned.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_calls.h"

#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_mr_join.h"
#include "hw/rdma/core/rdma_multicast.h"
#include "hw/rdma/core/rdma_objects.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/core/rdma_window.h"
#include "hw/rdma/diag/rdma_failures.h"
#include "pvrdma_faults.h"
#include "pvrdma_requests.h"
#include "trace.h"
#include "hw/rdma/diag/rdma_faults.h"

G_STATIC_ASSERT(sizeof(PvrdmaCall) <= RDMA_PAGE_BYTES);

/* These give NULL for another context's object. */
static RdmaPd *pd_of(const RdmaContext *context, uint32_t handle)
{
    RdmaPd *pd = rdma_table_get(&context->dev->pds, handle);

    return pd && pd->context == context ? pd : NULL;
}

static RdmaQp *qp_of(const RdmaContext *context, uint32_t handle)
{
    RdmaQp *qp = rdma_table_get(&context->dev->qps, handle);

    return qp && qp->pd->context == context ? qp : NULL;
}

static RdmaCq *cq_of(const RdmaContext *context, uint32_t handle)
{
    RdmaCq *cq = rdma_table_get(&context->dev->cqs, handle);

    return cq && cq->context == context ? cq : NULL;
}

static RdmaSrq *srq_of(const RdmaContext *context, uint32_t handle)
{
    RdmaSrq *srq = rdma_table_get(&context->dev->srqs, handle);

    return srq && srq->pd->context == context ? srq : NULL;
}

static RdmaMr *region_of(const RdmaContext *context, uint32_t key)
{
    RdmaMr *mr = rdma_mr_of_context(context, key);

    return mr && mr->kind == RDMA_MR_USER ? mr : NULL;
}

static int query(RdmaContext *context, PvrdmaCall *call)
{
    RdmaDevice *dev = context->dev;
    const RdmaLimits *limits = &dev->limits;

    call->result.offer = (PvrdmaOffer){
        .now_ns = dev->host_ops->now_ns(dev->host),
        .max_mr_size = limits->max_joined_size,
        .features =
            (limits->unreliable_connections ? PVRDMA_OFFERS_UC : 0) |
            (limits->windows ? PVRDMA_OFFERS_WINDOWS : 0) |
            (dev->backend->ops->kick_recv ? 0 : PVRDMA_OFFERS_QUIET_RECEIVES) |
            (rdma_srq_can_resize(dev) ? PVRDMA_OFFERS_SRQ_RESIZE : 0) |
            (limits->sends_with_invalidate ? PVRDMA_OFFERS_SEND_WITH_INV : 0) |
            (limits->unaligned_iovas ? PVRDMA_OFFERS_UNALIGNED_IOVA : 0),
        .max_inline = RDMA_MAX_EMBEDDED_BYTES,
        .max_members = limits->multicast ? RDMA_MAX_MEMBERS : 0,
        .max_group_members = limits->multicast ? RDMA_MAX_GROUP_MEMBERS : 0,
    };
    return 0;
}

static void return_keys(const RdmaMr *mr, PvrdmaCall *call)
{
    call->result.lkey = mr->key;
    call->result.rkey = mr->rkey;
}

/* For a region or window that the kernel does not know of. */
static void return_new_keys(const RdmaMr *mr, PvrdmaCall *call)
{
    /* The handle's last owner may have gone with its PD. */
    pvrdma_creations_remove(&pvrdma_from_rdma(mr->pd->context->dev)->creations,
                            PVRDMA_COMMAND_CREATE_MR, mr->handle);
    return_keys(mr, call);
}

static int join(RdmaContext *context, PvrdmaCall *call)
{
    RdmaPd *pd = pd_of(context, call->object);
    RdmaMr *joined;
    int error;

    if (!pd || call->join.count > PVRDMA_MAX_PIECES) {
        return EINVAL;
    }
    error = rdma_mr_join(pd, call->join.keys, call->join.count, call->join.iova,
                         pvrdma_region_access(pd, call->join.access), &joined);
    if (!error) {
        return_new_keys(joined, call);
    }
    return error;
}

static int swap_keys(RdmaContext *context, PvrdmaCall *call)
{
    RdmaMr *first = region_of(context, call->object);
    RdmaMr *second = region_of(context, call->other_key);

    if (!first || !second || first == second) {
        return EINVAL;
    }
    rdma_mr_swap_keys(first, second);
    return_keys(second, call);
    return 0;
}

static int check_unbound(RdmaContext *context, PvrdmaCall *call)
{
    const RdmaMr *region = region_of(context, call->object);

    return !region ? EINVAL : rdma_window_is_bound_to(region) ? EBUSY : 0;
}

static int create_window(RdmaContext *context, PvrdmaCall *call)
{
    RdmaPd *pd = pd_of(context, call->object);
    RdmaMrInit init = { .kind = call->window_type == 1 ? RDMA_MR_WINDOW_1 :
                                                         RDMA_MR_WINDOW_2 };
    RdmaMr *window;
    int error;

    if (!pd || call->window_type < 1 || call->window_type > 2) {
        return EINVAL;
    }
    error = rdma_mr_create(pd, &init, &window);
    if (!error) {
        return_new_keys(window, call);
    }
    return error;
}

/*
 * A bind changes the key's low byte, so the PD and the rest of the key name the
 * window.
 */
static int destroy_window(RdmaContext *context, PvrdmaCall *call)
{
    RdmaPd *pd = pd_of(context, call->object);
    RdmaMr *window = pd ? rdma_mr_find(pd, call->other_key) : NULL;

    if (!window || !rdma_mr_is_window(window)) {
        return EINVAL;
    }
    rdma_mr_destroy(window);
    return 0;
}

static int change_membership(RdmaContext *context, PvrdmaCall *call)
{
    RdmaQp *qp = qp_of(context, call->object);
    RdmaGid group;
    int error;

    if (!qp) {
        return EINVAL;
    }
    memcpy(&group, call->group, sizeof(group));
    error = call->opcode == PVRDMA_CALL_ATTACH ?
                rdma_multicast_attach(qp, &group) :
                rdma_multicast_detach(qp, &group);
    call->result.groups = qp->groups;
    return error;
}

/* NULL if the region cannot hold such a ring. */
static PvrdmaRing *new_ring_in(const RdmaMr *region, uint32_t depth,
                               uint32_t entry_bytes)
{
    if (!region || region->iova != region->base) {
        return NULL;
    }
    return pvrdma_ring_new_in_pages(region->pd->context->dev, depth,
                                    entry_bytes, region->pages,
                                    region->length >> RDMA_PAGE_SHIFT);
}

/* The new ring's first entries are left for those of the old one. */
static int resize_cq(RdmaContext *context, PvrdmaCall *call)
{
    RdmaCq *cq = cq_of(context, call->object);
    RdmaMr *region = region_of(context, call->resize.key);
    PvrdmaRing *old, *ring;
    int error;

    if (!cq || cq->failed) {
        return EINVAL;
    }
    old = cq->queue;
    ring = new_ring_in(region, call->resize.depth, sizeof(PvrdmaCqe));
    call->result.entries = pvrdma_ring_unconsumed(old);
    error = ring ?
                rdma_cq_resize(cq, ring->depth, call->result.entries, region) :
                EINVAL;
    if (error) {
        g_free(ring);
        return error;
    }
    ring->watch = old->watch;
    cq->queue = ring;
    g_free(old);
    pvrdma_ring_start_at(ring, call->result.entries);
    return 0;
}

/*
 * The process has copied its waiting receives to the new ring. The device skips
 * those that it has taken from the old ring since.
 */
static int resize_srq(RdmaContext *context, PvrdmaCall *call)
{
    RdmaSrq *srq = srq_of(context, call->object);
    RdmaMr *region = region_of(context, call->resize.key);
    PvrdmaRing *old, *ring;
    uint32_t taken;
    int error;

    if (!srq) {
        return EINVAL;
    }
    old = srq->queue;
    ring = new_ring_in(region, call->resize.depth, old->entry_bytes);
    taken = pvrdma_ring_released_since(old, call->resize.first);
    error = ring && taken <= ring->depth ?
                rdma_srq_resize(srq, ring->depth, region) :
                EINVAL;
    if (error) {
        g_free(ring);
        return error;
    }
    srq->queue = ring;
    g_free(old);
    pvrdma_ring_skip(ring, taken);
    return 0;
}

static int modify_cq(RdmaContext *context, PvrdmaCall *call)
{
    RdmaCq *cq = cq_of(context, call->object);

    if (!cq) {
        return EINVAL;
    }
    cq->timestamps = call->modify.timestamps;
    rdma_cq_moderate(cq, call->modify.count, call->modify.period_us);
    return 0;
}

typedef struct Call {
    const char *name;
    int (*handler)(RdmaContext *context, PvrdmaCall *call);
    uint8_t operation; /* for a rule that fails the call, or 0 */
    const char
        *invalid; /* the cause of EINVAL, if a program's mistake can give it */
} Call;

static const Call calls[] = {
    [PVRDMA_CALL_QUERY] = { "QUERY", query, 0, NULL },
    [PVRDMA_CALL_JOIN] = { "JOIN", join, 0,
                           "the region is too large, its iova wraps, or its "
                           "access flags do not go together" },
    [PVRDMA_CALL_SWAP_KEYS] = { "SWAP_KEYS", swap_keys, 0, NULL },
    [PVRDMA_CALL_CHECK_UNBOUND] = { "CHECK_UNBOUND", check_unbound, 0, NULL },
    [PVRDMA_CALL_CREATE_WINDOW] = { "ALLOC_MW", create_window,
                                    RDMA_FAULT_ON_ALLOC_MW,
                                    "a window's type is 1 or 2" },
    [PVRDMA_CALL_DESTROY_WINDOW] = { "DEALLOC_MW", destroy_window, 0, NULL },
    [PVRDMA_CALL_ATTACH] = { "ATTACH_MCAST", change_membership,
                             RDMA_FAULT_ON_ATTACH_MCAST,
                             "only a UD QP can join a group, and the GID must "
                             "be a multicast address" },
    [PVRDMA_CALL_DETACH] = { "DETACH_MCAST", change_membership, 0,
                             "the QP is not in that group" },
    [PVRDMA_CALL_RESIZE_CQ] = { "RESIZE_CQ", resize_cq, RDMA_FAULT_ON_RESIZE_CQ,
                                "the CQ has failed, or holds more completions "
                                "than would fit" },
    [PVRDMA_CALL_MODIFY_CQ] = { "MODIFY_CQ", modify_cq, 0, NULL },
    [PVRDMA_CALL_RESIZE_SRQ] = { "RESIZE_SRQ", resize_srq, 0,
                                 "the SRQ has failed, or its limit is above "
                                 "the new size" },
};

static void note_failure(RdmaDevice *dev, const Call *call, int error)
{
    g_autofree char *what = g_strconcat(call->name, " failed", NULL);

    rdma_stats_guest_error(dev, RDMA_STAT_bad_commands, "%s: %s", what,
                           g_strerror(error));
    if (error == EBUSY) {
        rdma_failures_note(dev, RDMA_FAILURE_OTHER, 0,
                           "a region could not be released",
                           "a memory window is still bound to it");
    } else if (call->invalid) {
        rdma_failures_note(dev, RDMA_FAILURE_OTHER, 0, what, "%s",
                           error == EINVAL ? call->invalid :
                           error == ENOMEM ? "the device has no more of these, "
                                             "or no more of max-host-memory" :
                                             g_strerror(error));
    }
}

static int run_handler(Pvrdma *pv, RdmaContext *context, PvrdmaCall *copy)
{
    const Call *call;
    int error;

    if (copy->opcode >= G_N_ELEMENTS(calls) || !calls[copy->opcode].handler) {
        return ENOSYS;
    }
    call = &calls[copy->opcode];
    error = call->operation ?
                pvrdma_inject_call(pv, call->operation, call->name) :
                0;
    if (error) {
        return error;
    }
    error = call->handler(context, copy);
    trace_pvrdma_command(call->name, error);
    if (error) {
        note_failure(&pv->rdma, call, error);
    }
    return error;
}

/* Only jobs destroy regions, and no call destroys one, so `channel` stays. */
static bool run_call(Pvrdma *pv, RdmaContext *context, uint32_t key)
{
    const RdmaMr *channel = region_of(context, key);
    RdmaDevice *dev = &pv->rdma;
    PvrdmaCall call;
    uint64_t page;

    if (!channel || channel->iova != channel->base ||
        !rdma_mr_grants(channel, key, channel->iova, sizeof(call),
                        RDMA_ACCESS_LOCAL_WRITE)) {
        return false;
    }
    page = channel->pages[0];
    if (!rdma_dma_read(dev, page, &call, sizeof(call))) {
        return false;
    }
    /* The process may ring again for a call that has run meanwhile. */
    if (call.status != PVRDMA_CALL_PENDING) {
        return true;
    }
    memset(&call.result, 0, sizeof(call.result));
    call.status = run_handler(pv, context, &call);
    return rdma_dma_write(dev, page + offsetof(PvrdmaCall, result),
                          &call.result, sizeof(call.result)) &&
           rdma_dma_store_index(dev, page + offsetof(PvrdmaCall, status),
                                call.status);
}

void pvrdma_calls_run(Pvrdma *pv)
{
    if (!RDMA_TAKE(pv->has_calls)) {
        return;
    }
    for (uint32_t handle = 0; handle < PVRDMA_CONTEXTS; handle++) {
        RdmaContext *context = rdma_table_get(&pv->rdma.contexts, handle);
        uint32_t key = RDMA_TAKE(pv->calls[handle]);

        if (key && context && context->extended &&
            !run_call(pv, context, key)) {
            rdma_stats_guest_error(
                &pv->rdma, RDMA_STAT_bad_doorbells,
                "key 0x%x is not of a page that can hold a call", key);
        }
    }
}

bool pvrdma_calls_ring(Pvrdma *pv, uint32_t handle, uint32_t value)
{
    RdmaContext *context = rdma_table_get(&pv->rdma.contexts, handle);

    if (!context || rdma_context_is_kernel(context)) {
        return false;
    }
    /* While the context has no object, nothing else reads the flag. */
    if (value == PVRDMA_CALL_ANNOUNCE && !context->users) {
        RDMA_STORE(context->extended, true);
    } else {
        RDMA_STORE(pv->calls[handle], value);
        RDMA_STORE(pv->has_calls, true);
    }
    return RDMA_LOAD(context->extended);
}
