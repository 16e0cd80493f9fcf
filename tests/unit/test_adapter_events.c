/*
 * The events of a failing adapter. Soft-RoCE raises none of them, so the linker
 * lets these tests stand in for libibverbs' two event calls.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/verbs/verbs_cq.h"
#include "hw/rdma/verbs/verbs_events.h"
#include "hw/rdma/verbs/verbs_qp.h"
#include "hw/rdma/verbs/verbs_recv.h"

#define TEST_GROUP "adapter_events"

typedef struct ibv_async_event Event;

int real_get_event(struct ibv_context *context,
                   Event *event) __asm__("__real_ibv_get_async_event");
int get_event(struct ibv_context *context,
              Event *event) __asm__("__wrap_ibv_get_async_event");
void real_ack_event(Event *event) __asm__("__real_ibv_ack_async_event");
void ack_event(Event *event) __asm__("__wrap_ibv_ack_async_event");

/* The completion thread goes on getting the real events. */
static _Thread_local const Event *forged;

int get_event(struct ibv_context *context, Event *event)
{
    if (!forged) {
        return real_get_event(context, event);
    }
    *event = *forged;
    return 0;
}

void ack_event(Event *event)
{
    if (!forged) {
        real_ack_event(event);
    }
    forged = NULL;
}

static RdmaDevice *device_of(const End *end)
{
    return sim_device(end->node);
}

static void raise_event(const End *end, Event event)
{
    RdmaDevice *dev = device_of(end);

    forged = &event;
    rdma_device_unlock(dev);
    g_assert_true(rdma_verbs_event_ready(-1, G_IO_IN, dev->backend));
    rdma_device_lock(dev);
    g_assert_null(forged);
}

static void raise_qp_event(const End *end, enum ibv_event_type type)
{
    const RdmaQp *qp = rdma_table_get(&device_of(end)->qps, end->qp->handle);
    const VerbsQp *vqp = qp->backend;

    raise_event(end, (Event){ .event_type = type, .element.qp = vqp->host });
}

VERBS_TEST(qp_error_fails_only_that_qp)
{
    static const struct {
        enum ibv_event_type host;
        uint32_t guest;
    } cases[] = {
        { IBV_EVENT_QP_FATAL, PVRDMA_ASYNC_QP_FATAL },
        { IBV_EVENT_QP_REQ_ERR, PVRDMA_ASYNC_QP_REQ_ERR },
        { IBV_EVENT_QP_ACCESS_ERR, PVRDMA_ASYNC_QP_ACCESS_ERR },
    };
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        End *end = &pair_branch(p)->a;

        post_recv(end, i, 1);
        raise_qp_event(end, cases[i].host);
        expect_event(end->driver, cases[i].guest, end->qp->handle);
        expect_cqe(end->recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR);
        expect_state(end, PVRDMA_STATE_ERR);
    }
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}

VERBS_TEST(late_error_leaves_a_reset_qp_alone)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    raise_qp_event(&p->a, IBV_EVENT_QP_FATAL);
    expect_no_event(p->a.driver);
    expect_state(&p->a, PVRDMA_STATE_RESET);
}

VERBS_TEST(established_is_told_once)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    end_connect(&p->a, PVRDMA_TYPE_RC, PVRDMA_STATE_RTR);
    raise_qp_event(&p->a, IBV_EVENT_COMM_EST);
    raise_qp_event(&p->a, IBV_EVENT_COMM_EST);
    expect_event(p->a.driver, PVRDMA_ASYNC_COMM_EST, p->a.qp->handle);
    expect_no_event(p->a.driver);
}

VERBS_TEST(cq_error_reaches_the_guest)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    uint32_t handle = p->a.send_cq->handle;
    const RdmaCq *cq = rdma_table_get(&device_of(&p->a)->cqs, handle);
    const VerbsCq *vcq = cq->backend;

    raise_event(&p->a, (Event){ .event_type = IBV_EVENT_CQ_ERR,
                                .element.cq = vcq->host });
    expect_event(p->a.driver, PVRDMA_ASYNC_CQ_ERR, handle);
    expect_usable(p);
}

TEST_ON(ON_VERBS | NEEDS_SRQS, srq_error_fails_its_qps)
{
    g_autoptr(Pair) p = pair_new((Setup){ .srq = true });
    uint32_t handle = p->b.qp->srq->handle;
    const RdmaSrq *srq = rdma_table_get(&device_of(&p->b)->srqs, handle);
    const VerbsSrq *vsrq = srq->backend;

    raise_event(&p->b, (Event){ .event_type = IBV_EVENT_SRQ_ERR,
                                .element.srq = vsrq->host });
    expect_event(p->b.driver, PVRDMA_ASYNC_SRQ_ERR, handle);
    expect_event(p->b.driver, PVRDMA_ASYNC_QP_FATAL, p->b.qp->handle);
    expect_state(&p->b, PVRDMA_STATE_ERR);
}

VERBS_TEST(fatal_error_fails_every_qp)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Pair *other = pair_branch(p);

    raise_event(&p->a, (Event){ .event_type = IBV_EVENT_DEVICE_FATAL });
    expect_warning(&p->a, "has failed or was removed");
    expect_event(p->a.driver, PVRDMA_ASYNC_QP_FATAL, p->a.qp->handle);
    expect_event(p->a.driver, PVRDMA_ASYNC_QP_FATAL, other->a.qp->handle);
    expect_state(&p->a, PVRDMA_STATE_ERR);
    expect_state(&other->a, PVRDMA_STATE_ERR);
}
