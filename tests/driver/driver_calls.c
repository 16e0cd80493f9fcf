/*
 * The driver model: what the extended provider adds.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "driver.h"

PvrdmaCall *call_start(Owner owner, PvrdmaCall call)
{
    PvrdmaCall *shared =
        sim_ram(owner.driver->node, owner.call_page->pages.addr[0]);

    call.status = PVRDMA_CALL_PENDING;
    *shared = call;
    doorbell(owner, PVRDMA_DOORBELL_CALL, owner.call_page->key);
    return shared;
}

int call_try(Owner owner, PvrdmaCall call, PvrdmaCallResult *result)
{
    const PvrdmaCall *shared = call_start(owner, call);

    driver_run(owner.driver, (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_QUERY_PORT,
                                              .query.port_num = 1 });
    g_assert_cmpuint(shared->status, !=, PVRDMA_CALL_PENDING);
    if (result) {
        *result = shared->result;
    }
    return (int)shared->status;
}

PvrdmaCallResult call_run(Owner owner, PvrdmaCall call)
{
    PvrdmaCallResult result;

    g_assert_cmpint(call_try(owner, call, &result), ==, 0);
    return result;
}

PvrdmaCall join_call(Owner owner, Mr *const *pieces, uint32_t count,
                     uint64_t iova, uint32_t rights)
{
    PvrdmaCall call = { PVRDMA_CALL_JOIN, .object = owner.pd,
                        .join = { iova, rights, .count = count } };

    for (uint32_t i = 0; i < count; i++) {
        call.join.keys[i] = pieces[i]->key;
    }
    return call;
}

PvrdmaCall resize_call(const Queue *cq, uint32_t depth, Mr **region, Ring *ring)
{
    uint64_t bytes = RDMA_PAGE_BYTES +
                     MAX((uint64_t)depth * cq->ring.stride, RDMA_PAGE_BYTES);

    *region = mr_new(cq->owner, bytes, 0, PVRDMA_RIGHT_LOCAL_WRITE);
    *ring = cq->ring;
    ring->pages = (*region)->pages;
    ring->state =
        (PvrdmaRingState *)sim_ram(ring->node, ring->pages.addr[0]) + 1;
    ring->depth = depth;
    return (PvrdmaCall){ PVRDMA_CALL_RESIZE_CQ, .object = cq->handle,
                         .resize = { (*region)->key, depth, 0 } };
}

Mr *cq_resize(Queue *cq, uint32_t depth)
{
    Ring ring;
    Mr *region;
    uint32_t entries =
        call_run(cq->owner, resize_call(cq, depth, &region, &ring)).entries;

    for (uint32_t i = 0; i < entries; i++) {
        memcpy(ring_slot(&ring, i),
               ring_slot(&cq->ring, cq->ring.state->cons_head + i),
               sizeof(PvrdmaCqe));
    }
    cq->ring = ring;
    return region;
}

PvrdmaCall srq_resize_call(Queue *srq, uint32_t depth, Mr **region, Ring *ring)
{
    PvrdmaCall call = resize_call(srq, depth, region, ring);
    Ring *old = &srq->ring;
    uint32_t first = old->state->cons_head;
    uint32_t waiting = (old->state->prod_tail - first) % (2 * old->depth);

    for (uint32_t i = 0; i < waiting; i++) {
        memcpy(ring_slot(ring, i), ring_slot(old, first + i), old->stride);
    }
    *ring->state = (PvrdmaRingState){ .prod_tail = waiting };
    call.opcode = PVRDMA_CALL_RESIZE_SRQ;
    call.resize.first = first;
    return call;
}

uint32_t window_new(Owner owner, uint32_t type)
{
    return call_run(owner,
                    (PvrdmaCall){ PVRDMA_CALL_CREATE_WINDOW, .object = owner.pd,
                                  .window_type = type })
        .rkey;
}

PvrdmaSendWqe bind_wqe(uint32_t key, PvrdmaBind bind)
{
    PvrdmaSendWqe wqe = { .opcode = PVRDMA_WQE_BIND,
                          .send_flags = PVRDMA_WQE_FLAG_SIGNALED,
                          .ex = key };

    memcpy(&wqe.wr, &bind, sizeof(bind));
    return wqe;
}

void qp_post_embedded(Qp *qp, PvrdmaSendWqe wqe, const void *data, uint32_t len)
{
    memcpy((PvrdmaSendWqe *)ring_slot(&qp->sq, qp->sq.state->prod_tail) + 1,
           data, len);
    wqe.num_sge = 0;
    wqe.total_len = len;
    wqe.send_flags |= PVRDMA_WQE_FLAG_EMBEDDED;
    qp_post_send(qp, wqe, NULL);
}
