/*
 * WQEs, CQEs and events: translation between the guest's and hw/rdma's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/rdma_cq.h"
#include "hw/rdma/rdma_pd.h"
#include "hw/rdma/rdma_srq.h"
#include "pvrdma_internal.h"
#include "pvrdma_pages.h"

/* rdma-core passes libibverbs' own number on, and leaves the key behind. */
#define USER_SEND_WITH_INV 9
/* A process gets no header type, so UCX reads one from the SL. */
#define USER_SL_IPV6 1
#define USER_SL_IPV4 2

typedef struct WqeMeaning {
    enum {
        NOBODY,
        KERNEL_ONLY,
        ANYONE
    } allowed;
    RdmaOpcode opcode;
    RdmaExtra extra;
} WqeMeaning;

/*
 * A process could name raw DMA addresses in a fast registration, and its
 * library drops the key of an invalidation.
 */
static const WqeMeaning wqe_meanings[] = {
    [PVRDMA_WQE_RDMA_WRITE] = { ANYONE, RDMA_OP_WRITE, RDMA_EXTRA_NONE },
    [PVRDMA_WQE_RDMA_WRITE_WITH_IMM] = { ANYONE, RDMA_OP_WRITE,
                                         RDMA_EXTRA_IMMEDIATE },
    [PVRDMA_WQE_SEND] = { ANYONE, RDMA_OP_SEND, RDMA_EXTRA_NONE },
    [PVRDMA_WQE_SEND_WITH_IMM] = { ANYONE, RDMA_OP_SEND, RDMA_EXTRA_IMMEDIATE },
    [PVRDMA_WQE_RDMA_READ] = { ANYONE, RDMA_OP_READ, RDMA_EXTRA_NONE },
    [PVRDMA_WQE_ATOMIC_CMP_AND_SWP] = { ANYONE, RDMA_OP_COMPARE_SWAP,
                                        RDMA_EXTRA_NONE },
    [PVRDMA_WQE_ATOMIC_FETCH_AND_ADD] = { ANYONE, RDMA_OP_FETCH_ADD,
                                          RDMA_EXTRA_NONE },
    [PVRDMA_WQE_SEND_WITH_INV] = { KERNEL_ONLY, RDMA_OP_SEND,
                                   RDMA_EXTRA_INVALIDATE },
    [PVRDMA_WQE_LOCAL_INV] = { KERNEL_ONLY, RDMA_OP_LOCAL_INV,
                               RDMA_EXTRA_NONE },
    [PVRDMA_WQE_FAST_REG_MR] = { KERNEL_ONLY, RDMA_OP_FAST_REG,
                                 RDMA_EXTRA_NONE },
};

static const uint8_t cqe_opcodes[] = {
    [RDMA_OP_SEND] = PVRDMA_CQE_SEND,
    [RDMA_OP_WRITE] = PVRDMA_CQE_RDMA_WRITE,
    [RDMA_OP_READ] = PVRDMA_CQE_RDMA_READ,
    [RDMA_OP_COMPARE_SWAP] = PVRDMA_CQE_COMP_SWAP,
    [RDMA_OP_FETCH_ADD] = PVRDMA_CQE_FETCH_ADD,
    [RDMA_OP_FAST_REG] = PVRDMA_CQE_FAST_REG_MR,
    [RDMA_OP_LOCAL_INV] = PVRDMA_CQE_LOCAL_INV,
    [RDMA_OP_RECV] = PVRDMA_CQE_RECV,
    [RDMA_OP_RECV_WRITE_IMM] = PVRDMA_CQE_RECV_RDMA_WITH_IMM,
};

