/*
 * What a guest can cost the host, in memory and in its log.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "hw/rdma/core/rdma_cq.h"

#define TEST_GROUP "bounds"
#define LIMIT (4U << 20)
#define DEPTH 64
/* The simulated host's copies of guest memory, and frames on the cable. */
#define HOST_BYTES (1U << 20)

/* ASan's. */
size_t heap_in_use(void) __asm__("__sanitizer_get_current_allocated_bytes");

static Pair *limited_pair(void)
{
    static PvrdmaConfig config;

    config = sim_default_config();
    config.max_host_memory = LIMIT;
    return pair_new((Setup){ .config = &config, .depth = DEPTH });
}

NETDEV_TEST(each_kind_of_object_is_refused_past_the_limit)
{
    static const uint32_t destroy[] = { PVRDMA_COMMAND_DESTROY_PD,
                                        PVRDMA_COMMAND_DESTROY_MR,
                                        PVRDMA_COMMAND_DESTROY_CQ,
                                        PVRDMA_COMMAND_DESTROY_SRQ,
                                        PVRDMA_COMMAND_DESTROY_QP };

    for (Creation kind = 0; kind < CREATION_COUNT; kind++) {
        g_autoptr(Pair) p = limited_pair();
        PvrdmaRequest request = creation(&p->a, kind);
        size_t before = heap_in_use();

        while (driver_try(p->a.driver, with_new_directory(p->a.node, request),
                          NULL)) {
        }
        g_assert_false(driver_try(p->a.driver, request, NULL));
        expect_stat(&p->a, "creates_over_budget", 2);
        g_assert_cmpuint(p->a.node->warnings->len, ==, 1);
        g_assert_cmpuint(heap_in_use(), <, before + LIMIT + HOST_BYTES);
        g_assert_true(driver_destroy(p->a.driver, destroy[kind], 10));
        driver_run(p->a.driver, request);
    }
}

/* On the netdev, the path's window would leave most in their rings. */
RINGS_TEST(full_queues_stay_within_what_they_reserved)
{
    g_autoptr(Pair) p = pair_new((Setup){ .depth = DEPTH, .max_sge = 1 });
    End ends[100];
    size_t before;

    p->sim->loss = 1;
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        ends[i] = pair_branch(p)->a;
    }
    before = heap_in_use();
    for (size_t i = 0; i < G_N_ELEMENTS(ends) * DEPTH; i++) {
        post(&ends[i / DEPTH], wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 0);
    }
    sim_settle(p->sim);
    expect_stat(&p->a, "fabric_tx_packets", G_N_ELEMENTS(ends) * DEPTH);
    g_assert_cmpuint(heap_in_use() - before, <,
                     sim_stat(p->a.node, "live_reserved_bytes"));
}

NETDEV_TEST(small_cqs_share_one_pool_for_their_backlogs)
{
    const uint32_t each = RDMA_CQ_MIN_BACKLOG - 1;
    g_autoptr(Pair) p = pair_new((Setup){ .depth = 1024, .max_sge = 1 });

    for (uint32_t used = each; used < RDMA_CQ_SHARED_BACKLOG + each;
         used += each) {
        expect_stat(&p->a, "cq_failures", 0);
        p->a.recv_cq = cq_new(p->a.owner, 1);
        end_new_qp(&p->a, &p->setup, NULL);
        g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
        for (uint32_t i = 0; i < each + 2; i++) {
            post_recv(&p->a, i, 1);
        }
    }
    expect_stat(&p->a, "cq_failures", 1);
}

NETDEV_TEST(state_that_needs_more_is_not_loaded)
{
    g_autoptr(Pair) p = pair_new((Setup){ .depth = 16384, .max_sge = 1 });
    g_autoptr(GBytes) state = sim_save(p->a.node);
    PvrdmaConfig config = sim_default_config();
    g_autofree char *error = NULL;

    config.max_host_memory = LIMIT;
    error = sim_load(p->a.node, state, &config, false);
    g_assert_nonnull(strstr(error, "max-host-memory"));
}

NETDEV_TEST(mistakes_do_not_flood_the_log)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    for (uint64_t period = 1; period <= 2; period++) {
        for (int i = 0; i < 1000; i++) {
            doorbell(p->a.owner, PVRDMA_DOORBELL_QP, 0);
        }
        expect_stat(&p->a, "bad_doorbells", 1000 * period);
        g_assert_cmpuint(p->a.node->log_lines, ==, 200 * period);
        sim_run_for(p->sim, 10000 * SIM_MS);
    }
}

/* Each access copies at most a page, as no two of these pages are adjacent. */
TEST(no_call_does_much_with_a_gigabyte_read_on_every_qp)
{
    const uint64_t most_accesses = 400;
    PvrdmaConfig config = sim_default_config();

    config.max_qp = g_test_thorough() ? config.max_qp : 512;
    for (int loopback = 0; loopback < 2; loopback++) {
        g_autoptr(Pair) p = pair_new((Setup){ .config = &config,
                                              .loopback = loopback,
                                              .mtu = 4096,
                                              .depth = 1,
                                              .max_sge = 1 });
        SimNode *a = p->a.node, *b = p->b.node;
        uint64_t a_before, b_before;

        p->a.mr = mr_new(p->a.owner, 1 << 30, 0, ALL_RIGHTS);
        p->b.mr =
            loopback ? p->a.mr : mr_new(p->b.owner, 1 << 30, 0, ALL_RIGHTS);
        p->b.owner = loopback ? p->a.owner : p->b.owner;
        p->b.send_cq = p->b.recv_cq = cq_new(p->b.owner, 1);
        while (sim_stat(a, "live_qps") + loopback < config.max_qp - 2) {
            Pair *reader = pair_branch(p);

            a_before = a->dma_accesses;
            post(&reader->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 1 << 30);
            g_assert_cmpuint(a->dma_accesses - a_before, <, most_accesses);
        }
        for (int step = 0; step < 300; step++) {
            a_before = a->dma_accesses;
            b_before = b->dma_accesses;
            g_assert_true(sim_step(p->sim, RDMA_NEVER));
            g_assert_cmpuint(
                MAX(a->dma_accesses - a_before, b->dma_accesses - b_before), <,
                most_accesses);
        }
        g_assert_cmpuint(sim_stat(a, "rx_bytes") +
                             sim_stat(a, "fabric_rx_bytes") +
                             sim_stat(a, "loopback_bytes"),
                         >, 0);
        expect_stat(&p->a, "completions", 0);
    }
}
