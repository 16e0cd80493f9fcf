/*
 * Passing send requests to the host, and completing them in order.
 *
 * A request that the host must not see (a bad one, a MAD, a datagram to
 * nowhere) waits as `unposted` until all earlier requests have completed. The
 * last request of each batch is signalled on the host, so that the device
 * always learns when they have.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_send.h"

#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/core/rdma_work.h"
#include "verbs_ah.h"
#include "verbs_inline.h"
#include "verbs_mad.h"
#include "verbs_mr.h"
#include "verbs_pin.h"
#include "verbs_port.h"
#include "verbs_recv.h"
#include "verbs_window.h"

/* Bounds the time that one call holds the lock. */
#define BATCHES_PER_CALL 8

typedef struct Batch {
    int count;
    struct ibv_send_wr wrs[VERBS_BATCH];
    struct ibv_sge sges[VERBS_BATCH][RDMA_MAX_SGE];
} Batch;

static VerbsAction fail(RdmaSendWr *wr, RdmaStatus status)
{
    wr->status = status;
    return VERBS_COMPLETE_LOCALLY;
}

static VerbsAction address_datagram(VerbsQp *vqp, RdmaSendWr *wr,
                                    struct ibv_send_wr *host)
{
    if (!wr->resource) {
        const VerbsGid *source =
            rdma_verbs_source(vqp->verbs, &wr->ud.route.sgid);

        if (!source) {
            return fail(wr, RDMA_STATUS_LOCAL_QP_OP);
        }
        wr->resource = rdma_verbs_ah_get(vqp, source, &wr->ud.route);
    }
    if (!wr->resource) {
        return VERBS_WAIT;
    }
    host->wr.ud.remote_qpn = wr->ud.qpn;
    host->wr.ud.remote_qkey = wr->ud.qkey;
    switch (rdma_verbs_ah_use(wr->resource, vqp, &host->wr.ud.ah)) {
    case VERBS_AH_READY:
        return VERBS_POST;
    case VERBS_AH_PENDING:
        return VERBS_WAIT;
    default:
        return VERBS_COMPLETE_LOCALLY;
    }
}

/* Adapters want exactly eight bytes, and some refuse to send a bad address. */
static VerbsAction set_atomic(const VerbsQp *vqp, RdmaSendWr *wr,
                              struct ibv_send_wr *host)
{
    bool add = wr->opcode == RDMA_OP_FETCH_ADD;
    uint32_t left = RDMA_ATOMIC_BYTES;

    if (wr->remote.addr % RDMA_ATOMIC_BYTES) {
        return fail(wr, RDMA_STATUS_REMOTE_INVALID_REQUEST);
    }
    for (host->num_sge = 0; left; host->num_sge++) {
        struct ibv_sge *sge = &host->sg_list[host->num_sge];

        sge->length = MIN(sge->length, left);
        left -= sge->length;
    }
    if (host->num_sge > 1 && !vqp->verbs->provider->splits_atomic_results) {
        return fail(wr, RDMA_STATUS_LOCAL_LENGTH);
    }
    wr->data.length = RDMA_ATOMIC_BYTES;
    host->opcode =
        add ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
    host->wr.atomic.remote_addr = wr->remote.addr;
    host->wr.atomic.rkey = wr->remote.rkey;
    host->wr.atomic.compare_add =
        add ? wr->remote.swap_or_add : wr->remote.compare;
    host->wr.atomic.swap = wr->remote.swap_or_add;
    return VERBS_POST;
}

/* Storage protocols let the receiver invalidate its key itself. */
static enum ibv_wr_opcode send_opcode(const VerbsQp *vqp, const RdmaSendWr *wr)
{
    if (wr->imm_inv == RDMA_WITH_INV &&
        vqp->qp->dev->limits.sends_with_invalidate) {
        return IBV_WR_SEND_WITH_INV;
    }
    return wr->imm_inv == RDMA_WITH_IMM ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
}

/* Some providers refuse a flag where it has no meaning. */
static unsigned send_flags(const RdmaQp *qp, const RdmaSendWr *wr)
{
    bool takes_receive =
        wr->opcode == RDMA_OP_SEND || wr->imm_inv == RDMA_WITH_IMM;

    return (wr->signalled || qp->signal_all ? IBV_SEND_SIGNALED : 0) |
           (wr->solicited && takes_receive ? IBV_SEND_SOLICITED : 0) |
           (wr->fenced && qp->type == RDMA_QP_RC ? IBV_SEND_FENCE : 0);
}

