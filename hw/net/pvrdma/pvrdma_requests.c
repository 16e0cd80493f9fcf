/*
 * Work requests: copied from the guest's rings, and put in the core's terms.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_requests.h"

#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_stats.h"

/* rdma-core passes on libibverbs' opcode unchanged, and drops the key. */
#define USER_SEND_WITH_INV 9

enum {
    KERNEL = 1 << 0,
    STOCK = 1 << 1,
    EXTENDED = 1 << 2,
    ANYONE = KERNEL | STOCK | EXTENDED,
};

typedef struct WqeOpcode {
    uint8_t posters;
    RdmaOpcode opcode;
    RdmaImmInv imm_inv;
} WqeOpcode;

/*
 * A process could name raw DMA addresses in a fast registration, and the stock
 * provider drops the key of an invalidation.
 */
static const WqeOpcode wqe_opcodes[] = {
    [PVRDMA_WQE_RDMA_WRITE] = { ANYONE, RDMA_OP_WRITE, RDMA_NO_IMM_INV },
    [PVRDMA_WQE_RDMA_WRITE_WITH_IMM] = { ANYONE, RDMA_OP_WRITE, RDMA_WITH_IMM },
    [PVRDMA_WQE_SEND] = { ANYONE, RDMA_OP_SEND, RDMA_NO_IMM_INV },
    [PVRDMA_WQE_SEND_WITH_IMM] = { ANYONE, RDMA_OP_SEND, RDMA_WITH_IMM },
    [PVRDMA_WQE_RDMA_READ] = { ANYONE, RDMA_OP_READ, RDMA_NO_IMM_INV },
    [PVRDMA_WQE_ATOMIC_CMP_AND_SWP] = { ANYONE, RDMA_OP_COMPARE_SWAP,
                                        RDMA_NO_IMM_INV },
    [PVRDMA_WQE_ATOMIC_FETCH_AND_ADD] = { ANYONE, RDMA_OP_FETCH_ADD,
                                          RDMA_NO_IMM_INV },
    [PVRDMA_WQE_SEND_WITH_INV] = { KERNEL | EXTENDED, RDMA_OP_SEND,
                                   RDMA_WITH_INV },
    [PVRDMA_WQE_LOCAL_INV] = { KERNEL | EXTENDED, RDMA_OP_LOCAL_INV,
                               RDMA_NO_IMM_INV },
    [PVRDMA_WQE_FAST_REG_MR] = { KERNEL, RDMA_OP_FAST_REG, RDMA_NO_IMM_INV },
    [PVRDMA_WQE_BIND] = { EXTENDED, RDMA_OP_BIND, RDMA_NO_IMM_INV },
};

static const struct {
    uint32_t guest;
    uint32_t ours;
} rights[] = {
    { PVRDMA_RIGHT_LOCAL_WRITE, RDMA_ACCESS_LOCAL_WRITE },
    { PVRDMA_RIGHT_REMOTE_WRITE, RDMA_ACCESS_REMOTE_WRITE },
    { PVRDMA_RIGHT_REMOTE_READ, RDMA_ACCESS_REMOTE_READ },
    { PVRDMA_RIGHT_REMOTE_ATOMIC, RDMA_ACCESS_REMOTE_ATOMIC },
};

/* The other flags are hints, or rights that nothing here can use. */
uint32_t pvrdma_access_from_guest(uint32_t flags)
{
    uint32_t access = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(rights); i++) {
        access |= flags & rights[i].guest ? rights[i].ours : 0;
    }
    return access;
}

uint32_t pvrdma_region_access(const RdmaPd *pd, uint32_t flags)
{
    bool binds = flags & PVRDMA_RIGHT_WINDOW_BIND && pd->context->extended &&
                 pd->context->dev->limits.windows;

    return pvrdma_access_from_guest(flags) |
           (binds ? RDMA_ACCESS_WINDOW_BIND : 0);
}

uint32_t pvrdma_access_to_guest(uint32_t access)
{
    uint32_t flags = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(rights); i++) {
        flags |= access & rights[i].ours ? rights[i].guest : 0;
    }
    return flags;
}

