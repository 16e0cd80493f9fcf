/*
 * doorbells=polled, where a doorbell can be overwritten before it is seen.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "hw/net/pvrdma/host/pvrdma_properties.h"

#define TEST_GROUP "polled"

static Pair *polled_pair(Setup setup)
{
    sim_properties.polled_doorbells = true;
    return pair_new(setup);
}

static unsigned take_notifications(const End *end, const Queue *cq)
{
    unsigned count = 0;
    uint32_t handle;

    while (driver_next_notification(end->driver, &handle)) {
        count += handle == cq->handle;
    }
    return count;
}

/* The poll that follows overwrites the arming. */
static void arm_unseen(Queue *cq)
{
    PvrdmaCqe cqe;

    cq_arm(cq, PVRDMA_DOORBELL_CQ_ARM);
    g_assert_false(cq_poll(cq, &cqe));
}

static void write_and_wait_for_ring(Pair *p)
{
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 64);
    while (!ring_count(&p->a.send_cq->ring)) {
        g_assert_true(sim_step(p->sim, PATIENCE_NS));
    }
}

TEST_ON(ON_SOFT | ON_SHM, overwritten_posts_are_found)
{
    g_autoptr(Pair) p = polled_pair((Setup){ 0 });
    Pair *pairs[] = { p, pair_branch(p), pair_branch(p) };
    const uint8_t *sent = end_randomise(&p->a);

    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        post_recv(&pairs[i]->b, i, END_BYTES);
        post(&pairs[i]->a, wqe_to(&p->b, PVRDMA_WQE_SEND), END_BYTES);
    }
    post_recv(&p->a, 0, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    }
    expect_bytes(p->b.mr, 0, sent, END_BYTES);
}

NETDEV_TEST(overwritten_arming_still_gives_an_event)
{
    g_autoptr(Pair) p = polled_pair((Setup){ 0 });

    for (int round = 0; round < 3; round++) {
        arm_unseen(p->a.send_cq);
        write_and_wait_for_ring(p);
        sim_run_for(p->sim, SIM_MS / 10);
        g_assert_cmpuint(take_notifications(&p->a, p->a.send_cq), ==, 1);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    /* The guest has not written the word since, so it cannot have armed. */
    write_and_wait_for_ring(p);
    sim_run_for(p->sim, 20 * SIM_MS);
    g_assert_cmpuint(take_notifications(&p->a, p->a.send_cq), ==, 0);
}

NETDEV_TEST(entry_that_was_polled_at_once_gives_its_event_late)
{
    g_autoptr(Pair) p = polled_pair((Setup){ 0 });

    arm_unseen(p->a.send_cq);
    for (int i = 0; i < 100; i++) {
        write_and_wait_for_ring(p);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    sim_run_for(p->sim, SIM_MS);
    g_assert_cmpuint(take_notifications(&p->a, p->a.send_cq), ==, 0);
    sim_run_for(p->sim, 20 * SIM_MS);
    g_assert_cmpuint(take_notifications(&p->a, p->a.send_cq), ==, 1);
}

NETDEV_TEST(backlog_drains_though_no_poll_is_seen)
{
    g_autoptr(Pair) p = polled_pair((Setup){ .cq_depth = 4 });
    PvrdmaCqe cqe;

    for (int i = 0; i < 20; i++) {
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 64);
    }
    for (int i = 0; i < 20; i++) {
        sim_run_for(p->sim, SIM_MS);
        g_assert_cmpuint(ring_count(&p->a.send_cq->ring), >, 0);
        g_assert_true(cq_poll(p->a.send_cq, &cqe));
    }
}

NETDEV_TEST(receive_posted_in_error_is_flushed)
{
    g_autoptr(Pair) p = polled_pair((Setup){ 0 });
    Pair *other = pair_branch(p);

    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
    post_recv(&p->a, 5, 1);
    post_recv(&other->a, 6, 1);
    g_assert_cmpuint(expect_cqe(p->a.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR).wr_id,
                     ==, 5);
}

NETDEV_TEST(kernel_still_traps_and_gets_exact_events)
{
    g_autoptr(Pair) p = polled_pair((Setup){ .kernel = true });

    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 64);
    expect_stat(&p->a, "tx_packets", 1);
    sim_run_for(p->sim, 20 * SIM_MS);
    g_assert_cmpuint(take_notifications(&p->a, p->a.send_cq), ==, 0);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}