static VerbsAction set_operation(VerbsQp *vqp, RdmaSendWr *wr,
                                 struct ibv_send_wr *host)
{
    switch (wr->opcode) {
    case RDMA_OP_SEND:
        host->opcode = send_opcode(vqp, wr);
        return rdma_qp_is_connected(vqp->qp) ? VERBS_POST :
                                               address_datagram(vqp, wr, host);
    case RDMA_OP_WRITE:
    case RDMA_OP_READ:
        host->opcode = wr->opcode == RDMA_OP_READ ? IBV_WR_RDMA_READ :
                       wr->imm_inv                ? IBV_WR_RDMA_WRITE_WITH_IMM :
                                                    IBV_WR_RDMA_WRITE;
        host->wr.rdma.remote_addr = wr->remote.addr;
        host->wr.rdma.rkey = wr->remote.rkey;
        return VERBS_POST;
    case RDMA_OP_COMPARE_SWAP:
    case RDMA_OP_FETCH_ADD:
        return set_atomic(vqp, wr, host);
    case RDMA_OP_FAST_REG:
        return rdma_verbs_fast_register(vqp, wr, host);
    default:
        return rdma_verbs_invalidate(vqp, wr, host);
    }
}

static VerbsAction prepare(VerbsQp *vqp, RdmaSendWr *wr,
                           struct ibv_send_wr *host, struct ibv_sge *sges)
{
    const RdmaQp *qp = vqp->qp;
    bool writes =
        wr->opcode == RDMA_OP_READ || rdma_opcode_is_atomic(wr->opcode);

    VerbsAction action = VERBS_POST;

    if (!vqp->host && (vqp->verbs->receivers_waiting || vqp->verbs->claiming)) {
        rdma_verbs_wait_in(vqp, &vqp->verbs->waiting_for_receivers);
        return VERBS_WAIT;
    }
    if (wr->status != RDMA_STATUS_OK || !vqp->host || vqp->unposted_is_done) {
        return VERBS_COMPLETE_LOCALLY;
    }
    /* An invalidation goes first in a batch, just after the CQs are drained. */
    if (wr->opcode == RDMA_OP_LOCAL_INV && !vqp->may_invalidate) {
        if (wr == qp->oldest_send) {
            rdma_verbs_wake(vqp);
        }
        return VERBS_WAIT;
    }
    vqp->may_invalidate = false;
    *host = (struct ibv_send_wr){
        .wr_id = rdma_verbs_work_id(VERBS_WORK_SEND, qp->handle, vqp->epoch,
                                    vqp->sends_posted),
        .sg_list = sges,
        .send_flags = send_flags(qp, wr),
        .invalidate_rkey = wr->imm_or_rkey, /* or the immediate data */
    };
    if (wr->payload || wr->embedded) {
        host->num_sge = 1;
        action = rdma_verbs_place_inline(vqp, wr, sges);
    } else if (wr->opcode != RDMA_OP_FAST_REG &&
               wr->opcode != RDMA_OP_LOCAL_INV) {
        action = rdma_verbs_translate(qp->pd, vqp, &wr->pins, &wr->data,
                                      writes ? RDMA_ACCESS_LOCAL_WRITE :
                                               RDMA_ACCESS_LOCAL_READ,
                                      sges, &host->num_sge);
    }
    if (action != VERBS_POST) {
        return action == VERBS_WAIT ? action :
                                      fail(wr, RDMA_STATUS_LOCAL_PROTECTION);
    }
    action = set_operation(vqp, wr, host);
    vqp->unposted_is_done = action == VERBS_COMPLETE_LOCALLY;
    return action;
}

static void post(VerbsQp *vqp, Batch *batch)
{
    struct ibv_send_wr *bad;
    int error;

    if (!batch->count) {
        return;
    }
    for (int i = 1; i < batch->count; i++) {
        batch->wrs[i - 1].next = &batch->wrs[i];
    }
    batch->wrs[batch->count - 1].send_flags |= IBV_SEND_SIGNALED;
    error = ibv_post_send(vqp->host, batch->wrs, &bad);
    /* libibverbs leaves it to the caller to record a window's new key. */
    for (int i = 0; i < batch->count; i++) {
        if (batch->wrs[i].opcode == IBV_WR_BIND_MW) {
            batch->wrs[i].bind_mw.mw->rkey = batch->wrs[i].bind_mw.rkey;
        }
    }
    if (error) {
        rdma_verbs_host_error(vqp->verbs, "post a send", error);
        rdma_qp_fail(vqp->qp, RDMA_EVENT_QP_FATAL);
    }
}