static const uint8_t cqe_statuses[] = {
    [RDMA_STATUS_OK] = PVRDMA_STATUS_SUCCESS,
    [RDMA_STATUS_LOCAL_LENGTH] = PVRDMA_STATUS_LOC_LEN_ERR,
    [RDMA_STATUS_LOCAL_QP_OP] = PVRDMA_STATUS_LOC_QP_OP_ERR,
    [RDMA_STATUS_LOCAL_PROTECTION] = PVRDMA_STATUS_LOC_PROT_ERR,
    [RDMA_STATUS_FLUSHED] = PVRDMA_STATUS_WR_FLUSH_ERR,
    [RDMA_STATUS_MEMORY_MANAGEMENT] = PVRDMA_STATUS_MW_BIND_ERR,
    [RDMA_STATUS_BAD_RESPONSE] = PVRDMA_STATUS_BAD_RESP_ERR,
    [RDMA_STATUS_LOCAL_ACCESS] = PVRDMA_STATUS_LOC_ACCESS_ERR,
    [RDMA_STATUS_REMOTE_INVALID_REQUEST] = PVRDMA_STATUS_REM_INV_REQ_ERR,
    [RDMA_STATUS_REMOTE_ACCESS] = PVRDMA_STATUS_REM_ACCESS_ERR,
    [RDMA_STATUS_REMOTE_OP] = PVRDMA_STATUS_REM_OP_ERR,
    [RDMA_STATUS_RETRY_EXCEEDED] = PVRDMA_STATUS_RETRY_EXC_ERR,
    [RDMA_STATUS_RNR_RETRY_EXCEEDED] = PVRDMA_STATUS_RNR_RETRY_EXC_ERR,
};

static const uint8_t event_types[] = {
    [RDMA_EVENT_CQ_ERROR] = PVRDMA_ASYNC_CQ_ERR,
    [RDMA_EVENT_QP_FATAL] = PVRDMA_ASYNC_QP_FATAL,
    [RDMA_EVENT_QP_REQUEST_ERROR] = PVRDMA_ASYNC_QP_REQ_ERR,
    [RDMA_EVENT_QP_ACCESS_ERROR] = PVRDMA_ASYNC_QP_ACCESS_ERR,
    [RDMA_EVENT_QP_ESTABLISHED] = PVRDMA_ASYNC_COMM_EST,
    [RDMA_EVENT_QP_SQ_DRAINED] = PVRDMA_ASYNC_SQ_DRAINED,
    [RDMA_EVENT_QP_LAST_WQE] = PVRDMA_ASYNC_QP_LAST_WQE_REACHED,
    [RDMA_EVENT_SRQ_ERROR] = PVRDMA_ASYNC_SRQ_ERR,
    [RDMA_EVENT_SRQ_LIMIT] = PVRDMA_ASYNC_SRQ_LIMIT_REACHED,
    [RDMA_EVENT_PORT_UP] = PVRDMA_ASYNC_PORT_ACTIVE,
    [RDMA_EVENT_PORT_DOWN] = PVRDMA_ASYNC_PORT_ERR,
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

uint32_t pvrdma_access_to_guest(uint32_t access)
{
    uint32_t flags = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(rights); i++) {
        flags |= access & rights[i].ours ? rights[i].guest : 0;
    }
    return flags;
}

static uint32_t wqe_bytes(bool send, uint32_t max_sge)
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
    layout.entry_bytes = wqe_bytes(layout.is_send_queue, max_sge);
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
    route->flow_label = av->sl_tclass_flowlabel & RDMA_FLOW_LABEL_MASK;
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
    default:
        break;
    }
}

static const WqeMeaning *find_meaning(const RdmaQp *qp, uint32_t opcode)
{
    bool kernel = rdma_context_is_kernel(qp->pd->context);

    /* Storage protocols let the receiver invalidate its key itself. */
    if (!kernel && opcode == USER_SEND_WITH_INV && qp->type == RDMA_QP_RC) {
        opcode = PVRDMA_WQE_SEND;
    }
    if (opcode >= G_N_ELEMENTS(wqe_meanings) ||
        wqe_meanings[opcode].allowed < (kernel ? KERNEL_ONLY : ANYONE)) {
        return NULL;
    }
    return &wqe_meanings[opcode];
}

