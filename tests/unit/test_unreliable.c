/*
 * UC connections, and multicast groups.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "hw/rdma/core/rdma_multicast.h"

#define TEST_GROUP "unreliable"
#define UC .extended = true, .unreliable = true
#define DATAGRAMS .extended = true, .type = PVRDMA_TYPE_UD

TEST_ON(ON_SOFT | ON_SHM | ON_RXE | ON_HARDWARE | NEEDS_UC, uc_sends_and_writes)
{
    static const uint32_t sizes[] = { 0, 1, 1024, 1025, 30000 };

    for (int loopback = 0; loopback < 2; loopback++) {
        g_autoptr(Pair) p =
            pair_new((Setup){ UC, .loopback = loopback, .psn = 0xfffffa });

        for (size_t i = 0; i < 2 * G_N_ELEMENTS(sizes); i++) {
            PvrdmaSendWqe wqe =
                wqe_to(&p->b, i % 2 ? PVRDMA_WQE_SEND_WITH_IMM :
                                      PVRDMA_WQE_RDMA_WRITE_WITH_IMM);
            const uint8_t *data = end_randomise(&p->a);
            PvrdmaCqe cqe;

            wqe.ex = i + 1;
            post_recv(&p->b, i, END_BYTES);
            post(&p->a, wqe, sizes[i / 2]);
            expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
            cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
            g_assert_cmpuint(cqe.byte_len, ==, sizes[i / 2]);
            g_assert_cmpuint(cqe.imm_data, ==, i + 1);
            g_assert_cmpuint(cqe.qp >> PVRDMA_CQE_NUMBER_SHIFT, ==,
                             p->b.qp->number);
            expect_bytes(p->b.mr, 0, data, sizes[i / 2]);
        }
        expect_stat(&p->b, "tx_acks", 0);
    }
}

static void inject_part(Pair *p, unsigned position, uint32_t psn,
                        uint32_t length)
{
    inject(&p->a, &p->b,
           (RocePacket){ .kind = ROCE_UC_SEND,
                         .position = position,
                         .psn = psn,
                         .length = length });
}

NETDEV_TEST(uc_drops_a_message_with_a_gap_and_keeps_its_receive)
{
    g_autoptr(Pair) p = pair_new((Setup){ UC });
    PvrdmaCqe cqe;

    post_recv(&p->b, 7, 5000);
    inject_part(p, ROCE_FIRST, 0, 1024);
    inject_part(p, ROCE_LAST, 2, 10);
    expect_no_cqe(p->b.recv_cq);
    expect_cause(&p->b, "UC does not send again");
    inject_part(p, ROCE_FIRST, 50, 1024);
    sim_migrate(p->b.node);
    inject_part(p, ROCE_LAST, 51, 10);
    cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(cqe.wr_id, ==, 7);
    g_assert_cmpuint(cqe.byte_len, ==, 1034);
}

NETDEV_TEST(uc_goes_on_from_the_middle_of_a_message)
{
    g_autoptr(Pair) p = pair_new((Setup){ UC });
    const uint8_t *data = end_randomise(&p->a);

    p->sim->link_capacity = 4;
    post_recv(&p->b, 1, END_BYTES);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), END_BYTES);
    g_assert_cmpuint(sim_stat(p->a.node, "tx_packets"), <, END_BYTES / 1024);
    sim_migrate(p->a.node);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, END_BYTES);
}

TEST(uc_survives_a_bad_key_and_no_receive)
{
    g_autoptr(Pair) p = pair_new((Setup){ UC });
    PvrdmaSendWqe wrong = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);

    wrong.wr.rdma.rkey++;
    end_randomise(&p->a);
    post(&p->a, wrong, 3000);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 3000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_no_cqe(p->b.recv_cq);
    expect_bytes(p->b.mr, 0, &(uint64_t){ 0 }, 8);
    expect_cause(&p->b, "no receive was posted");
    expect_state(&p->b, PVRDMA_STATE_RTS);
}

TEST(rules_act_on_uc)
{
    g_autoptr(Pair) p = pair_new((Setup){ UC });

    post_recv(&p->b, 1, 5000);
    add_rule(&p->a, "drop opcode=send after=1 count=1");
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 3000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_no_cqe(p->b.recv_cq);
    expect_cause(&p->b, "UC does not send again");
    add_rule(&p->a, "completion-error status=loc-prot-err");
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 3000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_PROT_ERR);
}

TEST(uc_has_no_read)
{
    g_autoptr(Pair) p = pair_new((Setup){ UC });

    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 8);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_QP_OP_ERR);
    expect_cause(&p->a, "a UC QP has no READ");
    expect_state(&p->a, PVRDMA_STATE_SQE);
}

NETDEV_TEST(uc_and_rc_ignore_each_others_packets)
{
    for (int unreliable = 0; unreliable < 2; unreliable++) {
        g_autoptr(Pair) p =
            pair_new((Setup){ .extended = true, .unreliable = unreliable });

        post_recv(&p->b, 1, 100);
        inject(&p->a, &p->b,
               (RocePacket){ .kind = unreliable ? ROCE_SEND : ROCE_UC_SEND,
                             .position = ROCE_ONLY });
        expect_no_cqe(p->b.recv_cq);
        expect_stat(&p->b, "rx_drop_opcode", 1);
    }
}

static const RdmaGid groups[] = {
    [GID_IPV4] = { { [10] = 0xff, 0xff, 239, 1, 2, 3 } },
    [GID_IPV6] = { { 0xff, 0x0e, [15] = 7 } }
};

static int change(const End *end, uint32_t opcode, RdmaGid group)
{
    PvrdmaCall call = { opcode, .object = end->qp->handle };

    memcpy(call.group, &group, sizeof(group));
    return call_try(end->owner, call, NULL);
}

static const uint8_t *send_to_group(End *end, int gid)
{
    PvrdmaSendWqe wqe = datagram_to(end, gid);
    const uint8_t *data = end_randomise(end);

    wqe.wr.ud.remote_qpn = RDMA_MULTICAST_QPN;
    memcpy(wqe.wr.ud.av.dgid, &groups[gid], sizeof(groups[gid]));
    qp_post_send(end->qp, wqe, (PvrdmaSge[]){ mr_sge(end->mr, 2000, 500) });
    expect_cqe(end->send_cq, PVRDMA_STATUS_SUCCESS);
    return data + 2000;
}

TEST(each_member_gets_one_copy)
{
    for (int gid = GID_IPV4; gid <= GID_IPV6; gid++) {
        g_autoptr(Pair) p = pair_new((Setup){ DATAGRAMS });
        Pair *other = pair_branch(p), *outside = pair_branch(p);
        End *members[] = { &p->a, &other->a, &p->b, &other->b };
        const uint8_t *data;

        post_recv(&outside->b, 9, 1000);
        for (size_t i = 0; i < 2 * G_N_ELEMENTS(members); i++) {
            g_assert_cmpint(
                change(members[i / 2], PVRDMA_CALL_ATTACH, groups[gid]), ==, 0);
            post_recv(members[i / 2], i / 2, 1000);
        }
        if (running(ON_NETDEV)) {
            sim_migrate(p->b.node);
        }
        data = send_to_group(&p->a, gid);
        for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
            g_assert_cmpuint(
                expect_cqe(members[i]->recv_cq, PVRDMA_STATUS_SUCCESS).wr_id,
                ==, i);
            expect_bytes(members[i]->mr, RDMA_GRH_BYTES, data, 500);
        }
        expect_no_cqe(p->a.recv_cq);
        expect_no_cqe(p->b.recv_cq);
    }
}

NETDEV_TEST(a_member_leaves_by_detaching_or_ending)
{
    g_autoptr(Pair) p = pair_new((Setup){ DATAGRAMS });
    Pair *other = pair_branch(p);

    g_assert_cmpint(change(&p->b, PVRDMA_CALL_ATTACH, groups[0]), ==, 0);
    g_assert_cmpint(change(&other->b, PVRDMA_CALL_ATTACH, groups[0]), ==, 0);
    g_assert_cmpint(change(&p->b, PVRDMA_CALL_DETACH, groups[1]), ==, EINVAL);
    g_assert_cmpint(change(&p->b, PVRDMA_CALL_DETACH, groups[0]), ==, 0);
    post_recv(&p->b, 1, 1000);
    send_to_group(&p->a, 0);
    expect_no_cqe(p->b.recv_cq);
    driver_destroy(p->b.driver, PVRDMA_COMMAND_DESTROY_QP, other->b.qp->handle);
    expect_stat(&p->b, "live_multicast_members", 0);
}

NETDEV_TEST(groups_have_limits)
{
    g_autoptr(Pair) p = pair_new((Setup){ DATAGRAMS, .depth = 1 });
    RdmaGid group = groups[1];

    g_assert_cmpint(
        change(&p->b, PVRDMA_CALL_ATTACH, driver_gid(p->a.node, GID_IPV4)), ==,
        EINVAL);
    for (unsigned i = 0; i <= RDMA_MAX_GROUP_MEMBERS; i++) {
        g_assert_cmpint(change(&pair_branch(p)->b, PVRDMA_CALL_ATTACH, group),
                        ==, i < RDMA_MAX_GROUP_MEMBERS ? 0 : ENOMEM);
    }
    for (unsigned i = 0; i <= RDMA_MAX_MEMBERS; i++) {
        memcpy(group.raw + 4, &i, sizeof(i));
        g_assert_cmpint(change(&p->a, PVRDMA_CALL_ATTACH, group), ==,
                        i < RDMA_MAX_MEMBERS ? 0 : ENOMEM);
    }
}
