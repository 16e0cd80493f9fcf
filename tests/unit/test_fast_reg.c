/*
 * The kernel's regions: DMA MRs, fast registration and invalidation.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "fast_reg"
/* NFS puts its own number in the upper half. */
#define IOVA 0xabcdef0100000123ULL
#define LENGTH 10000

static uint32_t new_key(End *end, uint32_t kind, uint32_t pages)
{
    PvrdmaRequest request = {
        .cmd = PVRDMA_COMMAND_CREATE_MR,
        .create_mr = { .pd_handle = end->owner.pd,
                       .flags = kind,
                       .nchunks = pages,
                       .access_flags = kind == PVRDMA_REGION_DMA },
    };

    return driver_run(end->driver, request).create_mr.lkey;
}

/* An unregistered region, with a key byte of the guest's choice. */
static Mr fast_mr(End *end)
{
    return (Mr){ .node = end->node,
                 .pages = pages_new(end->node, 3),
                 .iova = IOVA,
                 .length = LENGTH,
                 .key = new_key(end, PVRDMA_REGION_FAST_REG, 3) ^ 0x5a };
}

static PvrdmaSendWqe registration(const Mr *mr)
{
    return (PvrdmaSendWqe){
        .opcode = PVRDMA_WQE_FAST_REG_MR,
        .wr.fast_reg = { mr->iova, mr->pages.directory, 12, mr->pages.count,
                         mr->length, ALL_RIGHTS, mr->key },
    };
}

static PvrdmaSendWqe invalidation(uint32_t opcode, uint32_t key)
{
    return (
        PvrdmaSendWqe){ .opcode = opcode, .send_flags = SIGNALLED, .ex = key };
}

static void write_to(Pair *p, const Mr *mr, uint32_t status)
{
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);

    wqe.wr.rdma.remote_addr = mr->iova;
    wqe.wr.rdma.rkey = mr->key;
    post(&p->a, wqe, mr->length);
    expect_cqe(p->a.send_cq, status);
}

TEST(dma_region_is_local_only)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    PvrdmaSge from = { sim_new_page(p->a.node) + 5, 6,
                       new_key(&p->a, PVRDMA_REGION_DMA, 0) };
    PvrdmaSge to = { sim_new_page(p->b.node) + 9, 6,
                     new_key(&p->b, PVRDMA_REGION_DMA, 0) };

    memcpy(sim_ram(p->a.node, from.addr), "hello", 6);
    qp_post_recv(p->b.qp, 1, 1, &to);
    qp_post_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_SEND), &from);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpstr(sim_ram(p->b.node, to.addr), ==, "hello");
    write_to(p, &(Mr){ .iova = to.addr, .length = 6, .key = to.lkey },
             PVRDMA_STATUS_REM_ACCESS_ERR);
}

TEST(register_use_and_invalidate_locally)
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
        qp_post_send(p->b.qp, registration(&mr), NULL);
        /* The device has its own copy of the list by now. */
        memset(sim_ram(p->b.node, mr.pages.directory), 0xff, 8);
        write_to(p, &mr, PVRDMA_STATUS_SUCCESS);
        expect_bytes(&mr, 0, data, LENGTH);
    }
    qp_post_send(p->b.qp, invalidation(PVRDMA_WQE_LOCAL_INV, mr.key), NULL);
    write_to(p, &mr, PVRDMA_STATUS_REM_ACCESS_ERR);
}

TEST(remote_invalidation)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    Mr mr = fast_mr(&p->b);
    PvrdmaCqe cqe;

    qp_post_send(p->b.qp, registration(&mr), NULL);
    post_recv(&p->b, 1, 0);
    qp_post_send(p->a.qp, invalidation(PVRDMA_WQE_SEND_WITH_INV, mr.key), NULL);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmphex(cqe.wc_flags, ==, PVRDMA_CQE_FLAG_WITH_INVALIDATE);
    g_assert_cmphex(cqe.imm_data, ==, mr.key);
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
    PvrdmaSge sge = mr_sge(&mr, 0, LENGTH);
    uint8_t *data = end_randomise(&p->a);

    mr_write(&mr, 0, data, LENGTH);
    p->sim->cut = true;
    qp_queue_send(p->a.qp, (PvrdmaSendWqe){ 0 }, NULL);
    qp_queue_send(p->a.qp, registration(&mr), NULL);
    qp_queue_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), &sge);
    qp_post_send(p->a.qp, invalidation(PVRDMA_WQE_LOCAL_INV, mr.key), NULL);
    p->sim->cut = false;
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, LENGTH);
}

TEST(long_run_of_local_requests)
{
    g_autoptr(Pair) p =
        pair_new((Setup){ .kernel = true, .depth = 1024, .cq_depth = 1024 });
    PvrdmaSendWqe wqe = invalidation(PVRDMA_WQE_LOCAL_INV, fast_mr(&p->a).key);

    for (int i = 0; i < 1000; i++) {
        (i == 999 ? qp_post_send : qp_queue_send)(p->a.qp, wqe, NULL);
    }
    sim_settle(p->sim);
    g_assert_cmpuint(ring_count(&p->a.send_cq->ring), ==, 1000);
}

TEST(bad_registrations)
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