static RdmaQueueResult fetch_send(RdmaQp *qp, RdmaSendWr *wr, uint32_t *left)
{
    PvrdmaRing *ring = qp->send_queue;
    RDMA_UNINITIALIZED struct {
        PvrdmaSendWqe wqe;
        PvrdmaSge sges[RDMA_MAX_SGE];
    } copy;
    const WqeMeaning *meaning;
    RdmaQueueResult result = pvrdma_ring_fetch(ring, &copy, left);

    if (result != RDMA_QUEUE_OK) {
        return result;
    }
    wr->id = copy.wqe.wr_id;
    meaning = find_meaning(qp, copy.wqe.opcode);
    if (!meaning) {
        wr->status = RDMA_STATUS_LOCAL_QP_OP;
        return result;
    }
    wr->opcode = meaning->opcode;
    wr->extra = meaning->extra;
    wr->extra_value = copy.wqe.ex;
    wr->signalled = copy.wqe.send_flags & PVRDMA_WQE_FLAG_SIGNALED;
    wr->solicited = copy.wqe.send_flags & PVRDMA_WQE_FLAG_SOLICITED;
    wr->fenced = copy.wqe.send_flags & PVRDMA_WQE_FLAG_FENCE;
    wr->status = decode_sges(copy.sges, copy.wqe.num_sge,
                             ring->entry_bytes - sizeof(copy.wqe), &wr->data);
    (qp->type == RDMA_QP_RC ? decode_operands : decode_destination)(&copy.wqe,
                                                                    wr);
    return result;
}

