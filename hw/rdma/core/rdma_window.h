/*
 * Memory windows (IBA 10.6.7.2), and a peer's access by a region's or a
 * window's key. A window of type 2 is of type 2B: it works only on the QP that
 * bound it.
 *
 * A window keeps its region's key, and every access checks that key again. So a
 * window grants nothing once its region has gone.
 *
 * The soft backend calls these with the device lock and, if that is shared, the
 * QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_WINDOW_H
#define RDMA_WINDOW_H

#include "rdma_mr.h"

typedef struct RdmaGrant {
    RdmaMr *held; /* for rdma_mr_put; NULL if the access is refused */
    const RdmaMr *region;
    uint64_t addr; /* of the range, in the region */
} RdmaGrant;

/* As rdma_mr_get, for a request that has come through the QP. */
RdmaGrant rdma_remote_get(const RdmaQp *qp, RdmaSge range, uint32_t access);
/* The same, but it neither counts nor logs a refusal. */
RdmaGrant rdma_remote_try_get(const RdmaQp *qp, RdmaSge range, uint32_t access);

/*
 * Returns NULL, or why the window of `key` cannot be bound and take that key.
 */
const char *rdma_window_bind(const RdmaQp *qp, uint32_t key,
                             const RdmaBind *bind);
/* Invalidates a fast registration, or a window of type 2. */
bool rdma_key_invalidate(const RdmaQp *qp, uint32_t key, bool by_peer);

/* With the device lock held exclusively. */
bool rdma_window_is_bound_to(const RdmaMr *region);

#endif
