/*
 * QP states: flushing, draining and reuse.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "states"

static PvrdmaSendWqe unsignalled_write(uint64_t id)
{
    return (PvrdmaSendWqe){ .wr_id = id, .opcode = PVRDMA_WQE_RDMA_WRITE };
}

CONFORMANCE(error_flushes_everything_in_order)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    g_assert_true(qp_move(p->b.qp, PVRDMA_STATE_RESET));
    /* More than the window, so some were sent and some never fetched. */
    for (uint64_t id = 0; id < 200; id++) {
        qp_post_send(p->a.qp, unsignalled_write(id), NULL);
        post_recv(&p->a, id, 1);
    }
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
    /* Linux drains a QP like this. */
    qp_post_send(p->a.qp, unsignalled_write(200), NULL);
    qp_post_recv(p->a.qp, 200, 0, NULL);
    for (uint64_t id = 0; id <= 200; id++) {
        g_assert_cmpuint(
            expect_cqe(p->a.send_cq, PVRDMA_STATUS_WR_FLUSH_ERR).wr_id, ==, id);
        g_assert_cmpuint(
            expect_cqe(p->a.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR).wr_id, ==, id);
    }
    expect_no_cqe(p->a.send_cq);
    expect_no_event(p->a.driver);
}

CONFORMANCE(reset_discards_and_can_reconnect)
{
    g_autoptr(Pair) p = pair_new((Setup){ .depth = 4 });

    for (int round = 0; round < 3; round++) {
        post_recv(&p->b, 1, 10);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 10);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 10);
        post_recv(&p->a, 2, 10);
        g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_RESET));
        g_assert_true(qp_move(p->b.qp, PVRDMA_STATE_RESET));
        sim_run_for(p->sim, SOFT_OR_VERBS(10000, 100) * SIM_MS);
        expect_no_cqe(p->a.send_cq);
        expect_no_cqe(p->a.recv_cq);
        pair_connect(p);
    }
}

CONFORMANCE(send_queue_drains)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    PvrdmaQpAttr drain = { .qp_state = PVRDMA_STATE_SQD,
                           .en_sqd_async_notify = 1 };

    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 5000);
    g_assert_true(qp_modify(
        p->a.qp, PVRDMA_MASK_STATE | PVRDMA_MASK_EN_SQD_ASYNC_NOTIFY, drain));
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    g_assert_true(qp_query(p->a.qp).sq_draining);
    post_recv(&p->b, 1, 5000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_event(p->a.driver, PVRDMA_ASYNC_SQ_DRAINED, p->a.qp->handle);
    g_assert_false(qp_query(p->a.qp).sq_draining);
    drain.retry_cnt = 3;
    g_assert_true(qp_modify(p->a.qp, PVRDMA_MASK_RETRY_CNT, drain));
    expect_no_cqe(p->a.send_cq);
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_RTS));
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);

    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_SQD));
    expect_no_event(p->a.driver);
}

CONFORMANCE(first_packet_in_rtr_is_announced)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    end_connect(&p->a, PVRDMA_TYPE_RC, PVRDMA_STATE_RTS);
    end_connect(&p->b, PVRDMA_TYPE_RC, PVRDMA_STATE_RTR);
    post_recv(&p->b, 1, 5000);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 5000);
    expect_event(p->b.driver, PVRDMA_ASYNC_COMM_EST, p->b.qp->handle);
    expect_no_event(p->b.driver);
}

NETDEV_TEST(last_ack_outlives_its_qp)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    post_recv(&p->b, 1, 10);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 10);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    expect_stat(&p->b, "tx_acks", 0);
    g_assert_true(driver_destroy(p->b.driver, PVRDMA_COMMAND_DESTROY_QP,
                                 p->b.qp->handle));
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}

static bool modify_srq(Queue *srq, uint32_t mask, uint32_t limit)
{
    PvrdmaRequest request = { .cmd = PVRDMA_COMMAND_MODIFY_SRQ,
                              .modify_srq = {
                                  srq->handle, mask, { .srq_limit = limit } } };

    return driver_try(srq->owner.driver, request, NULL);
}

