/*
 * What the device says of each failure's cause.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/diag/rdma_failures.h"
#include "fixture.h"

#define TEST_GROUP "causes"
#define WRITE PVRDMA_WQE_RDMA_WRITE

/* On a new connection, as each ends one. */
static void fail_write(Pair *first, uint64_t addr, uint32_t rkey)
{
    Pair *p = pair_branch(first);
    PvrdmaSendWqe wqe = wqe_to(&p->b, WRITE);

    wqe.wr_id = 7;
    wqe.wr.rdma.remote_addr = addr;
    wqe.wr.rdma.rkey = rkey;
    post(&p->a, wqe, 128);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_REM_ACCESS_ERR);
    expect_cause(&p->a, "WRITE wr_id 7: remote access error");
}

TEST_ON(ON_SOFT | ON_SHM, remote_keys)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const Mr *mr = p->b.mr, *gone = mr_new(p->b.owner, 128, 0, ALL_RIGHTS);
    const Mr *foreign = mr_new(owner_process(p->b.driver), 128, 0, ALL_RIGHTS);
    const Mr *closed = mr_new(p->b.owner, 128, 0, PVRDMA_RIGHT_LOCAL_WRITE);

    fail_write(p, mr->iova + END_BYTES - 64, mr->key);
    expect_cause(&p->b,
                 "rkey 0x%x covers 0x%" PRIx64 " to 0x%" PRIx64
                 ", and the request ends 64 bytes past it",
                 mr->key, mr->iova, mr->iova + END_BYTES);
    fail_write(p, mr->iova - 3, mr->key);
    expect_cause(&p->b, "starts 3 bytes before it");
    driver_destroy(p->b.driver, PVRDMA_COMMAND_DESTROY_MR, gone->handle);
    fail_write(p, gone->iova, gone->key);
    expect_cause(&p->b, "0x%x is stale: its region has been dereg", gone->key);
    fail_write(p, foreign->iova, foreign->key);
    expect_cause(&p->b, "0x%x is of another protection domain", foreign->key);
    fail_write(p, closed->iova, closed->key);
    expect_cause(&p->b, "registered without IBV_ACCESS_REMOTE_WRITE");
    fail_write(p, mr->iova, mr->key ^ 1);
    expect_cause(&p->b, "that region's key is 0x%x", mr->key);
    fail_write(p, mr->iova, 0);
    expect_cause(&p->b, "rkey 0x0 is no region's key");
}

CONFORMANCE(local_keys)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Pair *q = pair_branch(p);
    PvrdmaSge read_only = mr_sge(mr_new(p->a.owner, 64, 0, 0), 0, 64);
    PvrdmaSge over = mr_sge(p->a.mr, END_BYTES - 8, 9);

    qp_post_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), &read_only);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_PROT_ERR);
    expect_cause(&p->a,
                 "lkey 0x%x was registered without IBV_ACCESS_LOCAL_WRITE",
                 read_only.lkey);
    qp_post_send(q->a.qp, wqe_to(&p->b, WRITE), &over);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_PROT_ERR);
    expect_cause(&p->a, "ends 1 bytes past it");
}

static void expect_wait(const End *end, const char *words)
{
    g_autofree char *text = waits_of(end);

    g_assert_nonnull(strstr(text, words));
}

TEST(no_receive_then_a_short_one)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 100);
    sim_settle(p->sim);
    expect_cause(&p->b, "refused a SEND from 192.0.2.1: no receive was posted");
    expect_wait(&p->a, "at 192.0.2.2 to post a receive");
    post_recv(&p->b, 9, 99);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_REM_INV_REQ_ERR);
    expect_cause(&p->b, "its receive, wr_id 9, has only 99 bytes");
    expect_cause(&p->b, "receive wr_id 9: local length error: the message is");
}

TEST(connections_that_do_not_match)
{
    static const char *const causes[] = {
        "there is no QP 0x999",
        "rq_psn is 0x0, and its first packet has PSN 0x5",
        "the QP joins 192.0.2.2 to 192.0.2.77",
        "path_mtu is 1024, and its peer sends packets of 512 bytes",
        "the QP is in state INIT",
        "qp_access_flags lack IBV_ACCESS_REMOTE_WRITE",
        "max_dest_rd_atomic of 0",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });
        bool silent = i < 3 || i == 4;

        p->a.attr.dest_qp_num = i == 0 ? 0x999 : p->a.attr.dest_qp_num;
        p->a.attr.sq_psn = i == 1 ? 5 : 0;
        p->b.attr.ah_attr.grh.dgid[15] = i == 2 ? 77 : 1;
        p->a.attr.path_mtu -= i == 3;
        p->b.attr.qp_access_flags = i == 5 ? 0 : ALL_RIGHTS;
        p->b.attr.max_dest_rd_atomic = 0;
        end_connect(&p->a, PVRDMA_TYPE_RC, PVRDMA_STATE_RTS);
        end_connect(&p->b, PVRDMA_TYPE_RC,
                    i == 4 ? PVRDMA_STATE_INIT : PVRDMA_STATE_RTS);
        post(&p->a, wqe_to(&p->b, i == 6 ? PVRDMA_WQE_RDMA_READ : WRITE), 2000);
        expect_wait(&p->a, "at 192.0.2.2 to answer");
        expect_cqe(p->a.send_cq, silent ? PVRDMA_STATUS_RETRY_EXC_ERR :
                                          PVRDMA_STATUS_REM_INV_REQ_ERR);
        expect_cause(&p->a, silent ? "did not acknowledge it in 8 tries" :
                                     "it had 2000 bytes for QP");
        expect_cause(&p->b, "%s", causes[i]);
    }
}

