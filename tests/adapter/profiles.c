/*
 * The adapters that the model can be. The figures are from rdma-core 56 and
 * Linux 6.12; where firmware decides, they are typical ones.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "strict_internal.h"

#define DEVICE(text) \
    .device = { .node_type = IBV_NODE_CA, \
                .transport_type = IBV_TRANSPORT_IB, \
                .name = { text } }

#define COMMON_LIMITS \
    .max_mr_size = UINT64_MAX, .max_qp = 65536, .max_cq = 65536, \
    .max_mr = 262144, .max_mw = 262144, .max_pd = 65536, .phys_port_cnt = 1

#define WINDOW_FLAGS (IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B)

#define LIKE_MLX5(vendor) \
    .attr = { COMMON_LIMITS, \
              .vendor_id = (vendor), \
              .device_cap_flags = WINDOW_FLAGS, \
              .max_qp_wr = 32768, \
              .max_sge = 30, \
              .max_sge_rd = 30, \
              .max_cqe = 4194303, \
              .max_qp_rd_atom = 16, \
              .max_qp_init_rd_atom = 16, \
              .atomic_cap = IBV_ATOMIC_HCA, \
              .max_ah = INT_MAX, \
              .max_srq = 65536, \
              .max_srq_wr = 32767, \
              .max_srq_sge = 31 }, \
    .gid_table_length = 255, .gids_per_address = 2, .allocates_windows = true, \
    .sends_with_invalidate = true, .send_queue_bytes = 32768 * 64

#define MELLANOX 0x02c9
#define NO_KNOWN_VENDOR 0xabcd

StrictProfile strict_profiles[] = {
    { DEVICE("mlx5"), LIKE_MLX5(MELLANOX), .is_mlx5 = true,
      .scatter = STRICT_SCATTER_BY_DEFAULT, .binds_windows = true },

    /* The kernel reports windows, and the provider has none. */
    { DEVICE("bnxt_re"),
      .attr = { COMMON_LIMITS, .vendor_id = 0x14e4,
                .device_cap_flags = WINDOW_FLAGS, .max_qp_wr = 65406,
                .max_sge = 6, .max_sge_rd = 6, .max_cqe = 1048575,
                .max_qp_rd_atom = 126, .max_qp_init_rd_atom = 126,
                .atomic_cap = IBV_ATOMIC_GLOB, .max_ah = 65536, .max_srq = 4096,
                .max_srq_wr = 65535, .max_srq_sge = 6 },
      .gid_table_length = 128, .gids_per_address = 2 },

    /* It has windows that it does not report, and no SRQs or atomics. */
    { DEVICE("irdma"),
      .attr = { COMMON_LIMITS, .vendor_id = 0x8086,
                .device_cap_flags = IBV_DEVICE_MEM_WINDOW, .max_qp_wr = 4063,
                .max_sge = 13, .max_sge_rd = 13, .max_cqe = 1048574,
                .max_qp_rd_atom = 127, .max_qp_init_rd_atom = 255,
                .max_ah = 131072 },
      .gid_table_length = 32, .gids_per_address = 1, .allocates_windows = true,
      .binds_windows = true, .sends_with_invalidate = true },

    /* Only its windows are modelled. The nested lab runs the real one. */
    { DEVICE("rxe"), LIKE_MLX5(0xffffff), .binds_windows = true,
      .crashes_on_unbound_window = true },

    /* The rest are only for the checks at start-up. */
    { DEVICE("hns"), LIKE_MLX5(0x19e5), .scatter = STRICT_SCATTER_ALWAYS },
    { DEVICE("mlx5_that_ignores_the_flag"), LIKE_MLX5(MELLANOX),
      .is_mlx5 = true, .scatter = STRICT_SCATTER_WITH_SRQ },
    { DEVICE("unknown"), LIKE_MLX5(NO_KNOWN_VENDOR), .binds_windows = true },
    { DEVICE("unknown_that_scatters"), LIKE_MLX5(NO_KNOWN_VENDOR),
      .scatter = STRICT_SCATTER_ALWAYS },
    { DEVICE("unknown_that_cannot_bind"), LIKE_MLX5(NO_KNOWN_VENDOR) },
    /* Its one GID is for RoCE v1, so no QP can reach itself. */
    { DEVICE("unknown_without_loopback"),
      .attr = { COMMON_LIMITS, .vendor_id = NO_KNOWN_VENDOR, .max_qp_wr = 4096,
                .max_sge = 4, .max_cqe = 4096 },
      .gid_table_length = 1, .gids_per_address = 2 },
    { DEVICE("") },
};
