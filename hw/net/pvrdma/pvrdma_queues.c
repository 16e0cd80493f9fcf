/*
 * RdmaGuestOps for VMware's rings: writing completions, and freeing and saving
 * the rings.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_queues.h"

#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_srq.h"
#include "pvrdma_cq_watch.h"
#include "pvrdma_events.h"
#include "pvrdma_requests.h"

/* A process gets no header type, so UCX reads one from the SL. */
#define USER_SL_IPV6 1
#define USER_SL_IPV4 2

static const uint8_t cqe_opcodes[] = {
    [RDMA_OP_SEND] = PVRDMA_CQE_SEND,
    [RDMA_OP_WRITE] = PVRDMA_CQE_RDMA_WRITE,
    [RDMA_OP_READ] = PVRDMA_CQE_RDMA_READ,
    [RDMA_OP_COMPARE_SWAP] = PVRDMA_CQE_COMP_SWAP,
    [RDMA_OP_FETCH_ADD] = PVRDMA_CQE_FETCH_ADD,
    [RDMA_OP_FAST_REG] = PVRDMA_CQE_FAST_REG_MR,
    [RDMA_OP_LOCAL_INV] = PVRDMA_CQE_LOCAL_INV,
    [RDMA_OP_BIND] = PVRDMA_CQE_BIND,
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

static RDMA_FLATTEN RdmaQueueResult release_send(RdmaQp *qp)
{
    return pvrdma_ring_release(qp->send_queue);
}

static void rewind_queue(void *queue)
{
    pvrdma_ring_rewind(queue);
}

static void enable_recv_notify(RdmaQp *qp)
{
    const PvrdmaRing *ring = qp->send_queue;

    if (qp->pd->context->extended) {
        rdma_dma_store_index(qp->dev, ring->state + PVRDMA_QP_FLUSHING_OFFSET,
                             true);
        /* Pairs with the fence in the provider's recv.c. */
        rdma_fence();
    }
}

static void extend_cqe(const RdmaCq *cq, PvrdmaExtendedCqe *entry)
{
    RdmaDevice *dev = cq->context->dev;
    const RdmaQp *qp = rdma_table_get(&dev->qps, entry->cqe.qp);

    entry->cqe.qp |= (uint64_t)qp->number << PVRDMA_CQE_NUMBER_SHIFT;
    entry->timestamp = cq->timestamps ? dev->host_ops->now_ns(dev->host) : 0;
}

static RDMA_FLATTEN RdmaQueueResult push_completion(RdmaCq *cq,
                                                    const RdmaCompletion *wc)
{
    bool kernel = rdma_context_is_kernel(cq->context);
    PvrdmaExtendedCqe entry = { .cqe = {
                                    .wr_id = wc->wr_id,
                                    .qp = wc->qp_handle,
                                    .opcode = cqe_opcodes[wc->opcode],
                                    .status = cqe_statuses[wc->status],
                                    .byte_len = wc->length,
                                    .src_qp = wc->source_qpn,
                                    .port_num = RDMA_PORT_NUMBER,
                                } };
    PvrdmaCqe *cqe = &entry.cqe;
    RdmaQueueResult result;

    if (wc->imm_inv == RDMA_WITH_IMM) {
        cqe->wc_flags = PVRDMA_CQE_FLAG_WITH_IMM;
    } else if (wc->imm_inv == RDMA_WITH_INV) {
        cqe->wc_flags = kernel ? PVRDMA_CQE_FLAG_WITH_INVALIDATE :
                                 PVRDMA_CQE_USER_WITH_INVALIDATE;
    }
    cqe->imm_data = cqe->wc_flags ? wc->imm_or_rkey : 0;
    cqe->wc_flags |= wc->network == RDMA_NETWORK_NONE ? 0 : PVRDMA_CQE_FLAG_GRH;
    if (wc->network == RDMA_NETWORK_IPV4 || wc->network == RDMA_NETWORK_IPV6) {
        bool ipv4 = wc->network == RDMA_NETWORK_IPV4;

        cqe->network_hdr_type = ipv4 ? PVRDMA_HEADER_IPV4 : PVRDMA_HEADER_IPV6;
        if (kernel) {
            cqe->wc_flags |= PVRDMA_CQE_FLAG_WITH_NETWORK_HDR_TYPE;
        } else {
            cqe->sl = ipv4 ? USER_SL_IPV4 : USER_SL_IPV6;
        }
    }
    if (cq->context->extended) {
        extend_cqe(cq, &entry);
    } else if (kernel && wc->vlan) {
        cqe->wc_flags |= PVRDMA_CQE_FLAG_WITH_VLAN;
        entry.vlan = wc->vlan;
    }
    result = pvrdma_ring_push(cq->queue, &entry, sizeof(entry));
    if (pvrdma_doorbells_are_polled(cq->context)) {
        pvrdma_cq_watch_pushed(cq);
    }
    return result;
}

static void hold_cq(RdmaCq *cq, bool hold)
{
    pvrdma_ring_hold(cq->queue, hold);
}

static bool cq_is_empty(RdmaCq *cq)
{
    return !pvrdma_ring_unconsumed(cq->queue);
}

static void notify_cq(RdmaCq *cq)
{
    pvrdma_cq_watch_notified(cq);
    pvrdma_events_post(&pvrdma_from_rdma(cq->context->dev)->notifications, 0,
                       cq->handle);
}

static bool read_page_list(RdmaDevice *dev, uint64_t list, uint32_t count,
                           uint64_t *pages)
{
    return pvrdma_pages_read(dev, list, 0, count, pages);
}

static void free_cq_ring(RdmaCq *cq)
{
    RdmaDevice *dev = cq->context->dev;

    pvrdma_events_cancel_async(dev, RDMA_EVENT_CQ_ERROR, RDMA_EVENT_CQ_ERROR,
                               cq->handle);
    pvrdma_events_cancel(&pvrdma_from_rdma(dev)->notifications, 0, cq->handle);
    pvrdma_cq_watch_free(cq);
    g_free(cq->queue);
}

static void free_srq_ring(RdmaSrq *srq)
{
    pvrdma_events_cancel_async(srq->pd->context->dev, RDMA_EVENT_SRQ_ERROR,
                               RDMA_EVENT_SRQ_LIMIT, srq->handle);
    g_free(srq->queue);
}

static void free_qp_rings(RdmaQp *qp)
{
    pvrdma_events_cancel_async(qp->dev, RDMA_EVENT_QP_FATAL,
                               RDMA_EVENT_QP_LAST_WQE, qp->handle);
    g_free(qp->send_queue);
    g_free(qp->recv_queue);
}

static void serialize_queue(RdmaDevice *dev, void **queue, RdmaQueueShape shape,
                            RdmaStateStream *stream)
{
    *queue = pvrdma_ring_serialize(
        dev, *queue, shape,
        shape.kind == RDMA_QUEUE_CQ ?
            sizeof(PvrdmaCqe) :
            pvrdma_wqe_bytes(shape.kind == RDMA_QUEUE_SEND, shape.max_sge),
        stream);
}

const RdmaGuestOps pvrdma_guest_ops = {
    .fetch_send = pvrdma_fetch_send,
    .peek_send = pvrdma_peek_send,
    .release_send = release_send,
    .fetch_recv = pvrdma_fetch_recv,
    .peek_recv = pvrdma_peek_recv,
    .rewind = rewind_queue,
    .enable_recv_notify = enable_recv_notify,
    .push_completion = push_completion,
    .hold_cq = hold_cq,
    .cq_is_empty = cq_is_empty,
    .notify_cq = notify_cq,
    .raise_event = pvrdma_events_post_async,
    .read_page_list = read_page_list,
    .free_cq_ring = free_cq_ring,
    .free_srq_ring = free_srq_ring,
    .free_qp_rings = free_qp_rings,
    .serialize_queue = serialize_queue,
    .free_queue = g_free,
};