static RdmaQueueResult release_send(RdmaQp *qp)
{
    return pvrdma_ring_release(qp->send_queue);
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

static RdmaQueueResult fetch_recv(void *queue, RdmaRecvWr *wr, uint32_t *left)
{
    RDMA_UNINITIALIZED RecvCopy copy;
    RdmaQueueResult result = pvrdma_ring_fetch(queue, &copy, left);

    if (result != RDMA_QUEUE_OK) {
        return result;
    }
    decode_recv(queue, &copy, wr);
    return pvrdma_ring_release(queue);
}

static RdmaQueueResult peek_recv(void *queue, uint32_t skip, RdmaRecvWr *wr)
{
    RDMA_UNINITIALIZED RecvCopy copy;
    uint32_t left;
    RdmaQueueResult result = pvrdma_ring_peek(queue, skip, &copy, &left);

    if (result == RDMA_QUEUE_OK) {
        decode_recv(queue, &copy, wr);
    }
    return result;
}

static void rewind_queue(void *queue)
{
    pvrdma_ring_rewind(queue);
}

static RdmaQueueResult push_completion(RdmaCq *cq, const RdmaCompletion *wc)
{
    bool kernel = rdma_context_is_kernel(cq->context);
    PvrdmaCqe cqe = {
        .wr_id = wc->wr_id,
        .qp = wc->qp_handle,
        .opcode = cqe_opcodes[wc->opcode],
        .status = cqe_statuses[wc->status],
        .byte_len = wc->length,
        .src_qp = wc->source_qpn,
        .port_num = RDMA_PORT_NUMBER,
    };

    if (wc->extra == RDMA_EXTRA_IMMEDIATE) {
        cqe.wc_flags = PVRDMA_CQE_FLAG_WITH_IMM;
    } else if (wc->extra == RDMA_EXTRA_INVALIDATE) {
        cqe.wc_flags = kernel ? PVRDMA_CQE_FLAG_WITH_INVALIDATE :
                                PVRDMA_CQE_USER_WITH_INVALIDATE;
    }
    cqe.imm_data = cqe.wc_flags ? wc->extra_value : 0;
    cqe.wc_flags |= wc->network == RDMA_NETWORK_NONE ? 0 : PVRDMA_CQE_FLAG_GRH;
    if (wc->network == RDMA_NETWORK_IPV4 || wc->network == RDMA_NETWORK_IPV6) {
        bool ipv4 = wc->network == RDMA_NETWORK_IPV4;

        cqe.network_hdr_type = ipv4 ? PVRDMA_HEADER_IPV4 : PVRDMA_HEADER_IPV6;
        if (kernel) {
            cqe.wc_flags |= PVRDMA_CQE_FLAG_WITH_NETWORK_HDR_TYPE;
        } else {
            cqe.sl = ipv4 ? USER_SL_IPV4 : USER_SL_IPV6;
        }
    }
    return pvrdma_ring_push(cq->queue, &cqe);
}

static void hold_cq(RdmaCq *cq, bool hold)
{
    pvrdma_ring_hold(cq->queue, hold);
}

static void notify_cq(RdmaCq *cq)
{
    pvrdma_events_post(&pvrdma_from_rdma(cq->context->dev)->notifications, 0,
                       cq->handle);
}

static void raise_event(RdmaDevice *dev, RdmaEvent event, uint32_t handle)
{
    pvrdma_events_post(&pvrdma_from_rdma(dev)->events, event_types[event],
                       handle);
}

static bool read_page_list(RdmaDevice *dev, uint64_t list, uint32_t count,
                           uint64_t *pages)
{
    return pvrdma_pages_read(dev, list, 0, count, pages);
}

static void cancel_events(RdmaDevice *dev, RdmaEvent first, RdmaEvent last,
                          uint32_t handle)
{
    for (RdmaEvent event = first; event <= last; event++) {
        pvrdma_events_cancel(&pvrdma_from_rdma(dev)->events, event_types[event],
                             handle);
    }
}

static void forget_cq(RdmaCq *cq)
{
    RdmaDevice *dev = cq->context->dev;

    cancel_events(dev, RDMA_EVENT_CQ_ERROR, RDMA_EVENT_CQ_ERROR, cq->handle);
    pvrdma_events_cancel(&pvrdma_from_rdma(dev)->notifications, 0, cq->handle);
    g_free(cq->queue);
}

static void forget_srq(RdmaSrq *srq)
{
    cancel_events(srq->pd->context->dev, RDMA_EVENT_SRQ_ERROR,
                  RDMA_EVENT_SRQ_LIMIT, srq->handle);
    g_free(srq->queue);
}

static void forget_qp(RdmaQp *qp)
{
    cancel_events(qp->dev, RDMA_EVENT_QP_FATAL, RDMA_EVENT_QP_LAST_WQE,
                  qp->handle);
    g_free(qp->send_queue);
    g_free(qp->recv_queue);
}

static void archive_queue(RdmaDevice *dev, void **queue, RdmaQueueShape shape,
                          RdmaArchive *ar)
{
    *queue = pvrdma_ring_archive(
        dev, *queue, shape,
        shape.kind == RDMA_QUEUE_CQ ?
            sizeof(PvrdmaCqe) :
            wqe_bytes(shape.kind == RDMA_QUEUE_SEND, shape.max_sge),
        ar);
}

bool pvrdma_event_is_possible(RdmaDevice *dev, uint32_t type, uint32_t handle)
{
    RdmaEvent event = RDMA_EVENT_PORT_DOWN;

    while (event != RDMA_EVENT_NONE && event_types[event] != type) {
        event--;
    }
    if (event >= RDMA_EVENT_PORT_UP) {
        return handle == RDMA_PORT_NUMBER;
    }
    return event != RDMA_EVENT_NONE &&
           rdma_table_get(event == RDMA_EVENT_CQ_ERROR  ? &dev->cqs :
                          event >= RDMA_EVENT_SRQ_ERROR ? &dev->srqs :
                                                          &dev->qps,
                          handle);
}

const RdmaGuestOps pvrdma_guest_ops = {
    .fetch_send = fetch_send,
    .release_send = release_send,
    .fetch_recv = fetch_recv,
    .peek_recv = peek_recv,
    .rewind = rewind_queue,
    .push_completion = push_completion,
    .hold_cq = hold_cq,
    .notify_cq = notify_cq,
    .raise_event = raise_event,
    .read_page_list = read_page_list,
    .forget_cq = forget_cq,
    .forget_srq = forget_srq,
    .forget_qp = forget_qp,
    .archive_queue = archive_queue,
    .free_queue = g_free,
};
