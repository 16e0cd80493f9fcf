/*
 * The kernel's regions: DMA MRs, fast registration and invalidation.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "fast_reg"

static PvrdmaSendWqe invalidation(uint32_t opcode, uint32_t key)
{
    return (
        PvrdmaSendWqe){ .opcode = opcode, .send_flags = SIGNALLED, .ex = key };
}

static void run(End *end, PvrdmaSendWqe wqe)
{
    wqe.send_flags = SIGNALLED;
    qp_post_send(end->qp, wqe, NULL);
    expect_cqe(end->send_cq, PVRDMA_STATUS_SUCCESS);
}

static void write_to(Pair *p, const Mr *mr, uint32_t status)
{
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);

    wqe.wr.rdma.remote_addr = mr->iova;
    wqe.wr.rdma.rkey = mr->key;
    post(&p->a, wqe, mr->length);
    expect_cqe(p->a.send_cq, status);
}

CONFORMANCE(dma_region_is_local_only)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    PvrdmaSge from = { sim_new_page(p->a.node) + 5, 6, dma_key(&p->a) };
    PvrdmaSge to = { sim_new_page(p->b.node) + 9, 6, dma_key(&p->b) };

    memcpy(sim_ram(p->a.node, from.addr), "hello", 6);
    qp_post_recv(p->b.qp, 1, 1, &to);
    qp_post_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_SEND), &from);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpstr(sim_ram(p->b.node, to.addr), ==, "hello");
    write_to(p, &(Mr){ .iova = to.addr, .length = 6, .key = to.lkey },
             PVRDMA_STATUS_REM_ACCESS_ERR);
}

TEST_ON(WITH_FAST_REG, register_use_and_invalidate_locally)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    Mr mr = fast_mr(&p->b);

    for (int round = 0; round < 3; round++) {
        uint8_t *data = end_randomise(&p->a);

        /* Invalidating first is harmless, and Linux does it. */
        qp_post_send(p->b.qp, invalidation(PVRDMA_WQE_LOCAL_INV, mr.key), NULL);
        g_assert_cmpuint(expect_cqe(p->b.send_cq, 0).opcode, ==,
                         PVRDMA_CQE_LOCAL_INV);
        mr.key ^= round;
        mr.pages = pages_new(p->b.node, 3);
        run(&p->b, registration(&mr));
        /* The device has its own copy of the list by now. */
        memset(sim_ram(p->b.node, mr.pages.directory), 0xff, 8);
        write_to(p, &mr, PVRDMA_STATUS_SUCCESS);
        expect_bytes(&mr, 0, data, FAST_BYTES);
    }
    run(&p->b, invalidation(PVRDMA_WQE_LOCAL_INV, mr.key));
    write_to(p, &mr, PVRDMA_STATUS_REM_ACCESS_ERR);
}

TEST_ON(WITH_FAST_REG, remote_invalidation)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    Mr mr = fast_mr(&p->b);
    PvrdmaCqe cqe;

    run(&p->b, registration(&mr));
    post_recv(&p->b, 1, 0);
    qp_post_send(p->a.qp, invalidation(PVRDMA_WQE_SEND_WITH_INV, mr.key), NULL);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmphex(cqe.wc_flags, ==, PVRDMA_CQE_FLAG_WITH_INVALIDATE);
    g_assert_cmphex(cqe.imm_data, ==, mr.key);
    /* NFS does so when it gives up on a call just as the reply comes. */
    run(&p->b, invalidation(PVRDMA_WQE_LOCAL_INV, mr.key));
    write_to(p, &mr, PVRDMA_STATUS_REM_ACCESS_ERR);
}

TEST(ordinary_region_cannot_be_invalidated)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });

    post_recv(&p->b, 1, 0);
    qp_post_send(p->a.qp, invalidation(PVRDMA_WQE_SEND_WITH_INV, p->b.mr->key),
                 NULL);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_REM_ACCESS_ERR);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_LOC_ACCESS_ERR);
}

TEST(retransmission_between_registration_and_invalidation)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    Mr mr = fast_mr(&p->a);
    PvrdmaSge sge = mr_sge(&mr, 0, FAST_BYTES);
    uint8_t *data = end_randomise(&p->a);

    mr_write(&mr, 0, data, FAST_BYTES);
    p->sim->cut = true;
    qp_queue_send(p->a.qp, (PvrdmaSendWqe){ 0 }, NULL);
    qp_queue_send(p->a.qp, registration(&mr), NULL);
    qp_queue_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), &sge);
    qp_post_send(p->a.qp, invalidation(PVRDMA_WQE_LOCAL_INV, mr.key), NULL);
    p->sim->cut = false;
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, FAST_BYTES);
}

TEST_ON(WITH_FAST_REG, long_run_of_local_requests)
{
    g_autoptr(Pair) p =
        pair_new((Setup){ .kernel = true, .depth = 1024, .cq_depth = 1024 });
    PvrdmaSendWqe wqe = invalidation(PVRDMA_WQE_LOCAL_INV, fast_mr(&p->a).key);

    for (int i = 0; i < 1000; i++) {
        (i == 999 ? qp_post_send : qp_queue_send)(p->a.qp, wqe, NULL);
    }
    sim_settle(p->sim);
    expect_soon(p->sim, ring_count(&p->a.send_cq->ring) == 1000);
}

