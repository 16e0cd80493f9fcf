/*
 * The extended provider's channel, inline payloads and CQs; and the patched
 * driver's features.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "extended"

static const PvrdmaCall query = { .opcode = PVRDMA_CALL_QUERY };

static void query_port(Driver *driver)
{
    driver_run(driver, (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_QUERY_PORT,
                                        .query.port_num = 1 });
}

NETDEV_TEST(a_call_runs_once_however_often_it_is_rung)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    const PvrdmaCall *shared = call_start(
        p->a.owner, (PvrdmaCall){ PVRDMA_CALL_CREATE_WINDOW,
                                  .object = p->a.owner.pd, .window_type = 1 });

    sim_migrate(p->a.node);
    for (int i = 0; i < 3; i++) {
        doorbell(p->a.owner, PVRDMA_DOORBELL_CALL, p->a.owner.call_page->key);
        query_port(p->a.driver);
        g_assert_cmpuint(shared->status, ==, 0);
        expect_stat(&p->a, "live_mrs", 3);
    }
    g_assert_cmpint(call_try(p->a.owner, (PvrdmaCall){ .opcode = 99 }, NULL),
                    ==, ENOSYS);
}

NETDEV_TEST(calls_and_inline_payloads_work_with_polled_doorbells)
{
    g_autoptr(Pair) p = NULL;

    sim_properties.polled_doorbells = true;
    p = pair_new((Setup){ .extended = true });
    g_assert_cmpuint(call_run(p->a.owner, query).offer.max_inline, >=, 512);
    qp_post_embedded(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), "polled",
                     6);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, "polled", 6);
}

NETDEV_TEST(no_rule_fails_the_providers_own_objects)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Owner owner;

    add_rule(&p->a, "command-error command=reg-mr");
    add_rule(&p->a, "command-error command=alloc-pd after=1");
    owner = owner_extended(p->a.driver, (PvrdmaQpOptions){ 0 });
    g_assert_false(
        driver_try(p->a.driver, mr_request(owner, &(Mr){ 0 }, 8, 0, 0), NULL));
    expect_stat(&p->a, "faults_injected", 1);
}

CONFORMANCE(inline_payloads_of_each_size)
{
    for (int datagrams = 0; datagrams < 2; datagrams++) {
        g_autoptr(Pair) p = pair_new(
            (Setup){ .extended = true,
                     .depth = 4,
                     .max_sge = 1,
                     .type = datagrams ? PVRDMA_TYPE_UD : PVRDMA_TYPE_RC });
        uint32_t header = datagrams ? RDMA_GRH_BYTES : 0;
        uint8_t data[END_INLINE];

        for (uint32_t size = 0; size <= END_INLINE; size += size < 2 ? 1 : 43) {
            fill_random(p->sim, data, size);
            post_recv(&p->b, 1, 1000);
            qp_post_embedded(p->a.qp,
                             datagrams ? datagram_to(&p->b, GID_IPV4) :
                                         wqe_to(&p->b, PVRDMA_WQE_SEND),
                             data, size);
            expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
            g_assert_cmpuint(expect_cqe(p->b.recv_cq, 0).byte_len, ==,
                             header + size);
            expect_bytes(p->b.mr, header, data, size);
        }
    }
}

NETDEV_TEST(an_inline_payload_goes_again_after_a_migration)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true, .mtu = 256 });
    uint8_t data[END_INLINE];

    fill_random(p->sim, data, sizeof(data));
    qp_post_embedded(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_SEND), data,
                     sizeof(data));
    sim_settle(p->sim);
    sim_migrate(p->a.node);
    post_recv(&p->b, 1, 1000);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, sizeof(data));
}

NETDEV_TEST(an_inline_payload_stays_within_its_slot)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true, .max_sge = 1 });
    PvrdmaSendWqe wqe = { .send_flags = PVRDMA_WQE_FLAG_EMBEDDED,
                          .total_len = END_INLINE + 1 };
    Owner greedy = owner_extended(
        p->a.driver,
        (PvrdmaQpOptions){ .max_inline = RDMA_MAX_EMBEDDED_BYTES + 1 });
    Queue *cq = cq_new(greedy, 1);

    qp_post_send(p->a.qp, wqe, NULL);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_QP_OP_ERR);
    expect_cause(&p->a, "more than max_inline_data");
    g_assert_false(driver_try(
        p->a.driver,
        qp_request(greedy, &(Qp){ 0 },
                   (QpShape){ PVRDMA_TYPE_RC, 1, 1, false, cq, cq, NULL }),
        NULL));
}

static void complete(Pair *p, uint64_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        qp_post_send(
            p->a.qp,
            (PvrdmaSendWqe){ .wr_id = first + i, .send_flags = SIGNALLED },
            NULL);
    }
    qp_ring_send(p->a.qp);
    sim_settle(p->sim);
    expect_soon(p->sim, !ring_count(&p->a.qp->sq));
}

static void expect_ids(Pair *p, uint64_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        g_assert_cmpuint(expect_cqe(p->a.send_cq, 0).wr_id, ==, first + i);
    }
}

CONFORMANCE(a_resized_cq_keeps_its_entries_in_order)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true, .cq_depth = 8 });
    uint32_t handle;
    Ring ring;
    Mr *region;

    complete(p, 0, 6);
    expect_ids(p, 0, 3);
    complete(p, 6, 7);
    g_assert_cmpint(call_try(p->a.owner,
                             resize_call(p->a.send_cq, 8, &region, &ring),
                             NULL),
                    ==, EINVAL);
    cq_resize(p->a.send_cq, 128);
    if (running(ON_NETDEV)) {
        sim_migrate(p->a.node);
    }
    expect_ids(p, 3, 9);
    cq_arm(p->a.send_cq, PVRDMA_DOORBELL_CQ_ARM);
    complete(p, 13, 100);
    g_assert_true(driver_next_notification(p->a.driver, &handle));
    expect_ids(p, 12, 100);
    cq_resize(p->a.send_cq, 1);
    expect_ids(p, 112, 1);
    expect_no_cqe(p->a.send_cq);
}

/* The kernel frees the pages, perhaps before it destroys the CQ. */
CONFORMANCE(a_ring_is_not_written_once_its_region_has_gone)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    Mr *region = cq_resize(p->a.send_cq, 4);
    static const uint8_t zeros[2 * RDMA_PAGE_BYTES];

    driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_MR, region->handle);
    complete(p, 1, 1);
    expect_no_cqe(p->a.send_cq);
    expect_bytes(region, 0, zeros, sizeof(zeros));
}

