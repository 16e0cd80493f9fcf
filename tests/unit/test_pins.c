/*
 * The guest kernel's memory on a host adapter.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "pins"
#define CHUNK (256 * 1024ULL)
/* Where the driver model puts nothing. */
#define QUIET_RAM (SIM_RAM_BASE + (5ULL << 29))

static Pair *pair_with_cache(uint64_t bytes)
{
    sim_adapter.pin_cache_bytes = bytes;
    return pair_new((Setup){ .kernel = true });
}

static void write_from(Pair *p, PvrdmaSge sge, uint32_t status)
{
    qp_post_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), &sge);
    expect_cqe(p->a.send_cq, status);
}

CONFORMANCE(sge_may_cross_chunks_and_touch_the_end_of_ram)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    PvrdmaSge sge = { QUIET_RAM + CHUNK - 100, 9000, dma_key(&p->a) };

    for (int i = 0; i < 2; i++) {
        fill_random(p->sim, sim_ram(p->a.node, sge.addr), sge.length);
        write_from(p, sge, PVRDMA_STATUS_SUCCESS);
        expect_bytes(p->b.mr, 0, sim_ram(p->a.node, sge.addr), sge.length);
        sge.addr = SIM_RAM_BASE + SIM_RAM_BYTES - sge.length;
    }
    sge.addr++;
    write_from(p, sge, PVRDMA_STATUS_LOC_PROT_ERR);
}

VERBS_TEST(cache_evicts_only_what_is_idle)
{
    g_autoptr(Pair) p = pair_with_cache(4 * CHUNK);
    PvrdmaSge inbox = { QUIET_RAM, 100, dma_key(&p->a) }, sge = inbox;
    uint8_t *data = end_randomise(&p->b);

    qp_post_recv(p->a.qp, 1, 1, &inbox);
    for (int i = 0; i < 20; i++) {
        sge.addr = QUIET_RAM + (1 + i / 2) * CHUNK + i;
        write_from(p, sge, PVRDMA_STATUS_SUCCESS);
    }
    expect_stat(&p->a, "pin_cache_misses", 11);
    expect_stat(&p->a, "pin_cache_evictions", 7);
    mr_write(p->b.mr, 0, data, 100);
    post(&p->b, wqe_to(&p->a, PVRDMA_WQE_SEND), 100);
    expect_cqe(p->a.recv_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpmem(sim_ram(p->a.node, inbox.addr), 100, data, 100);
}

VERBS_TEST(full_cache_holds_sends_back_and_then_names_its_limit)
{
    g_autoptr(Pair) p = pair_with_cache(4ULL * RDMA_PAGE_BYTES);
    PvrdmaSge sge = { QUIET_RAM, 2 * RDMA_PAGE_BYTES, dma_key(&p->a) };

    for (int i = 0; i < 10; i++, sge.addr += CHUNK) {
        qp_post_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), &sge);
    }
    for (int i = 0; i < 10; i++) {
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    sge.length = 5 * RDMA_PAGE_BYTES;
    write_from(p, sge, PVRDMA_STATUS_LOC_PROT_ERR);
    expect_warning(&p->a, "pin-cache-size=");
}

/* NFS allows no RNR retries, and announces each buffer as it posts it. */
CONFORMANCE(receive_is_in_place_before_a_later_send)
{
    g_autoptr(Pair) p =
        pair_new((Setup){ .kernel = true, .unconnected = true });
    PvrdmaSge inbox = { QUIET_RAM, 100, dma_key(&p->a) };

    p->b.attr.rnr_retry = 0;
    pair_connect(p);
    for (int i = 0; i < 10; i++, inbox.addr += CHUNK) {
        post_recv(&p->b, 1, 0);
        qp_post_recv(p->a.qp, 1, 1, &inbox);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 0);
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
        post(&p->b, wqe_to(&p->a, PVRDMA_WQE_SEND), 100);
        expect_cqe(p->b.send_cq, PVRDMA_STATUS_SUCCESS);
    }
}
