/*
 * Bad work requests and keys: the completions and events of IBA 9.9.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "errors"

static const uint8_t zeroes[END_BYTES];

/* Posts good, bad, good. Only the first may succeed. */
static void expect_failure(Pair *p, PvrdmaSendWqe wqe, const PvrdmaSge *sges,
                           uint32_t status)
{
    PvrdmaSendWqe empty = { .send_flags = SIGNALLED };

    wqe.wr_id = 2;
    wqe.send_flags = 0;
    qp_queue_send(p->a.qp, empty, NULL);
    qp_queue_send(p->a.qp, wqe, sges);
    qp_post_send(p->a.qp, empty, NULL);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(expect_cqe(p->a.send_cq, status).wr_id, ==, 2);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_WR_FLUSH_ERR);
    expect_state(&p->a, PVRDMA_STATE_ERR);
    expect_stat(&p->a, "completions_failed", 1);
}

CONFORMANCE(opcodes_that_the_owner_may_not_use)
{
    for (uint32_t opcode = 7; opcode < 18; opcode++) {
        for (int kernel = 0; kernel < 2; kernel++) {
            g_autoptr(Pair) p = pair_new((Setup){ .kernel = kernel });

            if (kernel ? opcode != 8 && opcode != 10 && opcode != 11 :
                         opcode != LIBIBVERBS_SEND_WITH_INV) {
                expect_failure(p, (PvrdmaSendWqe){ .opcode = opcode }, NULL,
                               PVRDMA_STATUS_LOC_QP_OP_ERR);
                expect_stat(&p->a, "bad_wqes", 1);
            }
        }
    }
}

CONFORMANCE(bad_lengths)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    g_autoptr(Pair) q = pair_new((Setup){ 0 });
    PvrdmaSge wrapping[] = { { 0, UINT32_MAX, 0 }, { 0, 2, 0 } };
    PvrdmaSge seven = mr_sge(q->a.mr, 0, 7);

    expect_failure(p, (PvrdmaSendWqe){ .num_sge = 2 }, wrapping,
                   PVRDMA_STATUS_LOC_LEN_ERR);
    expect_failure(q, wqe_to(&q->b, PVRDMA_WQE_ATOMIC_FETCH_AND_ADD), &seven,
                   running(WITH_ATOMICS) ? PVRDMA_STATUS_LOC_LEN_ERR :
                                           PVRDMA_STATUS_LOC_QP_OP_ERR);
}

typedef enum Spoil {
    WRONG_KEY_BYTE,
    UNKNOWN_KEY,
    OTHER_PD,
    DEREGISTERED,
    BEFORE_START,
    PAST_END,
    WRAPPING,
    NO_RIGHTS,
    SPOIL_COUNT,
} Spoil;

static PvrdmaSge eight_bytes(const Mr *mr, uint64_t offset, bool remote)
{
    return (PvrdmaSge){ mr->iova + offset, 8, remote ? mr->rkey : mr->key };
}

/* Eight bytes that this end must not let anyone change. */
static PvrdmaSge spoiled(End *end, Spoil spoil, bool remote)
{
    PvrdmaSge sge = eight_bytes(end->mr, 0, remote);

    switch (spoil) {
    case WRONG_KEY_BYTE:
        sge.lkey ^= 1;
        break;
    case UNKNOWN_KEY:
        sge.lkey ^= 0x10000000;
        break;
    case OTHER_PD:
        return eight_bytes(mr_new(owner_process(end->driver), 8, 0, ALL_RIGHTS),
                           0, remote);
    case DEREGISTERED:
        g_assert_true(driver_destroy(end->driver, PVRDMA_COMMAND_DESTROY_MR,
                                     end->mr->handle));
        break;
    case BEFORE_START:
        return eight_bytes(mr_new(end->owner, 64, 1, ALL_RIGHTS), -1, remote);
    case PAST_END:
        return eight_bytes(mr_new(end->owner, 15, 0, ALL_RIGHTS), 8, remote);
    case WRAPPING:
        sge.addr = UINT64_MAX - 7;
        break;
    default:
        return eight_bytes(mr_new(end->owner, 8, 0, 0), 0, remote);
    }
    return sge;
}

