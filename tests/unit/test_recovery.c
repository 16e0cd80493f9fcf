/*
 * Light loss, slow and dead peers, and a netdev that takes nothing.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "load.h"

#define TEST_GROUP "recovery"
/* rdma_cm's. */
#define LONG_TIMEOUT 17
#define LONG_TIMEOUT_NS (4096LL << LONG_TIMEOUT)
/* Seven retries, with their backoff. */
#define ALL_TIMEOUTS 27

typedef struct Port {
    double ns_per_byte;
    int64_t delay_ns;
} Port;

static Load *load_on(Port port, uint32_t seed)
{
    Pair *p =
        pair_new((Setup){ .seed = seed, .mtu = 4096, .unconnected = true });

    p->sim->link_capacity = UINT_MAX;
    p->sim->ns_per_byte = port.ns_per_byte;
    p->sim->delay_ns = port.delay_ns;
    p->sim->queue_ns = RDMA_NEVER;
    return load_new(p, 1, LONG_TIMEOUT);
}

typedef struct Work {
    uint32_t opcode;
    uint32_t length;
    uint32_t depth;
    uint32_t count;
} Work;

static int64_t time_work(Port port, Work work, double loss)
{
    Load *load = load_on(port, 1);
    g_autoptr(Pair) p = load->first;
    int64_t taken;

    p->sim->loss = loss;
    load_start(load, work.opcode, work.length, work.depth);
    load_run(load, 1000000 * SIM_MS, work.count / 5);
    taken = -p->sim->now;
    load_run(load, 1000000 * SIM_MS, work.count);
    taken += p->sim->now;
    load_finish(load);
    expect_stat(&p->a, "timeouts", 0);
    return taken;
}

NETDEV_TEST(light_loss_costs_little)
{
    static const Port ports[] = { { 0.3, 5000 },
                                  { 10, 50000 },
                                  { 0.3, SIM_MS } };
    static const Work works[] = {
        { PVRDMA_WQE_RDMA_WRITE, 4096, 1, 10000 },
        { PVRDMA_WQE_RDMA_WRITE, END_BYTES, 1, 1000 },
        { PVRDMA_WQE_RDMA_WRITE, END_BYTES, 8, 1000 },
        { PVRDMA_WQE_RDMA_READ, END_BYTES, 8, 1000 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(ports); i++) {
        for (size_t k = 0; k < G_N_ELEMENTS(works); k++) {
            double clean = time_work(ports[i], works[k], 0);
            double rare = clean / time_work(ports[i], works[k], 0.001);
            double often = clean / time_work(ports[i], works[k], 0.01);

            g_test_message("port %zu, work %zu: %.2f, %.2f", i, k, rare, often);
            g_assert_cmpfloat(rare, >=, 0.8);
            g_assert_cmpfloat(often, >=, 0.35);
        }
    }
}

/* It has a round trip to go by, and has seen losses. */
static Load *seasoned(uint32_t opcode, uint32_t depth)
{
    Load *load = load_on((Port){ 0.3, 5000 }, 2);

    load->first->sim->loss = 0.01;
    load_start(load, opcode, END_BYTES, depth);
    load_run(load, 10000 * SIM_MS, 200);
    load->first->sim->loss = 0;
    load_run(load, 10000 * SIM_MS, 20);
    return load;
}

NETDEV_TEST(dead_peer_fails_no_sooner_for_the_probes)
{
    for (int read = 0; read < 2; read++) {
        Load *load = seasoned(PVRDMA_WQE_RDMA_WRITE, 1);
        g_autoptr(Pair) p = load->first;
        uint64_t probes;
        int64_t start;

        load_finish(load);
        probes = sim_stat(p->a.node, "tx_probes");
        start = p->sim->now;
        p->sim->loss = 1;
        post(&p->a, wqe_to(&p->b, read ? PVRDMA_WQE_RDMA_READ : 0), END_BYTES);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
        g_assert_cmpint(p->sim->now - start, ==,
                        ALL_TIMEOUTS * LONG_TIMEOUT_NS);
        g_assert_cmpuint(sim_stat(p->a.node, "tx_probes") - probes - 1, <, 10);
        /* Its frames have passed before. */
        g_assert_cmpuint(p->a.node->warnings->len, ==, 0);
    }
}

/* Soft-RoCE would then never repeat the start. */
NETDEV_TEST(probe_does_not_ask_for_only_the_end_of_a_read)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    p->a.attr.timeout = LONG_TIMEOUT;
    pair_connect(p);
    p->sim->cut = true;
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 20000);
    sim_run_for(p->sim, 200 * SIM_MS);
    expect_stat(&p->a, "tx_probes", 1);
    for (int i = 0; i < 2; i++) {
        g_assert_cmpuint(expect_packet(p->sim, ROCE_READ_REQUEST, 0).dma_length,
                         ==, 20000);
    }
}

