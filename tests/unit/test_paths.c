/*
 * Many busy QPs, and senders that share a slow port.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "load.h"

#define TEST_GROUP "paths"

static Pair *on_slow_port(uint32_t depth, int64_t queue_ns)
{
    Pair *p = pair_new((Setup){ .depth = depth,
                                .cq_depth = 1U << 17,
                                .max_sge = 1,
                                .unconnected = true });

    p->sim->link_capacity = UINT_MAX;
    p->sim->ns_per_byte = 40;
    p->sim->delay_ns = 20000;
    p->sim->queue_ns = queue_ns;
    return p;
}

/* One round of them all takes many timeouts. -m thorough has all there are. */
TEST(no_busy_qp_fails_or_starves)
{
    static const uint32_t opcodes[] = { PVRDMA_WQE_RDMA_READ,
                                        PVRDMA_WQE_RDMA_WRITE, PVRDMA_WQE_SEND,
                                        PVRDMA_WQE_ATOMIC_FETCH_AND_ADD };
    g_autoptr(Pair) p = on_slow_port(2, RDMA_NEVER);
    Load *load = load_new(
        p, g_test_thorough() ? sim_default_config().max_qp - 2 : 2000, 14);

    /* The rings' stand-in takes all at once, so only READs are held back. */
    for (size_t i = 0; i < (running(ON_RINGS) ? 1 : G_N_ELEMENTS(opcodes));
         i++) {
        load_start(load, opcodes[i], i == 3 ? 8 : 8192, 2);
        load_run(load, 1000000 * SIM_MS, 4ULL * load->count);
        for (uint32_t k = 0; k < load->count; k++) {
            g_assert_cmpuint(load->completed[k], >=, 2);
        }
        load_finish(load);
    }
    expect_stat(&p->a, "timeouts", 0);
    g_assert_cmpuint(sim_stat(p->a.node, "tx_retransmits"), <,
                     load->count / 10);
}

/* Each address is a path of its own, as another VM would be. */
static Pair *branch_to(Pair *p, uint8_t host)
{
    Pair *branch = pair_branch(p);

    branch->a.attr.timeout = 17;
    branch->a.attr.ah_attr.grh.dgid[15] = host;
    branch->b.attr.ah_attr.grh.sgid_index = host;
    pair_connect(branch);
    return branch;
}

NETDEV_TEST(three_senders_share_a_slow_port)
{
    static const int64_t queues[] = { SIM_MS,     2 * SIM_MS,  3 * SIM_MS,
                                      4 * SIM_MS, 40 * SIM_MS, RDMA_NEVER };

    for (size_t i = 0; i < 2 * G_N_ELEMENTS(queues); i++) {
        g_autoptr(Pair) p = on_slow_port(64, queues[i / 2]);
        Load *load = load_new(p, 3, 17);
        uint64_t *shares = load->completed, total;

        for (uint8_t k = 0; k < 3; k++) {
            bind_ipv4(&p->b, 100 + k, 100 + k);
            load->pairs[k] = branch_to(p, 100 + k);
        }
        load_start(load, i % 2 ? PVRDMA_WQE_RDMA_READ : 0, END_BYTES, 8);
        load_run(load, 200 * SIM_MS, UINT64_MAX);
        total = load_run(load, 8000 * SIM_MS, UINT64_MAX);
        for (int k = 0; k < 3 * 3; k++) {
            g_assert_cmpuint(2 * shares[k / 3], >=, shares[k % 3]);
        }
        /* The port could carry 2890. With a short queue, much is repeated. */
        g_assert_cmpuint(total, >, i < 8 ? 1000 : 2800);
        load_finish(load);
    }
}

static Load *orphans(Pair *p, uint32_t count, uint8_t timeout)
{
    Load *load = load_new(p, count, timeout);

    load_start(load, PVRDMA_WQE_RDMA_READ, 8, 1);
    load_finish(load);
    for (uint32_t i = 0; i < count; i++) {
        g_assert_true(qp_move(load->pairs[i]->b.qp, PVRDMA_STATE_ERR));
    }
    load_start(load, PVRDMA_WQE_RDMA_READ, END_BYTES, 2);
    return load;
}

TEST(qps_whose_peers_have_gone_keep_no_other_out)
{
    for (uint32_t count = 2; count <= 2000; count *= 1000) {
        g_autoptr(Pair) p =
            pair_new((Setup){ .depth = 2, .max_sge = 1, .unconnected = true });
        int64_t start;

        orphans(p, count, 0);
        start = p->sim->now;
        p->setup.unconnected = false;
        expect_usable(p);
        g_assert_cmpint(p->sim->now - start, <,
                        (count == 2 ? 10 : 300) * SIM_MS);
    }
}

TEST(qps_to_a_dead_peer_fail_together)
{
    g_autoptr(Pair) p = pair_new((Setup){
        .depth = 2, .cq_depth = 4096, .max_sge = 1, .unconnected = true });
    Load *load = orphans(p, 1000, 14);

    sim_run_for(p->sim, 27 * TIMEOUT_NS - 1);
    expect_stat(&p->a, "retries_exhausted", 0);
    sim_run_for(p->sim, 500 * SIM_MS);
    expect_stat(&p->a, "retries_exhausted", load->count);
}

/* Each leaves the queue for its path from another place. */
TEST(qps_may_go_while_they_wait)
{
    g_autoptr(Pair) p = pair_new((Setup){ .max_sge = 1, .unconnected = true });
    Load *load = load_new(p, 30, 14);

    load_start(load, PVRDMA_WQE_RDMA_READ, END_BYTES, 1);
    for (uint32_t i = 0; i < load->count - 1; i++) {
        Qp *qp = load->pairs[i * 7 % (load->count - 1)]->a.qp;

        g_assert_true(i % 2 ?
                          qp_move(qp, PVRDMA_STATE_RESET) :
                          driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_QP,
                                         qp->handle));
    }
    g_assert_cmpuint(expect_cqe(p->a.send_cq, 0).wr_id, ==, load->count - 1);
    g_assert_cmpint(p->sim->now, <, SIM_MS);
    expect_bytes(p->a.mr, 0, load->data, END_BYTES);
}