static void release(RdmaSendWr *wr)
{
    g_clear_pointer(&wr->resource, rdma_verbs_ah_put);
    rdma_verbs_pins_put(&wr->pins);
}

static void complete_oldest(VerbsQp *vqp, RdmaStatus status)
{
    release(vqp->qp->oldest_send);
    rdma_qp_complete_send(vqp->qp, status);
}

static void complete_locally(VerbsQp *vqp)
{
    const RdmaSendWr *wr = g_steal_pointer(&vqp->unposted);
    RdmaStatus status = wr->status;

    vqp->unposted_is_done = false;
    if (status == RDMA_STATUS_OK && !vqp->host) {
        status = rdma_verbs_send_mad(vqp, wr);
    } else if (status == RDMA_STATUS_OK && !rdma_qp_is_connected(vqp->qp)) {
        rdma_stats_note(vqp->qp->dev, RDMA_STAT_tx_drop_unreachable,
                        vqp->qp->number, wr->ud.qpn);
    }
    complete_oldest(vqp, status);
}

/* Returns true if more can be done at once. */
static bool post_batch(VerbsQp *vqp)
{
    RdmaQp *qp = vqp->qp;
    VerbsAction action = VERBS_POST;
    RDMA_UNINITIALIZED Batch batch;

    if (qp->attr.state != RDMA_QP_RTS && qp->attr.state != RDMA_QP_SQD) {
        return false;
    }
    for (batch.count = 0; batch.count < VERBS_BATCH; batch.count++) {
        RdmaSendWr *wr = vqp->unposted ?: rdma_qp_next_send(qp);

        if (!wr) {
            break;
        }
        action =
            prepare(vqp, wr, &batch.wrs[batch.count], batch.sges[batch.count]);
        vqp->unposted = action == VERBS_POST ? NULL : wr;
        if (vqp->unposted) {
            break;
        }
        vqp->sends_posted++;
        rdma_thread(qp->dev)->stats[RDMA_STAT_verbs_sends]++;
        rdma_thread(qp->dev)->stats[RDMA_STAT_verbs_send_bytes] +=
            wr->data.length;
    }
    post(vqp, &batch);
    if (action == VERBS_COMPLETE_LOCALLY && qp->oldest_send == vqp->unposted) {
        complete_locally(vqp);
        return true;
    }
    return batch.count == VERBS_BATCH;
}

void rdma_verbs_post_sends(VerbsQp *vqp)
{
    rdma_verbs_wait_in(vqp, NULL);
    /* The guest's kernel skips a receive doorbell when a chain fails. */
    if (vqp->qp->attr.state != RDMA_QP_RESET &&
        vqp->qp->attr.state != RDMA_QP_ERROR) {
        rdma_verbs_kick_recv(vqp->qp);
    }
    if (vqp->recv_waits) {
        return;
    }
    for (int i = 0; i < BATCHES_PER_CALL; i++) {
        if (!post_batch(vqp)) {
            return;
        }
    }
    rdma_verbs_wake(vqp);
}

void rdma_verbs_send_completed(VerbsQp *vqp, uint32_t index, RdmaStatus status)
{
    uint32_t before = (index - vqp->sends_completed) & VERBS_INDEX_MASK;

    if (before >= vqp->sends_posted - vqp->sends_completed) {
        return;
    }
    vqp->sends_completed += before + 1;
    while (before--) {
        complete_oldest(vqp, RDMA_STATUS_OK);
    }
    /* Even a datagram's error fails the QP: hosts differ in the QP's state. */
    if (status != RDMA_STATUS_OK) {
        rdma_qp_fail(vqp->qp, RDMA_EVENT_NONE);
    }
    complete_oldest(vqp, status);
    if (vqp->recv_waits ||
        (vqp->unposted && vqp->unposted == vqp->qp->oldest_send)) {
        rdma_verbs_post_sends(vqp);
    }
}

void rdma_verbs_cancel_sends(VerbsQp *vqp)
{
    rdma_verbs_wait_in(vqp, NULL);
    for (RdmaSendWr *wr = vqp->qp->oldest_send; wr; wr = wr->next) {
        release(wr);
    }
    vqp->unposted = NULL;
    vqp->unposted_is_done = false;
    vqp->sends_posted = vqp->sends_completed = 0;
}