uint32_t pvrdma_wqe_bytes(bool send, uint32_t max_sge)
{
    return (send ? sizeof(PvrdmaSendWqe) : sizeof(PvrdmaRecvWqe)) +
           max_sge * sizeof(PvrdmaSge);
}

PvrdmaRing *pvrdma_work_ring_new(Pvrdma *pv, PvrdmaRingLayout layout,
                                 uint32_t max_sge)
{
    if (layout.depth > pv->rdma.limits.max_wr ||
        max_sge > pv->rdma.limits.max_sge) {
        return NULL;
    }
    layout.entry_bytes = pvrdma_wqe_bytes(layout.is_send_queue, max_sge);
    return pvrdma_ring_new(&pv->rdma, &layout);
}

/* `room` is the number of bytes of SGEs that were copied from the ring. */
static RdmaStatus decode_sges(const PvrdmaSge *sges, uint32_t count,
                              size_t room, RdmaSgList *list)
{
    list->count = 0;
    list->length = 0;
    if (count > room / sizeof(*sges)) {
        return RDMA_STATUS_LOCAL_QP_OP;
    }
    for (; list->count < count; list->count++) {
        const PvrdmaSge *sge = &sges[list->count];

        list->sge[list->count] = (RdmaSge){ sge->addr, sge->length, sge->lkey };
        list->length += sge->length;
    }
    return RDMA_STATUS_OK;
}

static void decode_destination(const PvrdmaSendWqe *wqe, RdmaSendWr *wr)
{
    const PvrdmaAddressVector *av = &wqe->wr.ud.av;
    RdmaRoute *route = &wr->ud.route;

    wr->ud.qpn = wqe->wr.ud.remote_qpn;
    wr->ud.qkey = wqe->wr.ud.remote_qkey;
    memcpy(&route->dgid, av->dgid, sizeof(route->dgid));
    memcpy(route->dmac, av->dmac, sizeof(route->dmac));
    route->sgid_index = av->gid_index;
    route->hop_limit = av->hop_limit;
    route->traffic_class = av->sl_tclass_flowlabel >> PVRDMA_AV_CLASS_SHIFT;
    route->service_level =
        av->sl_tclass_flowlabel >> PVRDMA_AV_LEVEL_SHIFT & RDMA_MAX_PRIORITY;
    route->flow_label = av->sl_tclass_flowlabel & RDMA_FLOW_LABEL_MASK;
}

static RdmaBind decode_bind(const PvrdmaSendWqe *wqe)
{
    PvrdmaBind bind;

    memcpy(&bind, &wqe->wr, sizeof(bind));
    return (RdmaBind){ bind.addr, bind.length, bind.region_key,
                       pvrdma_access_from_guest(bind.access), bind.zero_based };
}

static void decode_operands(const PvrdmaSendWqe *wqe, RdmaSendWr *wr)
{
    switch (wr->opcode) {
    case RDMA_OP_WRITE:
    case RDMA_OP_READ:
        wr->remote.addr = wqe->wr.rdma.remote_addr;
        wr->remote.rkey = wqe->wr.rdma.rkey;
        break;
    case RDMA_OP_COMPARE_SWAP:
    case RDMA_OP_FETCH_ADD:
        wr->remote.addr = wqe->wr.atomic.remote_addr;
        wr->remote.rkey = wqe->wr.atomic.rkey;
        if (wr->opcode == RDMA_OP_FETCH_ADD) {
            wr->remote.swap_or_add = wqe->wr.atomic.compare_add;
        } else {
            wr->remote.compare = wqe->wr.atomic.compare_add;
            wr->remote.swap_or_add = wqe->wr.atomic.swap;
        }
        break;
    case RDMA_OP_FAST_REG:
        wr->fast_reg = (RdmaFastReg){
            .iova = wqe->wr.fast_reg.iova_start,
            .page_list = wqe->wr.fast_reg.pl_pdir_dma,
            .page_count = wqe->wr.fast_reg.page_list_len,
            .length = wqe->wr.fast_reg.length,
            .access = pvrdma_access_from_guest(wqe->wr.fast_reg.access_flags),
            .key = wqe->wr.fast_reg.rkey,
        };
        if (wqe->wr.fast_reg.page_shift != RDMA_PAGE_SHIFT) {
            wr->status = RDMA_STATUS_MEMORY_MANAGEMENT;
        }
        break;
    case RDMA_OP_BIND:
        wr->bind = decode_bind(wqe);
        break;
    default:
        break;
    }
}

