/*
 * The usual mistakes in a set-up each get a warning that names the cause.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "advice"
#define MTUS_DIFFER "the two ends' MTUs differ"
#define ABOVE_THE_PORTS "path_mtu 2048, above its port's active_mtu of 1024"

TEST(path_mtu_above_the_links)
{
    g_autoptr(Pair) p = pair_new((Setup){ .mtu = 2048 });

    p->a.node->link.mtu = 1500;
    pvrdma_link_changed(p->a.node->pv, false);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 2048);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
    expect_stat(&p->a, "tx_drop_over_mtu", 8);
    expect_warning(&p->a, ABOVE_THE_PORTS);
    expect_cause(&p->a, "retries exceeded: this QP has " ABOVE_THE_PORTS);
}

TEST(path_mtu_above_the_links_of_a_reads_responder)
{
    g_autoptr(Pair) p = pair_new((Setup){ .mtu = 2048 });

    p->b.node->link.mtu = 1500;
    pvrdma_link_changed(p->b.node->pv, false);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 2048);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
    expect_warning(&p->b, ABOVE_THE_PORTS);
    expect_cause(&p->b, "a READ from 192.0.2.1: this QP has " ABOVE_THE_PORTS);
}

TEST(path_mtus_differ)
{
    for (int i = 0; i < 4; i++) {
        g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });
        bool read = i / 2;

        (i % 2 ? &p->a : &p->b)->attr.path_mtu = PVRDMA_MTU_CODE_4096;
        pair_connect(p);
        post(&p->a,
             wqe_to(&p->b, read ? PVRDMA_WQE_RDMA_READ : PVRDMA_WQE_RDMA_WRITE),
             10000);
        expect_cqe(p->a.send_cq, read ? PVRDMA_STATUS_BAD_RESP_ERR :
                                        PVRDMA_STATUS_REM_INV_REQ_ERR);
        expect_warning(read ? &p->a : &p->b, MTUS_DIFFER);
    }
}

NETDEV_TEST(only_jumbo_frames_that_vanish_point_to_the_mtu)
{
    for (uint32_t length = 1024; length <= 2048; length *= 2) {
        g_autoptr(Pair) p = pair_new((Setup){ .mtu = 4096 });

        p->sim->loss = 1;
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), length);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
        g_assert_cmpuint(p->a.node->warnings->len, ==, length > 1500);
        if (length > 1500) {
            expect_warning(&p->a, "the MTUs differ somewhere");
        }
    }
}

NETDEV_TEST(driver_that_gives_up)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    pvrdma_set_bus_master(p->a.node->pv, false);
    pvrdma_set_bus_master(p->a.node->pv, true);
    reg_write(p->a.node, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_RESET);
    pvrdma_set_bus_master(p->a.node->pv, false);
    g_assert_cmpuint(p->a.node->warnings->len, ==, 0);
    driver_prepare(p->a.node, PVRDMA_ABI_VERSION);
    pvrdma_set_bus_master(p->a.node->pv, false);
    expect_warning(&p->a, "vmxnet3 is not loaded first");
}

NETDEV_TEST(peer_with_our_mac)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Pair *clash;

    p->b.node->link = p->a.node->link;
    clash = pair_branch(p);
    post(&clash->a, wqe_to(&clash->b, PVRDMA_WQE_RDMA_WRITE), 5000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(p->a.node->warnings->len, ==, 1);
    g_assert_cmpuint(p->b.node->warnings->len, ==, 1);
}