static void post_receives(Pair *p, uint64_t first, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        post_recv(&p->b, first + i, 64);
    }
}

static void use_receives(Pair *p, uint64_t first, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        const uint8_t *sent = end_randomise(&p->a);

        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 64);
        g_assert_cmpuint(expect_cqe(p->b.recv_cq, 0).wr_id, ==, first + i);
        expect_cqe(p->a.send_cq, 0);
        expect_bytes(p->b.mr, 0, sent, 64);
    }
}

TEST(a_resized_srq_keeps_its_receives_in_order)
{
    g_autoptr(Pair) p =
        pair_new((Setup){ .extended = true, .srq = true, .depth = 8 });
    Queue *srq = p->b.qp->srq;
    PvrdmaCall call;
    Mr *region;
    Ring ring;

    g_assert_true(call_run(p->b.owner, query).offer.features &
                  PVRDMA_OFFERS_SRQ_RESIZE);
    post_receives(p, 0, 8);
    use_receives(p, 0, 5);
    post_receives(p, 8, 5);
    call = srq_resize_call(srq, 64, &region, &ring);
    /* The device takes these after the process has copied them. */
    use_receives(p, 5, 2);
    call_run(p->b.owner, call);
    srq->ring = ring;
    g_assert_cmpuint(ring.state->cons_head, ==, 2);
    post_receives(p, 13, 58);
    if (running(ON_NETDEV)) {
        sim_migrate(p->b.node);
    }
    use_receives(p, 7, 62);
    call_run(p->b.owner, srq_resize_call(srq, 2, &region, &ring));
    srq->ring = ring;
    use_receives(p, 69, 2);
}

TEST(a_refused_resize_leaves_the_srq_working)
{
    g_autoptr(Pair) p =
        pair_new((Setup){ .extended = true, .srq = true, .depth = 8 });
    PvrdmaCall calls[4];
    Mr *region;
    Ring ring;

    post_receives(p, 0, 2);
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        calls[i] = srq_resize_call(p->b.qp->srq, 4, &region, &ring);
    }
    calls[0].resize.depth = 3;
    calls[1].resize.depth = 1024;
    calls[2].resize.first = -5;
    calls[3].resize.key = cq_resize(p->b.send_cq, 4)->key;
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        g_assert_cmpint(call_try(p->b.owner, calls[i], NULL), ==, EINVAL);
    }
    use_receives(p, 0, 2);
}