NETDEV_TEST(process_cannot_arm_or_hide_anothers_queues)
{
    g_autoptr(Pair) p = polled_pair((Setup){ 0 });
    Owner stranger = owner_process(p->a.driver);

    write_and_wait_for_ring(p);
    sim_run_for(p->sim, 20 * SIM_MS);
    take_notifications(&p->a, p->a.send_cq);
    doorbell(stranger, PVRDMA_DOORBELL_CQ,
             PVRDMA_DOORBELL_CQ_ARM | p->a.send_cq->handle);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 64);
    doorbell(stranger, PVRDMA_DOORBELL_QP, UINT32_MAX);
    sim_run_for(p->sim, 20 * SIM_MS);
    g_assert_cmpuint(ring_count(&p->a.send_cq->ring), ==, 2);
    g_assert_cmpuint(take_notifications(&p->a, p->a.send_cq), ==, 0);
}

NETDEV_TEST(inline_request_fails_and_says_why)
{
    g_autoptr(Pair) p = polled_pair((Setup){ 0 });
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);

    wqe.send_flags |= PVRDMA_WQE_FLAG_INLINE;
    post(&p->a, wqe, 64);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_QP_OP_ERR);
    expect_warning(&p->a, "IBV_SEND_INLINE");
    expect_stat(&p->a, "tx_packets", 0);
}

NETDEV_TEST(idle_device_backs_off_and_one_without_qps_sleeps)
{
    g_autoptr(Pair) p = polled_pair((Setup){ .loopback = true });
    unsigned looks = 0;

    sim_run_for(p->sim, 100 * SIM_MS);
    for (int64_t end = p->sim->now + 100 * SIM_MS; sim_step(p->sim, end);) {
        looks += p->a.node->scheduled;
    }
    g_assert_cmpuint(looks, ==, 25);
    for (End *end = &p->a; end <= &p->b; end++) {
        g_assert_true(driver_destroy(end->driver, PVRDMA_COMMAND_DESTROY_QP,
                                     end->qp->handle));
    }
    sim_run_for(p->sim, 100 * SIM_MS);
    g_assert_cmpint(p->a.node->timer, ==, RDMA_NEVER);
}

NETDEV_TEST(unseen_doorbells_outlast_migration_to_either_mode)
{
    for (int polled = 0; polled < 2; polled++) {
        g_autoptr(Pair) p = polled_pair((Setup){ 0 });
        const uint8_t *sent = end_randomise(&p->a);

        arm_unseen(p->a.send_cq);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
        sim_properties.polled_doorbells = polled;
        sim_migrate(p->a.node);
        sim_run_for(p->sim, 20 * SIM_MS);
        g_assert_cmpuint(take_notifications(&p->a, p->a.send_cq), ==, 1);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(p->b.mr, 0, sent, END_BYTES);
        write_and_wait_for_ring(p);
    }
}

/* An adapter would drop a datagram whose receive the device had yet to see. */
NETDEV_TEST(adapter_is_refused)
{
    PvrdmaProperties properties = { .fabric_copies = 2,
                                    .doorbells = "trapped",
                                    .verbs = { .device = "mlx5", .port = 1 } };
    g_autofree char *error = NULL;

    g_assert_null(pvrdma_check_properties(&properties));
    properties.doorbells = "polled";
    error = pvrdma_check_properties(&properties);
    g_assert_nonnull(error);
    g_assert_nonnull(strstr(error, "use doorbells=trapped"));
}
