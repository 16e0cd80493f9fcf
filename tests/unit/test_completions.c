/*
 * CQs and the event rings: arming, backlogs and overruns.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "completions"

static RdmaDoorbellResult ring(const End *end, uint32_t word, uint32_t value)
{
    return pvrdma_doorbell_write(
        end->node->pv, end->owner.context * RDMA_PAGE_BYTES + word, value, 4);
}

static bool replay(const End *end, uint32_t word, uint32_t value)
{
    return pvrdma_doorbell_replay(
        end->node->pv, end->owner.context * RDMA_PAGE_BYTES + word, value);
}

static void ring_unheard(SimNode *node G_GNUC_UNUSED,
                         uint64_t offset G_GNUC_UNUSED,
                         uint32_t value G_GNUC_UNUSED)
{
}

NETDEV_TEST(muted_doorbells_are_made_up_for_by_replays)
{
    g_autoptr(Pair) p = pair_new((Setup){ .cq_depth = 2 });
    uint32_t receives = PVRDMA_DOORBELL_QP_RECV | p->a.qp->handle;
    uint32_t poll = PVRDMA_DOORBELL_CQ_POLL | p->a.recv_cq->handle;
    PvrdmaCqe cqe;

    g_assert_cmpint(ring(&p->a, PVRDMA_DOORBELL_QP, receives), ==,
                    RDMA_DOORBELL_RECEIVES);
    g_assert_cmpint(ring(&p->a, PVRDMA_DOORBELL_CQ, poll), ==,
                    RDMA_DOORBELL_POLL_IDLE);
    g_assert_false(replay(&p->a, PVRDMA_DOORBELL_QP, receives));
    g_assert_false(replay(&p->a, PVRDMA_DOORBELL_CQ, poll));

    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
    p->a.node->doorbell = ring_unheard;
    for (int i = 0; i < 4; i++) {
        post_recv(&p->a, i, 1);
    }
    g_assert_true(replay(&p->a, PVRDMA_DOORBELL_QP, receives));
    for (uint64_t i = 0; i < 4; i++) {
        g_assert_cmpint(replay(&p->a, PVRDMA_DOORBELL_CQ, poll), ==, i <= 2);
        g_assert_true(cq_poll(p->a.recv_cq, &cqe));
        g_assert_cmpuint(cqe.wr_id, ==, i);
    }
    g_assert_cmpint(ring(&p->a, PVRDMA_DOORBELL_CQ, poll), ==,
                    RDMA_DOORBELL_POLL_DRAINED);
}

/* An ioeventfd would leave each completion to the completion thread. */
VERBS_TEST(poll_that_brings_the_adapters_completion_is_useful)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    uint32_t poll = PVRDMA_DOORBELL_CQ_POLL | p->a.send_cq->handle;
    bool useful = false;

    for (int i = 0; i < 100; i++) {
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
        do {
            useful |= ring(&p->a, PVRDMA_DOORBELL_CQ, poll) ==
                      RDMA_DOORBELL_POLL_USEFUL;
        } while (!ring_count(&p->a.send_cq->ring));
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    g_assert_true(useful);
}

static unsigned take_notifications(Driver *driver, const Queue *cq)
{
    unsigned count = 0;
    uint32_t handle;

    sim_settle(driver->node->sim);
    for (; driver_next_notification(driver, &handle); count++) {
        g_assert_cmpuint(handle, ==, cq->handle);
    }
    return count;
}

static unsigned notifications_for_send(Pair *p, uint32_t flags)
{
    const Ring *ring = &p->b.recv_cq->ring;
    uint32_t before = ring_count(ring);

    post_recv(&p->b, 0, 1);
    post(&p->a,
         (PvrdmaSendWqe){ .opcode = PVRDMA_WQE_SEND, .send_flags = flags }, 0);
    sim_settle(p->sim);
    expect_soon(p->sim, ring_count(ring) > before);
    return take_notifications(p->b.driver, p->b.recv_cq);
}

CONFORMANCE(arming)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Queue *cq = p->b.recv_cq;

    g_assert_cmpuint(notifications_for_send(p, PVRDMA_WQE_FLAG_SOLICITED), ==,
                     0);
    cq_arm(cq, PVRDMA_DOORBELL_CQ_ARM);
    cq_arm(cq, PVRDMA_DOORBELL_CQ_ARM_SOLICITED); /* does not weaken it */
    g_assert_cmpuint(take_notifications(p->b.driver, cq), ==, 0);
    g_assert_cmpuint(notifications_for_send(p, 0), ==, 1);
    g_assert_cmpuint(notifications_for_send(p, PVRDMA_WQE_FLAG_SOLICITED), ==,
                     0);

    cq_arm(cq, PVRDMA_DOORBELL_CQ_ARM_SOLICITED);
    /* A host's completion does not say whether it was solicited. */
    g_assert_cmpuint(notifications_for_send(p, 0), ==, SOFT_OR_VERBS(0, 1));
    g_assert_cmpuint(notifications_for_send(p, PVRDMA_WQE_FLAG_SOLICITED), ==,
                     SOFT_OR_VERBS(1, 0));

    cq_arm(cq, PVRDMA_DOORBELL_CQ_ARM_SOLICITED);
    post_recv(&p->b, 0, 1);
    g_assert_true(qp_move(p->b.qp, PVRDMA_STATE_ERR));
    g_assert_cmpuint(take_notifications(p->b.driver, cq), ==, 1);
}

