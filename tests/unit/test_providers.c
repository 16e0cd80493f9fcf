/*
 * What we read in hardware's providers, where the real one can show it too.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "providers"
#define SMALL_BYTES 8

/* The process's own memory, which the guest names as its region's address. */
static uint8_t victim[RDMA_PAGE_BYTES] __attribute__((aligned(4096)));

static void put_region_over_victim(End *end)
{
    PvrdmaRequest request =
        mr_request(end->owner, end->mr, sizeof(victim), 0, ALL_RIGHTS);
    PvrdmaResponse response;

    end->mr->iova = request.create_mr.start = (uintptr_t)victim;
    response = driver_run(end->driver, request);
    end->mr->key = response.create_mr.lkey;
    end->mr->rkey = response.create_mr.rkey;
}

static void bring_small_payload(Setup setup, uint32_t opcode)
{
    static const uint8_t zeroes[sizeof(victim)];
    g_autoptr(Pair) p = pair_new(setup);
    const uint8_t *data = end_randomise(&p->b);

    put_region_over_victim(&p->a);
    if (opcode == PVRDMA_WQE_SEND) {
        post_recv(&p->a, 1, SMALL_BYTES);
        post(&p->b, wqe_to(&p->a, opcode), SMALL_BYTES);
        expect_cqe(p->a.recv_cq, PVRDMA_STATUS_SUCCESS);
    } else {
        post(&p->a, wqe_to(&p->b, opcode), SMALL_BYTES);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    g_assert_cmpmem(victim, sizeof(victim), zeroes, sizeof(zeroes));
    expect_bytes(p->a.mr, 0, data, SMALL_BYTES);
}

VERBS_TEST(small_payloads_stay_in_the_guest)
{
    bring_small_payload((Setup){ 0 }, PVRDMA_WQE_SEND);
    bring_small_payload((Setup){ 0 }, PVRDMA_WQE_RDMA_READ);
    if (running(WITH_SRQS)) {
        bring_small_payload((Setup){ .srq = true }, PVRDMA_WQE_SEND);
    }
    if (running(WITH_ATOMICS)) {
        bring_small_payload((Setup){ 0 }, PVRDMA_WQE_ATOMIC_FETCH_AND_ADD);
    }
}

VERBS_TEST(solicited_flag_is_dropped_where_it_means_nothing)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const uint8_t *data = end_randomise(&p->a);
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);

    wqe.send_flags |= PVRDMA_WQE_FLAG_SOLICITED;
    post(&p->a, wqe, 100);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, 100);
}

/* The adapter would write all eight bytes at the first SGE. */
TEST_ON(ON_MODELS | ON_HARDWARE | NEEDS_ATOMICS,
        atomic_result_is_never_misplaced)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const uint8_t *before = end_randomise(&p->a);
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_ATOMIC_FETCH_AND_ADD);
    PvrdmaSge halves[] = { mr_sge(p->a.mr, 101, 3), mr_sge(p->a.mr, 11, 5) };

    wqe.num_sge = G_N_ELEMENTS(halves);
    qp_post_send(p->a.qp, wqe, halves);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_LEN_ERR);
    expect_bytes(p->a.mr, 0, before, END_BYTES);
}