TEST_ON(WITH_SRQS, srq_limit_and_last_wqe)
{
    g_autoptr(Pair) p = pair_new((Setup){ .srq = true });
    Pair *other = pair_branch(p);
    Queue *srq = p->b.qp->srq;
    PvrdmaRequest query = { .cmd = PVRDMA_COMMAND_QUERY_SRQ,
                            .handle = srq->handle };

    for (uint64_t id = 0; id < 5; id++) {
        post_recv(&p->b, id, 10);
    }
    g_assert_false(modify_srq(srq, PVRDMA_SRQ_MASK_LIMIT | 1, 3));
    g_assert_false(modify_srq(srq, PVRDMA_SRQ_MASK_LIMIT, END_DEPTH + 1));
    g_assert_true(modify_srq(srq, PVRDMA_SRQ_MASK_LIMIT, 3));
    g_assert_cmpuint(driver_run(p->b.driver, query).srq_attr.srq_limit, ==, 3);
    for (uint64_t id = 0; id < 4; id++) {
        Pair *turn = id % 2 ? other : p;
        PvrdmaCqe cqe;

        post(&turn->a, wqe_to(&turn->b, PVRDMA_WQE_SEND), 10);
        cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
        g_assert_cmpuint(cqe.wr_id, ==, id);
        g_assert_cmpuint(cqe.qp, ==, turn->b.qp->handle);
        if (id == 2) {
            expect_event(p->b.driver, PVRDMA_ASYNC_SRQ_LIMIT_REACHED,
                         srq->handle);
        }
        expect_no_event(p->b.driver);
    }
    g_assert_cmpuint(driver_run(p->b.driver, query).srq_attr.srq_limit, ==, 0);

    g_assert_true(qp_move(p->b.qp, PVRDMA_STATE_ERR));
    expect_event(p->b.driver, PVRDMA_ASYNC_QP_LAST_WQE_REACHED,
                 p->b.qp->handle);
    expect_no_cqe(p->b.recv_cq);
    post(&other->a, wqe_to(&other->b, PVRDMA_WQE_SEND), 10);
    g_assert_cmpuint(expect_cqe(p->b.recv_cq, 0).wr_id, ==, 4);
}

CONFORMANCE(impossible_ring_indices)
{
    static const uint32_t tails[] = { END_DEPTH + 1, 2 * END_DEPTH,
                                      UINT32_MAX };

    for (size_t i = 0; i < G_N_ELEMENTS(tails); i++) {
        g_autoptr(Pair) p =
            pair_new((Setup){ .srq = !i && running(WITH_SRQS) });
        Pair *other = pair_branch(p);
        Qp *receiver = other->b.qp;

        p->a.qp->sq.state->prod_tail = tails[i];
        doorbell(p->a.owner, PVRDMA_DOORBELL_QP,
                 PVRDMA_DOORBELL_QP_SEND | p->a.qp->handle);
        expect_event(p->a.driver, PVRDMA_ASYNC_QP_FATAL, p->a.qp->handle);
        expect_state(&p->a, PVRDMA_STATE_ERR);
        expect_no_cqe(p->a.send_cq);
        g_assert_cmpuint(sim_stat(p->a.node, "bad_rings"), >, 0);

        (receiver->srq ? &receiver->srq->ring : &receiver->rq)
            ->state->prod_tail = tails[i];
        doorbell(p->b.owner,
                 receiver->srq ? PVRDMA_DOORBELL_SRQ : PVRDMA_DOORBELL_QP,
                 receiver->srq ?
                     PVRDMA_DOORBELL_SRQ_RECV | receiver->srq->handle :
                     PVRDMA_DOORBELL_QP_RECV | receiver->handle);
        post(&other->a, wqe_to(&other->b, PVRDMA_WQE_SEND), 1);
        if (receiver->srq) {
            expect_event(p->b.driver, PVRDMA_ASYNC_SRQ_ERR,
                         receiver->srq->handle);
            expect_event(p->b.driver, PVRDMA_ASYNC_QP_FATAL, p->b.qp->handle);
        } else {
            expect_event(p->b.driver, PVRDMA_ASYNC_QP_FATAL, receiver->handle);
        }
        expect_state(&other->b, PVRDMA_STATE_ERR);
    }
}