static const WqeOpcode *decode_opcode(const RdmaQp *qp, uint32_t opcode)
{
    const RdmaContext *context = qp->pd->context;
    unsigned poster = context->extended               ? EXTENDED :
                      rdma_context_is_kernel(context) ? KERNEL :
                                                        STOCK;

    /* Storage protocols let the receiver invalidate its key itself. */
    if (opcode == USER_SEND_WITH_INV && poster == STOCK &&
        qp->type == RDMA_QP_RC) {
        opcode = PVRDMA_WQE_SEND;
    }
    if (opcode >= G_N_ELEMENTS(wqe_opcodes) ||
        !(wqe_opcodes[opcode].posters & poster)) {
        return NULL;
    }
    if (opcode >= PVRDMA_WQE_SEND_WITH_INV && poster == EXTENDED &&
        !(opcode == PVRDMA_WQE_SEND_WITH_INV ?
              qp->dev->limits.sends_with_invalidate :
              qp->dev->limits.windows)) {
        return NULL;
    }
    return &wqe_opcodes[opcode];
}

/*
 * The slot is the device's until the request completes, so the payload stays
 * there.
 */
static void decode_embedded(RdmaQp *qp, uint32_t length, uint32_t index,
                            RdmaSendWr *wr)
{
    wr->data.count = 0;
    wr->data.length = 0;
    if (length > qp->cap.max_inline || wr->opcode > RDMA_OP_WRITE) {
        wr->status = rdma_qp_blame(qp, RDMA_STATUS_LOCAL_QP_OP,
                                   "its %u inline bytes are more than "
                                   "max_inline_data, or it is no SEND or WRITE",
                                   length);
    } else if (length) {
        wr->data.length = length;
        wr->embedded =
            pvrdma_ring_slot(qp->send_queue, index) + sizeof(PvrdmaSendWqe);
    }
}

/* With a polled doorbell, the guest may reuse the buffer before we read it. */
static RDMA_APART void decode_inline(RdmaQp *qp, RdmaSendWr *wr)
{
    static const char cause[] =
        "doorbells=polled cannot read its data in time: use doorbells=trapped, "
        "or leave the flag out";

    wr->inlined = wr->data.length && wr->opcode <= RDMA_OP_WRITE;
    if (wr->inlined && pvrdma_doorbells_are_polled(qp->pd->context)) {
        wr->status = rdma_qp_blame(qp, RDMA_STATUS_LOCAL_QP_OP,
                                   "it has IBV_SEND_INLINE, and %s", cause);
        rdma_stats_warn(
            qp->dev, "a request with IBV_SEND_INLINE has failed, as %s", cause);
    }
}

typedef struct SendCopy {
    PvrdmaSendWqe wqe;
    PvrdmaSge sges[RDMA_MAX_SGE];
} SendCopy;

