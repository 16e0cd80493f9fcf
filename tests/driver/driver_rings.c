/*
 * The driver model: posting, polling and events.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "driver.h"

void *ring_slot(Ring *ring, uint32_t index)
{
    uint64_t offset = (uint64_t)(index & (ring->depth - 1)) * ring->stride;
    uint32_t page = ring->first_page + offset / RDMA_PAGE_BYTES;

    g_assert_cmpuint(page, <, ring->pages.count);
    return sim_ram(ring->node,
                   ring->pages.addr[page] + offset % RDMA_PAGE_BYTES);
}

static uint32_t index_mask(const Ring *ring)
{
    return 2 * ring->depth - 1;
}

static uint32_t load(const uint32_t *index)
{
    return __atomic_load_n(index, __ATOMIC_ACQUIRE);
}

static void advance(const Ring *ring, uint32_t *index)
{
    __atomic_store_n(index, (*index + 1) & index_mask(ring), __ATOMIC_RELEASE);
}

uint32_t ring_count(const Ring *ring)
{
    return (load(&ring->state->prod_tail) - load(&ring->state->cons_head)) &
           index_mask(ring);
}

static void produce(Ring *ring, const void *header, size_t header_bytes,
                    const PvrdmaSge *sges, uint32_t count)
{
    uint8_t *slot = ring_slot(ring, ring->state->prod_tail);

    g_assert_cmpuint(ring_count(ring), <, ring->depth);
    memcpy(slot, header, header_bytes);
    if (sges) {
        g_assert_cmpuint(header_bytes + count * sizeof(*sges), <=,
                         ring->stride);
        memcpy(slot + header_bytes, sges, count * sizeof(*sges));
    }
    advance(ring, &ring->state->prod_tail);
}

static bool consume(Ring *ring, void *entry)
{
    PvrdmaRingState *state = ring->state;
    uint32_t tail = load(&state->prod_tail);

    g_assert_cmphex(tail & ~index_mask(ring), ==, 0);
    if (tail == state->cons_head) {
        return false;
    }
    memcpy(entry, ring_slot(ring, state->cons_head), ring->stride);
    advance(ring, &state->cons_head);
    return true;
}

void doorbell(Owner owner, uint32_t offset, uint32_t value)
{
    SimNode *node = owner.driver->node;
    uint64_t place = (uint64_t)owner.context * RDMA_PAGE_BYTES + offset;

    if (node->doorbell_pages && owner.context) {
        __atomic_store_n((uint32_t *)(node->doorbell_pages + place), value,
                         __ATOMIC_RELEASE);
    } else if (node->doorbell) {
        node->doorbell(node, place, value);
    } else {
        pvrdma_doorbell_write(node->pv, place, value, sizeof(value));
    }
}

/* Shortens *len to what the page holds. */
static void *mr_memory(Mr *mr, uint64_t offset, size_t *len)
{
    uint64_t at = (mr->iova & RDMA_PAGE_MASK) + offset;

    g_assert_cmpuint(offset + *len, <=, mr->length);
    *len = MIN(*len, RDMA_PAGE_BYTES - at % RDMA_PAGE_BYTES);
    return sim_ram(mr->node,
                   mr->pages.addr[at / RDMA_PAGE_BYTES] + at % RDMA_PAGE_BYTES);
}

void mr_write(Mr *mr, uint64_t offset, const void *data, size_t len)
{
    for (size_t done = 0, part; (part = len - done); done += part) {
        void *memory = mr_memory(mr, offset + done, &part);

        memcpy(memory, (const uint8_t *)data + done, part);
    }
}

void mr_read(Mr *mr, uint64_t offset, void *data, size_t len)
{
    for (size_t done = 0, part; (part = len - done); done += part) {
        const void *memory = mr_memory(mr, offset + done, &part);

        memcpy((uint8_t *)data + done, memory, part);
    }
}

PvrdmaSge mr_sge(const Mr *mr, uint64_t offset, uint32_t length)
{
    return (PvrdmaSge){ mr->iova + offset, length, mr->key };
}