TEST(an_srq_fails_once_the_region_of_its_ring_has_gone)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true, .srq = true });
    Queue *srq = p->b.qp->srq;
    Mr *region;
    Ring ring;

    post_receives(p, 0, 1);
    call_run(p->b.owner, srq_resize_call(srq, 4, &region, &ring));
    if (running(ON_NETDEV)) {
        sim_migrate(p->b.node);
    }
    driver_destroy(p->b.driver, PVRDMA_COMMAND_DESTROY_MR, region->handle);
    expect_event(p->b.driver, PVRDMA_ASYNC_SRQ_ERR, srq->handle);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 64);
    expect_no_cqe(p->b.recv_cq);
    g_assert_cmpuint(ring.state->cons_head, ==, 0);
}

TEST_ON(ON_VERBS | NEEDS_SRQS, an_adapters_srq_is_not_resized)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true, .srq = true });
    Mr *region;
    Ring ring;

    g_assert_false(call_run(p->b.owner, query).offer.features &
                   PVRDMA_OFFERS_SRQ_RESIZE);
    g_assert_cmpint(call_try(p->b.owner,
                             srq_resize_call(p->b.qp->srq, 4, &region, &ring),
                             NULL),
                    ==, EINVAL);
}

static void configure(Pair *p, uint16_t count, uint16_t period_us)
{
    call_run(p->a.owner, (PvrdmaCall){ PVRDMA_CALL_MODIFY_CQ,
                                       .object = p->a.send_cq->handle,
                                       .modify = { count, period_us, true } });
}

NETDEV_TEST(a_timestamp_is_of_the_completion)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    uint64_t before, after;
    PvrdmaExtendedCqe entry;

    configure(p, 0, 0);
    sim_migrate(p->a.node);
    sim_run_for(p->sim, SIM_MS);
    before = call_run(p->a.owner, query).offer.now_ns;
    complete(p, 0, 1);
    after = call_run(p->a.owner, query).offer.now_ns;
    sim_run_for(p->sim, SIM_MS);
    entry.cqe = expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_true(before && before <= entry.timestamp &&
                  entry.timestamp <= after);
}

static void expect_notified(Pair *p, bool notified)
{
    uint32_t handle;

    g_assert_cmpint(driver_next_notification(p->a.driver, &handle), ==,
                    notified);
}

NETDEV_TEST(moderation_waits_for_the_count_or_the_period)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });

    configure(p, 3, 10000);
    cq_arm(p->a.send_cq, PVRDMA_DOORBELL_CQ_ARM);
    complete(p, 0, 2);
    expect_notified(p, false);
    complete(p, 2, 1);
    expect_notified(p, true);

    cq_arm(p->a.send_cq, PVRDMA_DOORBELL_CQ_ARM);
    complete(p, 3, 1);
    sim_migrate(p->a.node);
    sim_run_for(p->sim, 9 * SIM_MS);
    expect_notified(p, false);
    sim_run_for(p->sim, 2 * SIM_MS);
    expect_notified(p, true);
}

static bool allows_fast_reg(Driver *driver, uint32_t pages)
{
    return driver_try(
        driver,
        (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_CREATE_MR,
                         .create_mr = { .pd_handle = owner_kernel(driver).pd,
                                        .flags = PVRDMA_REGION_FAST_REG,
                                        .nchunks = pages } },
        NULL);
}

NETDEV_TEST(only_a_driver_that_asks_gets_features)
{
    for (uint32_t asks = 0; asks < 2; asks++) {
        Sim *sim = sim_new(&sim_simulated_world, 0, NULL, NULL);
        Driver *driver = driver_prepare(sim->nodes, PVRDMA_ABI_VERSION);
        uint32_t pages = asks ? 512 : 128;

        driver->shared->driver_features = asks ? UINT32_MAX : 0;
        driver_hand_over(driver, driver->shared_addr);
        reg_write(sim->nodes, PVRDMA_REGISTER_MASK, 0);
        g_assert_true(driver_activate(driver));
        g_assert_cmphex(*(uint32_t *)(driver->shared + 1), ==, asks ? 0xf : 0);
        g_assert_cmpuint(driver->shared->caps.max_fast_reg_page_list_len, ==,
                         pages);
        sim_migrate(sim->nodes);
        g_assert_true(allows_fast_reg(driver, pages));
        g_assert_false(allows_fast_reg(driver, pages + 1));
        g_assert_cmpint(
            driver_try(driver,
                       (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_QUERY_COUNTERS },
                       NULL),
            ==, asks);
        sim_free(sim);
    }
}
