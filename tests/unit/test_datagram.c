/*
 * UD and GSI QPs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "datagram"

static const uint8_t cm_header[] = { 1, 7, 2, 3 };

static void expect_header(Pair *p, int gid)
{
    static const uint8_t zeroes[20];
    RdmaGid from = driver_gid(p->a.node, gid), to = driver_gid(p->b.node, gid);

    /* The traffic class has lost the two bits that are the network's. */
    if (rdma_gid_is_ipv4(&from)) {
        expect_bytes(p->b.mr, 0, zeroes, 20);
        expect_bytes(p->b.mr, 20, "\x45\xa8", 2);
        expect_bytes(p->b.mr, 32, from.raw + 12, 4);
        expect_bytes(p->b.mr, 36, to.raw + 12, 4);
    } else {
        /* Soft-RoCE sends no flow label. */
        expect_bytes(p->b.mr, 0, "\x6a\x81\x23\x45", SPEC_OR_RXE(4, 1));
        expect_bytes(p->b.mr, 6, "\x11\x40", 2);
        expect_bytes(p->b.mr, 8, &from, 16);
        expect_bytes(p->b.mr, 24, &to, 16);
    }
}

static void send_datagram(Pair *p, int gid, uint32_t length, bool immediate)
{
    PvrdmaSendWqe wqe = datagram_to(&p->b, gid);
    bool ipv4 = rdma_gid_is_ipv4((const RdmaGid *)wqe.wr.ud.av.dgid);
    uint8_t *data = end_randomise(&p->a);
    PvrdmaCqe cqe;

    /* rdmacm-mux carries only the connection manager's messages. */
    memcpy(data, cm_header, sizeof(cm_header));
    mr_write(p->a.mr, 0, cm_header, sizeof(cm_header));
    wqe.opcode += immediate;
    wqe.ex = 0x01020304;
    wqe.wr.ud.av.sl_tclass_flowlabel = 0xab12345;
    post_recv(&p->b, 1, length + 40);
    post(&p->a, wqe, length);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(cqe.byte_len, ==, length + 40);
    g_assert_cmpuint(cqe.src_qp, ==, p->a.qp->number);
    g_assert_cmphex(cqe.imm_data, ==, immediate ? wqe.ex : 0);
    g_assert_cmphex(cqe.wc_flags, ==,
                    1 | (immediate ? 2 : 0) | (p->setup.kernel ? 64 : 0));
    if (p->setup.kernel) {
        g_assert_cmpuint(cqe.network_hdr_type, ==, ipv4 ? 1 : 2);
    }
    g_assert_cmpuint(cqe.sl, ==,
                     p->setup.kernel ? 0 : SOFT_OR_VERBS(ipv4 ? 2 : 1, 0));
    expect_header(p, gid);
    expect_bytes(p->b.mr, 40, data, length);
}

CONFORMANCE(sizes_families_and_headers)
{
    for (int variant = 0; variant < (running(WITH_SRQS) ? 4 : 2); variant++) {
        g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD,
                                              .loopback = variant & 1,
                                              .srq = variant & 2 });
        uint32_t mtu = active_mtu(p->a.driver);
        const uint32_t lengths[] = { 0, 1, 2, 3, mtu - 1, mtu };

        for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
            send_datagram(p, GID_IPV4, lengths[i], i % 2);
            send_datagram(p, GID_IPV6, lengths[i], i % 2 == 0);
        }
    }
}

CONFORMANCE(qp1)
{
    g_autoptr(Pair) p =
        pair_new((Setup){ .type = PVRDMA_TYPE_GSI, .kernel = true });
    QpShape shape = { PVRDMA_TYPE_GSI, 1,   1, false, p->a.send_cq,
                      p->a.send_cq,    NULL };
    Qp second;

    g_assert_cmpuint(p->a.qp->number, ==, 1);
    g_assert_false(
        driver_try(p->a.driver, qp_request(p->a.owner, &second, shape), NULL));
    send_datagram(p, GID_IPV4, 256, false);
    send_datagram(p, GID_IPV6, 256, false);
}

