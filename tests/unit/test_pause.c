/*
 * The connections of a VM that is stopped or asleep.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "pause"

static void pause_end(const End *end)
{
    pvrdma_set_vm_stopped(end->node->pv, true);
}

TEST(peer_outlasts_a_minute)
{
    static const uint32_t opcodes[] = { PVRDMA_WQE_RDMA_WRITE,
                                        PVRDMA_WQE_RDMA_READ,
                                        PVRDMA_WQE_ATOMIC_FETCH_AND_ADD };

    for (size_t i = 0; i < G_N_ELEMENTS(opcodes); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        uint64_t accesses = p->b.node->dma_accesses;

        pause_end(&p->b);
        sim_leave(p->a.node);
        post(&p->a, wqe_to(&p->b, opcodes[i]), 5000);
        sim_run_for(p->sim, 60000 * SIM_MS);
        g_assert_cmpuint(p->b.node->dma_accesses, ==, accesses);
        g_assert_cmpuint(sim_stat(p->a.node, "rx_rnr_naks"), >, 100);
        sim_leave(p->b.node);
        sim_resume(p->b.node);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
}

NETDEV_TEST(peer_without_rnr_retries_gets_four_retries_of_silence)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    p->a.attr.rnr_retry = 0;
    pair_connect(p);
    pause_end(&p->b);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 5000);
    sim_run_for(p->sim, 10 * TIMEOUT_NS);
    expect_stat(&p->a, "timeouts", 3);
    expect_stat(&p->b, "tx_packets", 0);
    sim_resume(p->b.node);
    sim_settle(p->sim);
    g_assert_cmpuint(ring_count(&p->a.send_cq->ring), ==, 1);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}

NETDEV_TEST(partly_answered_read_gets_no_nak)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    RocePacket read = { .kind = ROCE_READ_REQUEST,
                        .position = ROCE_ONLY,
                        .addr = p->b.mr->iova,
                        .rkey = p->b.mr->rkey,
                        .dma_length = 2048 };

    inject(&p->a, &p->b, read);
    sim_settle(p->sim);
    pause_end(&p->b);
    for (int psn = 1; psn >= 0; psn--) {
        read.psn = psn;
        for (int i = 0; i < 7; i++) {
            inject(&p->a, &p->b, read);
        }
        expect_stat(&p->b, "tx_rnr_naks", psn ? 0 : 3);
    }
}

/* Each way, and for a READ whose answer was lost as the VM left. */
NETDEV_TEST(traffic_goes_on_without_a_timeout)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 5000);
    post(&p->b, wqe_to(&p->a, PVRDMA_WQE_RDMA_WRITE), 5000);
    p->sim->cut = true;
    sim_settle(p->sim);
    p->sim->cut = false;
    sim_migrate(p->b.node);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cqe(p->b.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpint(p->sim->now, <, SIM_MS);
}

/* An adapter cannot wait, so there the QPs fail, and the guest is told. */
CONFORMANCE(suspended_device_leaves_memory_alone_and_resumes)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });
    const uint8_t *sent = end_randomise(&p->a), *old = end_randomise(&p->b);
    uint64_t accesses;

    p->a.attr.timeout = SOFT_OR_VERBS(14, 8);
    /* Soft-RoCE takes 7 to mean for ever. */
    p->a.attr.retry_cnt = SPEC_OR_RXE(7, 6);
    pair_connect(p);
    post_recv(&p->b, 7, 100);
    sim_set_bus_master(p->b.node, false);
    accesses = p->b.node->dma_accesses;
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 5000);
    if (running(ON_VERBS)) {
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
    }
    sim_run_for(p->sim, 50 * SIM_MS);
    g_assert_cmpuint(p->b.node->dma_accesses, ==, accesses);
    expect_bytes(p->b.mr, 0, old, END_BYTES);

    sim_set_bus_master(p->b.node, true);
    if (running(ON_VERBS)) {
        g_assert_cmpuint(
            expect_cqe(p->b.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR).wr_id, ==, 7);
        expect_event(p->b.driver, PVRDMA_ASYNC_QP_FATAL, p->b.qp->handle);
    } else {
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(p->b.mr, 0, sent, 5000);
    }
    p->setup.unconnected = false;
    expect_usable(p);
}
