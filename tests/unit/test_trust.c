/*
 * What can hurt the host needs trust-guest=on.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "hw/rdma/mux/host_port.h"
#include "hw/rdma/verbs/verbs_backend.h"
#include "tests/adapter/strict.h"

#define TEST_GROUP "trust"
/* Each test chooses its own profile of the strict adapter. */
#define MODEL_TEST(name) TEST_ON(ON_MLX5, name)

static Pair *kernel_pair_on(const char *adapter, bool trusted)
{
    sim_adapter = (SimAdapter){ .name = adapter, .trusts_guest = trusted };
    return pair_new((Setup){ .kernel = true });
}

/* Returns the receiver's completion. */
static PvrdmaCqe send_with_invalidate(Pair *p, uint32_t key)
{
    const uint8_t *data = end_randomise(&p->a);
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_SEND_WITH_INV);
    PvrdmaCqe cqe;

    wqe.ex = key;
    post_recv(&p->b, 1, 100);
    post(&p->a, wqe, 100);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, 100);
    return cqe;
}

MODEL_TEST(unread_provider_is_refused)
{
    g_autofree char *error = NULL;

    g_assert_null(rdma_verbs_new(
        &(RdmaVerbsConfig){ .device = "unknown", .port = 1 }, &error));
    g_assert_nonnull(strstr(error, "vendor 0xabcd"));
    g_assert_nonnull(strstr(error, "trust-guest=on"));
}

MODEL_TEST(unread_provider_serves_a_trusted_guest)
{
    g_autoptr(Pair) p = kernel_pair_on("unknown", true);

    g_assert_cmpuint(p->a.node->warnings->len, ==, 0);
    expect_usable(p);
}

MODEL_TEST(read_provider_needs_no_trust)
{
    g_autoptr(Pair) p = kernel_pair_on("mlx5", false);

    g_assert_cmpuint(p->a.node->warnings->len, ==, 0);
    g_assert_cmpuint(p->a.driver->shared->caps.bmme_flags, !=, 0);
}

/* Not even for the start-up test: any peer could name the test's window. */
MODEL_TEST(rxe_gets_no_window)
{
    g_autoptr(Pair) p = kernel_pair_on("rxe", false);
    PvrdmaRequest request = {
        .cmd = PVRDMA_COMMAND_CREATE_MR,
        .create_mr = { .pd_handle = p->a.owner.pd,
                       .flags = PVRDMA_REGION_FAST_REG,
                       .nchunks = 1 },
    };

    g_assert_cmpuint(p->a.driver->shared->caps.bmme_flags, ==, 0);
    g_assert_false(driver_try(p->a.driver, request, NULL));
    g_assert_cmpuint(strict_counts().windows_made, ==, 0);
    expect_warning(&p->a, "trust-guest=on");
    expect_usable(p);
}

/* Soft-RoCE looks a key up among the windows of all the host's processes. */
MODEL_TEST(rxe_guest_cannot_invalidate_anothers_window)
{
    static const RdmaHostPortOptions options = { "", "", "" };
    g_autoptr(Pair) p = kernel_pair_on("rxe", false);
    PvrdmaSendWqe local = { .opcode = PVRDMA_WQE_LOCAL_INV };
    struct ibv_mw *window;
    struct ibv_pd *pd;
    RdmaHostPort other;

    g_assert_null(rdma_host_port_open(&other, "rxe", 1, NULL, &options));
    pd = ibv_alloc_pd(other.context);
    window = ibv_alloc_mw(pd, IBV_MW_TYPE_2);

    g_assert_cmphex(send_with_invalidate(p, window->rkey).wc_flags, ==, 0);
    local.ex = window->rkey;
    qp_post_send(p->a.qp, local, NULL);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_MW_BIND_ERR);

    ibv_dealloc_mw(window);
    ibv_dealloc_pd(pd);
    rdma_host_port_close(&other);
}

MODEL_TEST(rxe_gives_a_trusted_guest_fast_registration)
{
    g_autoptr(Pair) p = kernel_pair_on("rxe", true);
    Mr mr = fast_mr(&p->b);
    PvrdmaSendWqe wqe = registration(&mr);

    g_assert_cmpuint(p->a.node->warnings->len, ==, 0);
    wqe.send_flags = SIGNALLED;
    qp_post_send(p->b.qp, wqe, NULL);
    expect_cqe(p->b.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmphex(send_with_invalidate(p, mr.key).wc_flags, ==,
                    PVRDMA_CQE_FLAG_WITH_INVALIDATE);
}