/* A QP in the error state completes each receive as it is posted. */
static void make_completions(End *end, uint64_t first, uint64_t count)
{
    g_assert_true(qp_move(end->qp, PVRDMA_STATE_ERR));
    for (uint64_t id = first; id < first + count; id++) {
        qp_post_recv(end->qp, id, 0, NULL);
    }
}

static void expect_completions(Queue *cq, uint64_t first, uint64_t count)
{
    for (uint64_t id = first; id < first + count; id++) {
        g_assert_cmpuint(expect_cqe(cq, PVRDMA_STATUS_WR_FLUSH_ERR).wr_id, ==,
                         id);
    }
}

CONFORMANCE(full_cq_holds_back)
{
    g_autoptr(Pair) p = pair_new((Setup){ .cq_depth = 4 });

    make_completions(&p->a, 0, 4 + 1024);
    expect_completions(p->a.recv_cq, 0, 4);
    /*
     * The ring looks empty now, so only a notification brings the guest back.
     */
    cq_arm(p->a.recv_cq, PVRDMA_DOORBELL_CQ_ARM);
    g_assert_cmpuint(take_notifications(p->a.driver, p->a.recv_cq), ==, 1);
    expect_completions(p->a.recv_cq, 4, 1024);
    expect_no_cqe(p->a.recv_cq);
    expect_no_event(p->a.driver);
}

CONFORMANCE(overrun_fails_the_cq_and_its_users)
{
    g_autoptr(Pair) p = pair_new((Setup){ .cq_depth = 4 });
    Pair *other = pair_branch(p);

    make_completions(&p->b, 0, 4 + 1024 + 2);
    expect_event(p->b.driver, PVRDMA_ASYNC_CQ_ERR, p->b.recv_cq->handle);
    expect_stat(&p->b, "cq_failures", 1);
    post_recv(&other->b, 0, 1);
    post(&other->a, wqe_to(&other->b, PVRDMA_WQE_SEND), 1);
    expect_event(p->b.driver, PVRDMA_ASYNC_QP_FATAL, other->b.qp->handle);
}

CONFORMANCE(impossible_head_fails_the_cq)
{
    g_autoptr(Pair) p = pair_new((Setup){ .cq_depth = 4 });

    p->a.recv_cq->ring.state->cons_head = 6;
    make_completions(&p->a, 0, 5);
    expect_event(p->a.driver, PVRDMA_ASYNC_CQ_ERR, p->a.recv_cq->handle);
}

CONFORMANCE(purge_is_not_overwritten)
{
    g_autoptr(Pair) p = pair_new((Setup){ .cq_depth = 4 });
    Pair *doomed = pair_branch(p);
    Ring *ring = &p->a.recv_cq->ring;

    make_completions(&p->a, 0, 3);
    make_completions(&doomed->a, 100, 3);
    g_assert_true(driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_QP,
                                 doomed->a.qp->handle));

    /* The guest frees a slot first, and only then moves the survivors up. */
    ring->state->cons_head++;
    make_completions(&p->a, 3, 2);
    for (uint32_t slot = 3; slot > 0; slot--) {
        memcpy(ring_slot(ring, slot), ring_slot(ring, slot - 1),
               sizeof(PvrdmaCqe));
    }
    expect_completions(p->a.recv_cq, 0, 5);
    expect_no_cqe(p->a.recv_cq);
}

TEST(notification_ring_wraps_and_overflows)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 1500; i++) {
            cq_arm(p->a.recv_cq, PVRDMA_DOORBELL_CQ_ARM);
            make_completions(&p->a, i, 1);
            expect_completions(p->a.recv_cq, i, 1);
        }
        g_assert_cmpuint(take_notifications(p->a.driver, p->a.recv_cq), ==,
                         1024);
        sim_run_for(p->sim, 2 * SIM_MS);
        g_assert_cmpuint(take_notifications(p->a.driver, p->a.recv_cq), ==, 1);
    }
}

TEST(event_ring_overflow_keeps_what_matters)
{
    g_autoptr(Pair) p = pair_new((Setup){ .srq = true });
    Pair *doomed = pair_branch(p);
    SimNode *node = p->a.node;

    for (int i = 0; i < 512 + 3; i++) {
        node->link.up = i % 2;
        pvrdma_link_changed(node->pv, true);
    }
    g_assert_true(qp_move(doomed->a.qp, PVRDMA_STATE_ERR));
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
    g_assert_true(driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_QP,
                                 doomed->a.qp->handle));
    for (int i = 0; i < 512; i++) {
        expect_event(p->a.driver,
                     i % 2 ? PVRDMA_ASYNC_PORT_ACTIVE : PVRDMA_ASYNC_PORT_ERR,
                     1);
    }
    sim_run_for(p->sim, 2 * SIM_MS);
    expect_event(p->a.driver, PVRDMA_ASYNC_PORT_ACTIVE, 1);
    expect_event(p->a.driver, PVRDMA_ASYNC_PORT_ERR, 1);
    expect_event(p->a.driver, PVRDMA_ASYNC_QP_LAST_WQE_REACHED,
                 p->a.qp->handle);
    expect_no_event(p->a.driver);
}
