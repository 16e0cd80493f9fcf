/*
 * Joined regions: one key, at any iova, for the pages of several user regions.
 *
 * The guest's kernel pins at most 1 GiB for a region, and drops its iova. So a
 * process registers pieces, and joins them. The joined region ends with any of
 * its pieces, as the kernel then frees that piece's pages.
 *
 * Jobs and loading call these, with the device lock held exclusively.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_MR_JOIN_H
#define RDMA_MR_JOIN_H

#include "rdma_mr.h"

/* The pieces are in the order of their bytes, and meet at page boundaries. */
int rdma_mr_join(RdmaPd *pd, const uint32_t *keys, uint32_t count,
                 uint64_t iova, uint32_t access, RdmaMr **joined);
/* Returns false if the region cannot become a piece of `whole`. */
bool rdma_mr_add_piece(RdmaMr *whole, RdmaMr *piece);

#endif