TEST_ON(WITH_FAST_REG, bad_registrations)
{
    for (int spoil = 0; spoil < 8; spoil++) {
        g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
        Mr mr = fast_mr(&p->a);
        PvrdmaSendWqe wqe = registration(&mr);

        wqe.wr.fast_reg.page_list_len += spoil == 0;
        wqe.wr.fast_reg.page_list_len -= spoil == 1;
        wqe.wr.fast_reg.page_shift += spoil == 2;
        if (spoil == 3) {
            wqe.wr.fast_reg.rkey = p->a.mr->key;
        } else if (spoil == 4) {
            wqe.wr.fast_reg.pl_pdir_dma = SIM_NOT_RAM;
        } else if (spoil == 5) {
            wqe.wr.fast_reg.iova_start = UINT64_MAX - RDMA_PAGE_MASK;
        } else if (spoil >= 6) {
            qp_post_send(p->a.qp, wqe, NULL);
        }
        if (spoil == 7) {
            wqe = invalidation(PVRDMA_WQE_LOCAL_INV, mr.key ^ 1);
        }
        qp_post_send(p->a.qp, wqe, NULL);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_MW_BIND_ERR);
        expect_stat(&p->a, "bad_wqes", 1);
    }
}

TEST_ON(WITH_FAST_REG, one_chain_registers_sends_and_invalidates)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    Mr mr = fast_mr(&p->a);
    uint8_t *data = end_randomise(&p->a);

    mr_write(&mr, 0, data, FAST_BYTES);
    for (int round = 0; round < 3; round++) {
        PvrdmaSge sge;

        mr.key ^= 1;
        sge = mr_sge(&mr, 0, FAST_BYTES);
        qp_queue_send(p->a.qp, registration(&mr), NULL);
        qp_queue_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), &sge);
        qp_post_send(p->a.qp, invalidation(PVRDMA_WQE_LOCAL_INV, mr.key), NULL);
    }
    for (int i = 0; i < 6; i++) {
        g_assert_cmpuint(expect_cqe(p->a.send_cq, 0).opcode, ==,
                         i % 2 ? PVRDMA_CQE_LOCAL_INV : PVRDMA_CQE_RDMA_WRITE);
    }
    expect_bytes(p->b.mr, 0, data, FAST_BYTES);
    expect_stat(&p->a, "pin_cache_misses", SOFT_OR_VERBS(0, 1));
}

/* As Linux does it: the error state, then one more request in each queue. */
TEST_ON(WITH_FAST_REG, drain_and_teardown_with_a_region_still_valid)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    Mr mr = fast_mr(&p->a), late = fast_mr(&p->a);
    PvrdmaSge inbox = { sim_new_page(p->a.node), 100, dma_key(&p->a) };

    run(&p->a, registration(&mr));
    qp_post_recv(p->a.qp, 1, 1, &inbox);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 1);
    qp_post_send(p->a.qp, registration(&late), NULL);
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
    qp_post_send(p->a.qp, invalidation(PVRDMA_WQE_LOCAL_INV, mr.key), NULL);
    qp_post_recv(p->a.qp, 2, 0, NULL);
    for (int i = 0; i < 5; i++) {
        expect_cqe(i < 3 ? p->a.send_cq : p->a.recv_cq,
                   PVRDMA_STATUS_WR_FLUSH_ERR);
    }
    g_assert_true(
        driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_PD, p->a.owner.pd));
    expect_stat(&p->a, "live_mrs", 0);
    expect_stat(&p->a, "verbs_errors", 0);
}

/* SPDK's target posts it, and the initiator then invalidates its key itself. */
CONFORMANCE(process_that_sends_with_invalidate_sends_plainly)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    PvrdmaCqe cqe;

    post_recv(&p->b, 1, 100);
    post(&p->a, wqe_to(&p->b, LIBIBVERBS_SEND_WITH_INV), 16);
    g_assert_cmpuint(expect_cqe(p->a.send_cq, 0).opcode, ==, PVRDMA_CQE_SEND);
    cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(cqe.byte_len, ==, 16);
    g_assert_cmphex(cqe.wc_flags, ==, 0);
}

/*
 * The driver says 4 KiB whatever the size. RNBD's server has pages of 128 KiB.
 */
TEST_ON(WITH_FAST_REG, every_page_size)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    SimNode *node = p->b.node;
    Mr mr = fast_mr(&p->b);
    uint64_t *list =
        sim_ram(node, *(uint64_t *)sim_ram(node, mr.pages.directory));

    for (unsigned round = 2 * RDMA_PAGE_SHIFT; round < 2 * 29; round++) {
        uint64_t page = 1ULL << round / 2, last = SIM_RAM_BASE + SIM_RAM_BYTES;
        uint8_t *data = end_randomise(&p->a);
        /*
         * All in the end of one page, or going on in one that lies before it.
         */
        uint32_t count = 1 + round % 2;

        list[0] = last - page;
        list[1] = last - 3 * page;
        mr.iova = last - 100;
        mr.length = count * 100UL;
        mr.pages.count = count;
        run(&p->b, registration(&mr));
        if (running(ON_SOFT)) {
            sim_migrate(node);
        }
        write_to(p, &mr, PVRDMA_STATUS_SUCCESS);
        g_assert_cmpmem(sim_ram(node, mr.iova), 100, data, 100);
        if (count == 2) {
            g_assert_cmpmem(sim_ram(node, list[1]), 100, data + 100, 100);
        }
        run(&p->b, invalidation(PVRDMA_WQE_LOCAL_INV, mr.key));
    }
}