TEST(qp1_keeps_its_buffer_from_a_long_datagram)
{
    g_autoptr(Pair) p =
        pair_new((Setup){ .type = PVRDMA_TYPE_GSI, .kernel = true });

    post_recv(&p->b, 9, 296);
    post(&p->a, datagram_to(&p->b, GID_IPV6), 257);
    expect_no_cqe(p->b.recv_cq);
    expect_stat(&p->b, "rx_drop_no_buffer", 1);
    post(&p->a, datagram_to(&p->b, GID_IPV6), 256);
    g_assert_cmpuint(expect_cqe(p->b.recv_cq, 0).wr_id, ==, 9);
}

CONFORMANCE(qkeys_and_missing_buffers)
{
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });
    PvrdmaSendWqe wqe = datagram_to(&p->b, GID_IPV4);

    post(&p->a, wqe, 1);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_no_cqe(p->b.recv_cq);
    expect_soft_stat(&p->b, "rx_drop_no_buffer", 1);

    post_recv(&p->b, 1, 100);
    wqe.wr.ud.remote_qkey++;
    post(&p->a, wqe, 1);
    expect_no_cqe(p->b.recv_cq);
    expect_soft_stat(&p->b, "rx_drop_qkey", 1);
    wqe.wr.ud.remote_qkey = 0x80000000; /* "use the QP's" */
    post(&p->a, wqe, 1);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
}

TEST(long_datagram_fails_only_its_buffer)
{
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });

    post_recv(&p->b, 1, 49);
    post(&p->a, datagram_to(&p->b, GID_IPV4), 10);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_LOC_LEN_ERR);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    send_datagram(p, GID_IPV4, 10, false);
}

CONFORMANCE(send_error_stops_only_the_send_queue)
{
    static const uint32_t statuses[] = {
        PVRDMA_STATUS_LOC_LEN_ERR,   PVRDMA_STATUS_LOC_PROT_ERR,
        PVRDMA_STATUS_LOC_QP_OP_ERR, PVRDMA_STATUS_LOC_QP_OP_ERR,
        PVRDMA_STATUS_LOC_QP_OP_ERR,
    };
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });

    p->a.node->link.mtu = 1500;
    for (size_t i = 0;
         i < G_N_ELEMENTS(statuses) - !running(WITH_BOTH_FAMILIES); i++) {
        PvrdmaSendWqe wqe = datagram_to(&p->b, GID_IPV4);
        PvrdmaSge sge = mr_sge(p->a.mr, 0, i == 0 ? 1025 : 1024);

        sge.lkey += i == 1;
        wqe.opcode = i == 2 ? PVRDMA_WQE_RDMA_WRITE : PVRDMA_WQE_SEND;
        wqe.wr.ud.av.gid_index = i == 3 ? 200 : i == 4 ? GID_IPV6 : GID_IPV4;
        qp_post_send(p->a.qp, wqe, &sge);
        post(&p->a, datagram_to(&p->b, GID_IPV4), 1);
        expect_cqe(p->a.send_cq, statuses[i]);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_WR_FLUSH_ERR);
        expect_state(&p->a, PVRDMA_STATE_SQE);

        post_recv(&p->a, 1, 100);
        post(&p->b, datagram_to(&p->a, GID_IPV4), 1);
        expect_cqe(p->a.recv_cq, PVRDMA_STATUS_SUCCESS);
        g_assert_true(
            qp_modify(p->a.qp, PVRDMA_MASK_STATE | PVRDMA_MASK_CUR_STATE,
                      (PvrdmaQpAttr){ .qp_state = PVRDMA_STATE_RTS,
                                      .cur_qp_state = PVRDMA_STATE_SQE }));
        send_datagram(p, GID_IPV4, 1024, false);
    }
}
