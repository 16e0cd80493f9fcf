/*
 * What we know of rdma-core's providers, and what start-up finds out.
 *
 * SGEs hold the guest's addresses. With scatter-to-CQE, a small payload comes
 * inside its completion, and the provider copies the payload to the SGE's
 * address in this process. The guest could then write into QEMU, so
 * scatter-to-CQE must be off.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_PROVIDER_H
#define VERBS_PROVIDER_H

#include "hw/rdma/mux/host_port.h"

typedef enum VerbsScatter {
    VERBS_SCATTER_UNKNOWN, /* we have not read this provider */
    VERBS_SCATTER_NEVER,
    VERBS_SCATTER_UNLESS_DISABLED, /* by mlx5dv_create_qp */
    VERBS_SCATTER_ALWAYS,
} VerbsScatter;

typedef struct VerbsProvider {
    uint32_t vendor_id;
    VerbsScatter scatter;
    bool lacks_send_with_invalidate;
    bool invalidation_can_crash_host;
    bool splits_atomic_results; /* the others fill the first SGE only */
} VerbsProvider;

const VerbsProvider *rdma_verbs_provider(const RdmaHostPort *port);
/* Every host QP is made here. Returns NULL with errno set. */
struct ibv_qp *rdma_verbs_provider_create_qp(const VerbsProvider *provider,
                                             struct ibv_pd *pd,
                                             struct ibv_qp_init_attr init);

typedef enum VerbsVerdict {
    VERBS_PORT_DOWN, /* nothing was tried */
    VERBS_INCONCLUSIVE, /* a call failed, or a message did not arrive */
    VERBS_SAFE,
    VERBS_UNSAFE,
} VerbsVerdict;

/* verbs_self_test.c. The first two use a QP that is connected to itself. */
/* Finds out who places small payloads: the adapter, or the provider. */
VerbsVerdict rdma_verbs_test_scatter(const RdmaHostPort *port);
/* Capability flags mislead: bnxt_re claims windows, and irdma does not. */
bool rdma_verbs_test_windows(const RdmaHostPort *port);
bool rdma_verbs_test_uc(const RdmaHostPort *port);
/* The greatest depth, by halving, at which an RC QP has this many SGEs. */
uint32_t rdma_verbs_test_qp_depth(const RdmaHostPort *port, uint32_t depth,
                                  uint32_t sges);

#endif
