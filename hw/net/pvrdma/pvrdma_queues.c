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

static RDMA_FLATTEN RdmaQueueResult release(void *queue, uint32_t slots)
{
    return pvrdma_ring_release(queue, slots);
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

static void suppress_send_notify(RdmaQp *qp, bool suppress)
{
    const PvrdmaRing *ring = qp->send_queue;

    rdma_dma_store_index(qp->dev, ring->state + PVRDMA_QP_QUIET_SENDS_OFFSET,
                         suppress);
    /* Pairs with the fence in the provider's send.c. */
    rdma_fence();
}

static void suppress_poll_notify(RdmaCq *cq, uint32_t polls)
{
    const PvrdmaRing *ring = cq->queue;

    rdma_dma_store_index(
        ring->dev,
        (ring->state & ~RDMA_PAGE_MASK) + PVRDMA_CQ_QUIET_POLLS_OFFSET, polls);
}

/* The entry may be in the guest's RAM, so nothing reads it. */
static void encode_cqe(const RdmaCq *cq, const RdmaCompletion *wc,
                       PvrdmaExtendedCqe *entry)
{
    RdmaDevice *dev = cq->context->dev;
    bool kernel = rdma_context_is_kernel(cq->context);
    PvrdmaCqe *cqe = memset(entry, 0, sizeof(*entry));
    uint64_t qp = wc->qp_handle;
    uint32_t flags = 0;

    if (wc->imm_inv != RDMA_NO_IMM_INV) {
        cqe->imm_data = wc->imm_or_rkey;
        flags = wc->imm_inv == RDMA_WITH_IMM ? PVRDMA_CQE_FLAG_WITH_IMM :
                kernel                       ? PVRDMA_CQE_FLAG_WITH_INVALIDATE :
                                               PVRDMA_CQE_USER_WITH_INVALIDATE;
    }
    flags |= wc->network == RDMA_NETWORK_NONE ? 0 : PVRDMA_CQE_FLAG_GRH;
    if (wc->network == RDMA_NETWORK_IPV4 || wc->network == RDMA_NETWORK_IPV6) {
        bool ipv4 = wc->network == RDMA_NETWORK_IPV4;

        cqe->network_hdr_type = ipv4 ? PVRDMA_HEADER_IPV4 : PVRDMA_HEADER_IPV6;
        if (kernel) {
            flags |= PVRDMA_CQE_FLAG_WITH_NETWORK_HDR_TYPE;
        } else {
            cqe->sl = ipv4 ? USER_SL_IPV4 : USER_SL_IPV6;
        }
    }
    if (cq->context->extended) {
        qp |= (uint64_t)((RdmaQp *)rdma_table_get(&dev->qps, qp))->number
              << PVRDMA_CQE_NUMBER_SHIFT;
        if (cq->timestamps) {
            entry->timestamp = dev->host_ops->now_ns(dev->host);
        }
    } else if (kernel && wc->vlan) {
        flags |= PVRDMA_CQE_FLAG_WITH_VLAN;
        entry->vlan = wc->vlan;
    }
    cqe->wr_id = wc->wr_id;
    cqe->qp = qp;
    cqe->opcode = cqe_opcodes[wc->opcode];
    cqe->status = cqe_statuses[wc->status];
    cqe->byte_len = wc->length;
    cqe->src_qp = wc->source_qpn;
    cqe->wc_flags = flags;
    cqe->port_num = RDMA_PORT_NUMBER;
}

static RdmaQueueResult put_completion(RdmaCq *cq, uint32_t skip,
                                      const RdmaCompletion *wc)
{
    RDMA_UNINITIALIZED PvrdmaExtendedCqe copy;
    void *ram = NULL;
    RdmaQueueResult result = pvrdma_ring_claim(cq->queue, skip, &ram);

    if (result != RDMA_QUEUE_OK) {
        return result;
    }
    encode_cqe(cq, wc, ram ?: &copy);
    if (!ram) {
        return pvrdma_ring_write(cq->queue, skip, &copy);
    }
    rdma_dma_note_write(cq->context->dev, ram, sizeof(copy));
    return RDMA_QUEUE_OK;
}

static RDMA_FLATTEN RdmaQueueResult
push_completions(RdmaCq *cq, const RdmaCompletion *completions, uint32_t *count)
{
    RdmaQueueResult result = RDMA_QUEUE_OK;
    uint32_t put = 0;

    while (put < *count && (result = put_completion(
                                cq, put, &completions[put])) == RDMA_QUEUE_OK) {
        put++;
    }
    if (put && pvrdma_ring_publish(cq->queue, put) != RDMA_QUEUE_OK) {
        result = RDMA_QUEUE_BROKEN;
        put = 0;
    }
    *count = put;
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
    .release = release,
    .fetch_recv = pvrdma_fetch_recv,
    .peek_recv = pvrdma_peek_recv,
    .rewind = rewind_queue,
    .enable_recv_notify = enable_recv_notify,
    .suppress_send_notify = suppress_send_notify,
    .suppress_poll_notify = suppress_poll_notify,
    .push_completions = push_completions,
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