void qp_queue_send(Qp *qp, PvrdmaSendWqe wqe, const PvrdmaSge *sges)
{
    produce(&qp->sq, &wqe, sizeof(wqe), sges, wqe.num_sge);
}

uint32_t *ring_word(const Ring *ring, unsigned offset)
{
    return sim_ram(ring->node, ring->pages.addr[0] + offset);
}

static bool fence_and_load(const Qp *qp, unsigned offset)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return load(ring_word(&qp->sq, offset));
}

void qp_ring_send(Qp *qp)
{
    qp->quiet_sends = 0;
    doorbell(qp->owner, PVRDMA_DOORBELL_QP,
             PVRDMA_DOORBELL_QP_SEND | qp->handle);
}

void qp_post_send(Qp *qp, PvrdmaSendWqe wqe, const PvrdmaSge *sges)
{
    qp_queue_send(qp, wqe, sges);
    if (qp->owner.call_page) {
        qp->send_cq->quiet_polls = qp->recv_cq->quiet_polls = 0;
        if (!(wqe.send_flags & PVRDMA_WQE_FLAG_INLINE) &&
            ++qp->quiet_sends < PVRDMA_QUIET_SENDS &&
            fence_and_load(qp, PVRDMA_QP_QUIET_SENDS_OFFSET)) {
            return;
        }
    }
    qp_ring_send(qp);
}

Ring *qp_recv_ring(Qp *qp)
{
    return qp->srq ? &qp->srq->ring : &qp->rq;
}

void qp_post_recv(Qp *qp, uint64_t id, uint32_t count, const PvrdmaSge *sges)
{
    PvrdmaRecvWqe wqe = { .wr_id = id, .num_sge = count };

    produce(qp_recv_ring(qp), &wqe, sizeof(wqe), sges, count);
    if (qp->owner.quiet_receives &&
        (qp->srq || !fence_and_load(qp, PVRDMA_QP_FLUSHING_OFFSET))) {
        return;
    }
    if (qp->srq) {
        doorbell(qp->owner, PVRDMA_DOORBELL_SRQ,
                 PVRDMA_DOORBELL_SRQ_RECV | qp->srq->handle);
    } else {
        doorbell(qp->owner, PVRDMA_DOORBELL_QP,
                 PVRDMA_DOORBELL_QP_RECV | qp->handle);
    }
}

bool cq_poll(Queue *cq, PvrdmaCqe *cqe)
{
    if (ring_count(&cq->ring)) {
        cq->quiet_polls = 0;
    } else if (cq->quiet_polls) {
        cq->quiet_polls--;
    } else {
        doorbell(cq->owner, PVRDMA_DOORBELL_CQ,
                 PVRDMA_DOORBELL_CQ_POLL | cq->handle);
        if (cq->owner.call_page) {
            cq->quiet_polls =
                load(ring_word(&cq->ring, PVRDMA_CQ_QUIET_POLLS_OFFSET));
        }
    }
    return consume(&cq->ring, cqe);
}

void cq_arm(Queue *cq, uint32_t how)
{
    cq->quiet_polls = 0;
    doorbell(cq->owner, PVRDMA_DOORBELL_CQ, how | cq->handle);
}

/* An entry that came with no interrupt would never be read. */
static bool take_event(Ring *ring, unsigned vector, void *entry)
{
    if (!consume(ring, entry)) {
        ring->node->vectors[vector] = 0;
        return false;
    }
    g_assert_cmpuint(ring->node->vectors[vector], >, 0);
    return true;
}

bool driver_next_event(Driver *driver, PvrdmaAsyncEvent *event)
{
    return take_event(&driver->events, PVRDMA_VECTOR_EVENT, event);
}

bool driver_next_notification(Driver *driver, uint32_t *cq_handle)
{
    return take_event(&driver->notifications, PVRDMA_VECTOR_CQ, cq_handle);
}