CONFORMANCE(bad_local_keys)
{
    for (Spoil spoil = 0; spoil < SPOIL_COUNT; spoil++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        PvrdmaSge sge = spoiled(&p->a, spoil, false);

        expect_failure(p,
                       wqe_to(&p->b, spoil == NO_RIGHTS ?
                                         PVRDMA_WQE_RDMA_READ :
                                         PVRDMA_WQE_RDMA_WRITE),
                       &sge, PVRDMA_STATUS_LOC_PROT_ERR);
        expect_stat(&p->a, "bad_local_keys", 1);
        expect_soft_stat(&p->a, PACKETS_SENT, 1);
    }
}

CONFORMANCE(bad_receive_keys)
{
    for (Spoil spoil = 0; spoil < SPOIL_COUNT; spoil++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        PvrdmaSge source = mr_sge(p->a.mr, 0, 8),
                  sge = spoiled(&p->b, spoil, false);

        end_randomise(&p->a);
        qp_post_recv(p->b.qp, 1, 1, &sge);
        expect_failure(p, wqe_to(&p->b, PVRDMA_WQE_SEND), &source,
                       PVRDMA_STATUS_REM_OP_ERR);
        expect_cqe(p->b.recv_cq, SPEC_OR_RXE(PVRDMA_STATUS_LOC_PROT_ERR,
                                             PVRDMA_STATUS_LOC_QP_OP_ERR));
        expect_state(&p->b, PVRDMA_STATE_ERR);
        expect_bytes(p->b.mr, 0, zeroes, END_BYTES);
    }
}

/* perftest rounds the receives of an SRQ up to the MTU, past their region. */
TEST_ON(ON_SOFT | ON_SHM, a_receive_is_checked_only_as_far_as_it_is_filled)
{
    enum {
        ROOM = 3000
    };
    const Setup setups[] = { { 0 },
                             { .srq = true },
                             { .extended = true, .unreliable = true },
                             { .type = PVRDMA_TYPE_UD } };

    for (size_t i = 0; i < G_N_ELEMENTS(setups); i++) {
        g_autoptr(Pair) p = pair_new(setups[i]);
        bool is_ud = setups[i].type == PVRDMA_TYPE_UD;
        uint32_t grh = is_ud ? 40 : 0, length = is_ud ? 500 : ROOM;
        PvrdmaSendWqe wqe = is_ud ? datagram_to(&p->b, GID_IPV4) :
                                    wqe_to(&p->b, PVRDMA_WQE_SEND);
        Mr *mr = mr_new(p->b.owner, grh + length, 0, ALL_RIGHTS);
        PvrdmaSge sge = mr_sge(mr, 0, 2 * ROOM);
        const uint8_t *sent = end_randomise(&p->a);

        qp_post_recv(p->b.qp, 1, 1, &sge);
        qp_post_recv(p->b.qp, 2, 1, &sge);
        post(&p->a, wqe, length);
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(mr, grh, sent, length);
        post(&p->a, wqe, length + 1);
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_LOC_PROT_ERR);
        expect_stat(&p->b, "bad_local_keys", 1);
    }
}

static const uint32_t remote_opcodes[] = { PVRDMA_WQE_RDMA_WRITE,
                                           PVRDMA_WQE_RDMA_READ,
                                           PVRDMA_WQE_ATOMIC_FETCH_AND_ADD };

static void expect_remote_failure(Pair *p, uint32_t opcode, PvrdmaSge target,
                                  uint32_t status, uint32_t event)
{
    PvrdmaSendWqe wqe = { .num_sge = 1, .opcode = opcode };
    PvrdmaSge sge = mr_sge(p->a.mr, 0, 8);

    if (opcode == PVRDMA_WQE_ATOMIC_FETCH_AND_ADD) {
        wqe.wr.atomic.compare_add = 1;
        wqe.wr.atomic.rkey = target.lkey;
    } else {
        wqe.wr.rdma.rkey = target.lkey;
    }
    wqe.wr.rdma.remote_addr = target.addr;
    end_randomise(&p->a);
    expect_failure(p, wqe, &sge, status);
    /* The verbs backend sends no misaligned atomic. */
    if (sim_stat(p->a.node, "verbs_sends") != 1) {
        /* Soft-RoCE raises no events about QPs. */
        if (!running(ON_RXE)) {
            expect_event(p->b.driver, event, p->b.qp->handle);
        }
        expect_state(&p->b, PVRDMA_STATE_ERR);
    }
    expect_soft_stat(&p->b, "tx_error_naks", 1);
    expect_bytes(p->b.mr, 0, zeroes, END_BYTES);
}