NETDEV_TEST(peer_that_turns_slow_is_not_flooded)
{
    for (int read = 0; read < 2; read++) {
        Load *load = seasoned(read ? PVRDMA_WQE_RDMA_READ : 0, 4);
        g_autoptr(Pair) p = load->first;
        uint64_t before = sim_stat(p->a.node, "tx_retransmits");

        p->sim->delay_ns = 20 * SIM_MS;
        load_run(load, 100000 * SIM_MS, 200);
        load_finish(load);
        /* Of 3200 packets. */
        g_assert_cmpuint(sim_stat(p->a.node, "tx_retransmits") - before, <, 32);
    }
}

NETDEV_TEST(probes_do_not_shorten_the_pause_that_a_peer_may_take)
{
    Pair *p = pair_new((Setup){ .unconnected = true });

    p->a.attr.rnr_retry = 0;
    p->a.attr.timeout = LONG_TIMEOUT;
    pair_connect(p);
    for (int paused = 0; paused < 2; paused++) {
        pvrdma_set_vm_stopped(p->b.node->pv, paused);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
        sim_run_for(p->sim, 10 * LONG_TIMEOUT_NS);
        sim_resume(p->b.node);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    g_assert_cmpuint(sim_stat(p->a.node, "rx_rnr_naks"), >, 0);
    pair_free(p);
}

NETDEV_TEST(nak_without_effect_is_repeated)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    RocePacket stray = { .kind = ROCE_WRITE, .position = ROCE_ONLY, .psn = 1 };

    p->sim->cut = true;
    /* The requester has gone back, and lost the same packet again. */
    for (int i = 0; i < 2; i++) {
        inject(&p->a, &p->b, stray);
        expect_packet(p->sim, ROCE_ACK, 0);
    }
    sim_run_for(p->sim, 1000 * SIM_MS);
    expect_stat(&p->b, "tx_sequence_naks", 2 + 3);
}

/* With no room, the link is full after one frame and stays so. */
static void fill_link(Pair *p)
{
    p->sim->link_capacity = 0;
    p->sim->loss = 1;
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
}

NETDEV_TEST(requests_that_wait_for_a_full_netdev_time_out)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    int64_t posted[3] = { 0 };

    fill_link(p);
    /* One joins before the stall is noticed, and one long after. */
    for (size_t i = 1; i < G_N_ELEMENTS(posted); i++) {
        Pair *other = pair_branch(p);
        PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_READ);

        wqe.wr_id = i;
        posted[i] = p->sim->now;
        post(&other->a, wqe, 1);
        sim_run_for(p->sim, 500 * SIM_MS);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(posted); i++) {
        PvrdmaCqe cqe = expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
        int64_t late =
            p->sim->now - posted[cqe.wr_id] - ALL_TIMEOUTS * TIMEOUT_NS;

        g_assert_cmpint(late, >=, 0);
        g_assert_cmpint(late, <=, TIMEOUT_NS);
    }
    expect_warning(&p->a, "stopped reading");
}

NETDEV_TEST(netdev_that_moves_again_fails_nothing)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const uint8_t *sent = end_randomise(&p->a);

    fill_link(p);
    sim_run_for(p->sim, 10 * TIMEOUT_NS);
    p->sim->link_capacity = 48;
    p->sim->loss = 0;
    sim_migrate(p->a.node);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, sent, END_BYTES);
}

NETDEV_TEST(datagrams_that_wait_for_a_full_netdev_are_dropped)
{
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });

    p->sim->link_capacity = 0;
    for (int i = 0; i < 4; i++) {
        post(&p->a, datagram_to(&p->b, GID_IPV4), 1);
    }
    sim_run_for(p->sim, 1000 * SIM_MS);
    g_assert_cmpuint(ring_count(&p->a.send_cq->ring), ==, 1);
    for (int i = 0; i < 4; i++) {
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    expect_stat(&p->a, "tx_drop_link_stalled", 3);
}