static void decode_send(RdmaQp *qp, const SendCopy *copy, uint32_t index,
                        RdmaSendWr *wr)
{
    const PvrdmaRing *ring = qp->send_queue;
    const PvrdmaSendWqe *wqe = &copy->wqe;
    const WqeOpcode *decoded = decode_opcode(qp, wqe->opcode);

    wr->id = wqe->wr_id;
    if (!decoded) {
        wr->status = rdma_qp_blame(
            qp, RDMA_STATUS_LOCAL_QP_OP,
            "its opcode is %u, which this driver cannot pass on", wqe->opcode);
        return;
    }
    wr->opcode = decoded->opcode;
    wr->imm_inv = decoded->imm_inv;
    wr->imm_or_rkey = wqe->ex;
    wr->signalled = wqe->send_flags & PVRDMA_WQE_FLAG_SIGNALED;
    wr->solicited = wqe->send_flags & PVRDMA_WQE_FLAG_SOLICITED;
    wr->fenced = wqe->send_flags & PVRDMA_WQE_FLAG_FENCE;
    wr->status = decode_sges(copy->sges, wqe->num_sge,
                             ring->entry_bytes - sizeof(*wqe), &wr->data);
    if (G_UNLIKELY(wr->status != RDMA_STATUS_OK)) {
        rdma_qp_blame(qp, wr->status,
                      "it has %u SGEs, and the QP's max_send_sge is %u",
                      wqe->num_sge, qp->cap.max_send_sge);
    }
    if (wqe->send_flags & PVRDMA_WQE_FLAG_EMBEDDED &&
        qp->pd->context->extended) {
        decode_embedded(qp, wqe->total_len, index, wr);
    } else if (wqe->send_flags & PVRDMA_WQE_FLAG_INLINE) {
        decode_inline(qp, wr);
    }
    if (rdma_qp_is_connected(qp)) {
        decode_operands(wqe, wr);
    } else {
        decode_destination(wqe, wr);
    }
}

RDMA_FLATTEN RdmaQueueResult pvrdma_fetch_send(RdmaQp *qp, RdmaSendWr *wr,
                                               uint32_t *left)
{
    RDMA_UNINITIALIZED SendCopy copy;
    PvrdmaRing *ring = qp->send_queue;
    RdmaQueueResult result =
        pvrdma_ring_fetch(ring, &copy, pvrdma_wqe_bytes(true, 1), left);

    if (result == RDMA_QUEUE_OK) {
        decode_send(qp, &copy, ring->fetched - 1, wr);
    }
    return result;
}

RDMA_FLATTEN RdmaQueueResult pvrdma_peek_send(RdmaQp *qp, uint32_t skip,
                                              RdmaSendWr *wr, uint32_t *left)
{
    RDMA_UNINITIALIZED SendCopy copy;
    PvrdmaRing *ring = qp->send_queue;
    RdmaQueueResult result =
        pvrdma_ring_peek(ring, skip, &copy, pvrdma_wqe_bytes(true, 1), left);

    if (result == RDMA_QUEUE_OK) {
        decode_send(qp, &copy, ring->fetched + skip, wr);
    }
    return result;
}

typedef struct RecvCopy {
    PvrdmaRecvWqe wqe;
    PvrdmaSge sges[RDMA_MAX_SGE];
} RecvCopy;

static void decode_recv(const PvrdmaRing *ring, const RecvCopy *copy,
                        RdmaRecvWr *wr)
{
    wr->id = copy->wqe.wr_id;
    wr->status = decode_sges(copy->sges, copy->wqe.num_sge,
                             ring->entry_bytes - sizeof(copy->wqe), &wr->data);
}

RDMA_FLATTEN RdmaQueueResult pvrdma_fetch_recv(void *queue, RdmaRecvWr *wr,
                                               uint32_t *left)
{
    RDMA_UNINITIALIZED RecvCopy copy;
    RdmaQueueResult result =
        pvrdma_ring_fetch(queue, &copy, pvrdma_wqe_bytes(false, 1), left);

    if (result == RDMA_QUEUE_OK) {
        decode_recv(queue, &copy, wr);
    }
    return result;
}

RdmaQueueResult pvrdma_peek_recv(void *queue, uint32_t skip, RdmaRecvWr *wr)
{
    RDMA_UNINITIALIZED RecvCopy copy;
    uint32_t left;
    RdmaQueueResult result =
        pvrdma_ring_peek(queue, skip, &copy, pvrdma_wqe_bytes(false, 1), &left);

    if (result == RDMA_QUEUE_OK) {
        decode_recv(queue, &copy, wr);
    }
    return result;
}