CONFORMANCE(bad_remote_keys)
{
    for (size_t i = 0;
         i < G_N_ELEMENTS(remote_opcodes) - !running(WITH_ATOMICS); i++) {
        for (Spoil spoil = 0; spoil < SPOIL_COUNT; spoil++) {
            g_autoptr(Pair) p = pair_new((Setup){ .loopback = spoil % 2 });

            expect_remote_failure(
                p, remote_opcodes[i], spoiled(&p->b, spoil, true),
                PVRDMA_STATUS_REM_ACCESS_ERR, PVRDMA_ASYNC_QP_ACCESS_ERR);
            expect_soft_stat(&p->b, "bad_remote_keys", 1);
        }
    }
}

CONFORMANCE(operation_that_the_qp_forbids)
{
    static const uint32_t rights[] = { PVRDMA_RIGHT_REMOTE_READ,
                                       PVRDMA_RIGHT_REMOTE_ATOMIC };

    for (size_t i = 0; i < G_N_ELEMENTS(rights) - !running(WITH_ATOMICS); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

        p->b.attr.qp_access_flags &= ~rights[i];
        pair_connect(p);
        expect_remote_failure(
            p, remote_opcodes[i + 1], eight_bytes(p->b.mr, 0, true),
            PVRDMA_STATUS_REM_INV_REQ_ERR, PVRDMA_ASYNC_QP_REQ_ERR);
    }
}

TEST_ON(WITH_ATOMICS, misaligned_atomic)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    expect_remote_failure(
        p, PVRDMA_WQE_ATOMIC_FETCH_AND_ADD, eight_bytes(p->b.mr, 4, true),
        PVRDMA_STATUS_REM_INV_REQ_ERR, PVRDMA_ASYNC_QP_REQ_ERR);
}

TEST(region_that_is_not_ram)
{
    for (size_t i = 0; i < G_N_ELEMENTS(remote_opcodes); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        Mr mr;
        PvrdmaRequest request = mr_request(p->b.owner, &mr, 8, 0, ALL_RIGHTS);
        uint64_t *tables = sim_ram(p->b.node, mr.pages.directory);

        *(uint64_t *)sim_ram(p->b.node, tables[0]) = SIM_NOT_RAM;
        mr.key = driver_run(p->b.driver, request).create_mr.rkey;
        expect_remote_failure(p, remote_opcodes[i], mr_sge(&mr, 0, 8),
                              PVRDMA_STATUS_REM_OP_ERR, PVRDMA_ASYNC_QP_FATAL);
        expect_stat(&p->b, "bad_dma", 1);
    }
}

CONFORMANCE(receive_too_small)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    PvrdmaSge sge = mr_sge(p->a.mr, 0, 3001);

    end_randomise(&p->a);
    post_recv(&p->b, 1, 3000);
    post_recv(&p->b, 2, 4000);
    expect_failure(
        p, wqe_to(&p->b, PVRDMA_WQE_SEND), &sge,
        SPEC_OR_RXE(PVRDMA_STATUS_REM_INV_REQ_ERR, PVRDMA_STATUS_REM_OP_ERR));
    expect_cqe(p->b.recv_cq, SPEC_OR_RXE(PVRDMA_STATUS_LOC_LEN_ERR,
                                         PVRDMA_STATUS_LOC_QP_OP_ERR));
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR);
    expect_bytes(p->b.mr, 3000, zeroes, 1000);
}

TEST(deregistration_in_mid_message)
{
    static const struct {
        uint32_t opcode;
        bool remote;
        uint32_t status;
    } cases[] = {
        { PVRDMA_WQE_RDMA_WRITE, false, PVRDMA_STATUS_LOC_PROT_ERR },
        { PVRDMA_WQE_RDMA_WRITE, true, PVRDMA_STATUS_REM_ACCESS_ERR },
        { PVRDMA_WQE_RDMA_READ, false, PVRDMA_STATUS_LOC_PROT_ERR },
        { PVRDMA_WQE_RDMA_READ, true, PVRDMA_STATUS_REM_ACCESS_ERR },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ .mtu = 256 });
        End *end = cases[i].remote ? &p->b : &p->a;

        p->a.mr = mr_new(p->a.owner, 4 << 20, 0, ALL_RIGHTS);
        p->b.mr = mr_new(p->b.owner, 4 << 20, 0, ALL_RIGHTS);
        post(&p->a, wqe_to(&p->b, cases[i].opcode), 4 << 20);
        sim_run_for(p->sim, 2000);
        g_assert_true(driver_destroy(end->driver, PVRDMA_COMMAND_DESTROY_MR,
                                     end->mr->handle));
        expect_cqe(p->a.send_cq, cases[i].status);
    }
}