TEST(datagrams)
{
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });
    PvrdmaSendWqe wqe = datagram_to(&p->b, GID_IPV4);

    post(&p->a, wqe, 8);
    wqe.wr.ud.remote_qkey = 5;
    post(&p->a, wqe, 8);
    post(&p->a, wqe, 5000);
    sim_settle(p->sim);
    expect_cause(&p->b, "dropped a datagram: no receive was posted");
    expect_cause(&p->b, "Q_Key 0x5, and the QP has 0x11111111");
    expect_cause(&p->a, "it has 5000 bytes, and the port's MTU is");
}

TEST(rejected_connection)
{
    static const uint8_t rej[36] = { 1, 7, [17] = 0x12, [35] = 8 };
    g_autoptr(Pair) p =
        pair_new((Setup){ .type = PVRDMA_TYPE_GSI, .kernel = true });

    mr_write(p->a.mr, 0, rej, sizeof(rej));
    post_recv(&p->b, 1, 1024);
    post(&p->a, datagram_to(&p->b, GID_IPV4), 256);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    expect_cause(&p->b, "rejected: reason 8: nothing listens");
}

CONFORMANCE(refused_change_of_state)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    g_assert_false(qp_move(p->a.qp, PVRDMA_STATE_RTS));
    expect_cause(&p->a, "no change from RESET to RTS: there is no such step");
}

TEST(full_cq)
{
    g_autoptr(Pair) p = pair_new((Setup){ .cq_depth = 4 });

    for (int i = 0; i < 6; i++) {
        post(&p->a, wqe_to(&p->b, WRITE), 8);
    }
    sim_settle(p->sim);
    expect_cause(&p->a, "has 4 entries. Here more can wait");
    expect_wait(&p->a, "room in its CQ, with 2 completions");
}

TEST(misuse_that_succeeds)
{
    PvrdmaConfig config = sim_default_config();
    g_autoptr(Pair) p = NULL;

    config.check_buffers = true;
    p = pair_new((Setup){ .config = &config });
    post(&p->a, wqe_to(&p->b, WRITE), 5000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(sim_device(p->a.node)->failures->count, ==, 0);

    add_rule(&p->a, "stall ms=1 count=1");
    post(&p->a, wqe_to(&p->b, WRITE), 5000);
    mr_write(p->a.mr, 4999, "x", 1);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cause(&p->a,
                 "changed before its completion: WRITE wr_id 0, of 5000");

    post(&p->a, wqe_to(&p->b, WRITE), 8);
    driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_MR, p->a.mr->handle);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cause(&p->a, "deregistered too early: WRITE wr_id 0 uses lkey 0x%x",
                 p->a.mr->key);
}

NETDEV_TEST(only_the_latest_are_kept_and_repeats_are_counted)
{
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });
    const RdmaFailures *log = sim_device(p->b.node)->failures;
    PvrdmaSendWqe wqe = datagram_to(&p->b, GID_IPV4);

    for (uint32_t i = 0; i < 200; i++) {
        wqe.wr.ud.remote_qkey = i % 2 ? 0 : i + 1;
        post(&p->a, wqe, 8);
        sim_settle(p->sim);
    }
    g_assert_cmpuint(log->count, ==, RDMA_KEPT_FAILURES);
    g_assert_cmpuint(log->latest[log->count - 1].count, ==, 100);
    expect_cause(&p->b, "Q_Key 0xc7,");
}

static void remove_address(End *end)
{
    driver_run(end->driver, (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_DESTROY_BIND,
                                             .destroy_bind.index = GID_IPV4 });
}

TEST_ON(ON_SOFT | ON_SHM, removed_address_neither_sends_nor_receives)
{
    static const uint8_t untouched[END_BYTES];

    for (int i = 0; i < 12; i++) {
        g_autoptr(Pair) p = pair_new((Setup){ .loopback = i / 4 == 1 });
        End *loser = i & 1 ? &p->b : &p->a;

        end_randomise(&p->a);
        remove_address(loser);
        if (i / 4 == 2) {
            sim_migrate(loser->node);
        }
        post(&p->a, wqe_to(&p->b, WRITE), i & 2 ? END_BYTES : 64);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
        expect_bytes(p->b.mr, 0, untouched, END_BYTES);
        if (loser == &p->a) {
            expect_cause(loser, "removed this QP's address, 192.0.2.1");
        }
    }
}

TEST_ON(ON_SOFT | ON_SHM, connection_goes_on_when_its_address_returns)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const uint8_t *sent = end_randomise(&p->a);

    remove_address(&p->a);
    post(&p->a, wqe_to(&p->b, WRITE), END_BYTES);
    sim_run_for(p->sim, 2 * TIMEOUT_NS);
    g_assert_cmpuint(sim_stat(p->a.node, "tx_drop_no_address"), >, 0);
    bind_ipv4(&p->a, 5, 1);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, sent, END_BYTES);
}
