/*
 * ECN marks and congestion notices.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "congestion"

static const RocePacket notice = { .kind = ROCE_CNP,
                                   .position = ROCE_ONLY,
                                   .length = 16 };

NETDEV_TEST(marks_are_answered_but_not_each)
{
    for (int gid = GID_IPV4; gid <= GID_IPV6; gid++) {
        g_autoptr(Pair) p = pair_new((Setup){ .gid = gid });

        p->sim->cut = true;
        p->a.attr.ah_attr.grh.traffic_class = ROCE_ECN_CONGESTED;
        for (uint32_t psn = 0; psn < 3; psn++) {
            inject(&p->a, &p->b,
                   (RocePacket){
                       .kind = ROCE_WRITE, .position = ROCE_ONLY, .psn = psn });
            sim_run_for(p->sim, 30000);
        }
        for (int i = 0; i < 2; i++) {
            RocePacket pkt = expect_packet(p->sim, ROCE_CNP, 0);

            g_assert_cmpuint(pkt.dest_qpn, ==, p->a.qp->number);
            g_assert_cmpuint(pkt.length, ==, 16);
        }
        expect_silence(p->sim);
        expect_stat(&p->b, "rx_congestion_marks", 3);
    }
}

NETDEV_TEST(data_may_be_marked)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    p->sim->recording = true;
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    g_assert_cmpuint(
        roce_ecn_of(expect_packet(p->sim, ROCE_WRITE, 0).ip_header), ==,
        ROCE_ECN_CAPABLE);
}

NETDEV_TEST(application_cannot_mark)
{
    for (int i = 0; i < 8; i++) {
        g_autoptr(Pair) p =
            pair_new((Setup){ .gid = i % 2, .unconnected = true });

        p->a.attr.ah_attr.grh.traffic_class = 104 + i / 2;
        p->b.attr.ah_attr.grh.traffic_class = 104 + i / 2;
        pair_connect(p);
        p->sim->recording = true;
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
        g_assert_cmpuint(
            roce_ecn_of(expect_packet(p->sim, ROCE_WRITE, 0).ip_header), ==,
            ROCE_ECN_CAPABLE);
        g_assert_cmpuint(
            roce_ecn_of(expect_packet(p->sim, ROCE_ACK, 0).ip_header), ==, 0);
        pvrdma_set_vm_stopped(p->b.node->pv, true);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
        sim_run_for(p->sim, 1000 * SIM_MS);
        g_assert_cmpuint(sim_stat(p->a.node, "rx_rnr_naks"), >, 0);
        expect_stat(&p->a, "rx_congestion_marks", 0);
    }
}

static int64_t time_transfer(Pair *p, uint32_t opcode)
{
    int64_t start = p->sim->now;

    post(&p->a, wqe_to(&p->b, opcode), END_BYTES);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    return p->sim->now - start;
}

NETDEV_TEST(notices_slow_the_sender_until_they_stop)
{
    for (int read = 0; read < 2; read++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        uint32_t opcode = read ? PVRDMA_WQE_RDMA_READ : PVRDMA_WQE_RDMA_WRITE;
        End *sender = read ? &p->b : &p->a, *receiver = read ? &p->a : &p->b;
        int64_t calm = time_transfer(p, opcode), before = calm;

        for (int i = 0; i < 5; i++) {
            int64_t taken;

            inject(receiver, sender, notice);
            taken = time_transfer(p, opcode);
            g_assert_cmpint(taken, >, before);
            before = taken;
        }
        for (int i = 0; i < 10; i++) {
            before = time_transfer(p, opcode);
        }
        g_assert_cmpint(before, ==, calm);
        expect_stat(&p->a, "timeouts", 0);
    }
}
