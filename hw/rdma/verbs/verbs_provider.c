/*
 * The providers whose source we have read, in rdma-core 56 (ionic: upstream).
 * docs/host-adapter.md has the same table.
 *
 * Start-up and jobs call it. The calls block, so they do not hold the device
 * lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_provider.h"

#include <infiniband/mlx5dv.h>

static const VerbsProvider mlx5 = { .scatter = VERBS_SCATTER_UNLESS_DISABLED };
static const VerbsProvider unknown = { .scatter = VERBS_SCATTER_UNKNOWN };

static const VerbsProvider by_vendor[] = {
    /* mlx4 */
    { .vendor_id = 0x02c9, .scatter = VERBS_SCATTER_NEVER },
    /* bnxt_re */
    { .vendor_id = 0x14e4,
      .scatter = VERBS_SCATTER_NEVER,
      .lacks_send_with_invalidate = true },
    /* irdma */
    { .vendor_id = 0x8086, .scatter = VERBS_SCATTER_NEVER },
    /* qedr */
    { .vendor_id = 0x1077, .scatter = VERBS_SCATTER_NEVER },
    /* hns */
    { .vendor_id = 0x19e5, .scatter = VERBS_SCATTER_ALWAYS },
    /* ionic */
    { .vendor_id = 0x1dd8, .scatter = VERBS_SCATTER_NEVER },
    /*
     * rxe. Linux's rxe_invalidate_mw takes any process's window from any QP,
     * and follows a null pointer if that window is not bound.
     */
    { .vendor_id = 0xffffff,
      .scatter = VERBS_SCATTER_NEVER,
      .invalidation_can_crash_host = true,
      .splits_atomic_results = true },
};

const VerbsProvider *rdma_verbs_provider(const RdmaHostPort *port)
{
    if (mlx5dv_is_supported(port->context->device)) {
        return &mlx5;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(by_vendor); i++) {
        if (by_vendor[i].vendor_id == port->device.vendor_id) {
            return &by_vendor[i];
        }
    }
    return &unknown;
}

struct ibv_qp *rdma_verbs_provider_create_qp(const VerbsProvider *provider,
                                             struct ibv_pd *pd,
                                             struct ibv_qp_init_attr init)
{
    struct ibv_qp_init_attr_ex extended = {
        .qp_context = init.qp_context,
        .send_cq = init.send_cq,
        .recv_cq = init.recv_cq,
        .srq = init.srq,
        .cap = init.cap,
        .qp_type = init.qp_type,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = pd,
    };
    struct mlx5dv_qp_init_attr no_scatter = {
        .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
        .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
    };

    return provider == &mlx5 ?
               mlx5dv_create_qp(pd->context, &extended, &no_scatter) :
               ibv_create_qp(pd, &init);
}
