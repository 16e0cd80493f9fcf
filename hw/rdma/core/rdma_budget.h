/*
 * The bound on the host memory that a guest can make the device use.
 *
 * Each object reserves the most that it can ever need when it is created, so
 * nothing runs out later.
 *
 * Code that allocates for the guest calls these, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_BUDGET_H
#define RDMA_BUDGET_H

#include "rdma_types.h"

uint64_t rdma_budget_for_pd(void);
uint64_t rdma_budget_for_mr(uint32_t pages);
uint64_t rdma_budget_for_cq(uint32_t depth);
uint64_t rdma_budget_for_srq(uint32_t max_wr, uint32_t max_sge);
uint64_t rdma_budget_for_qp(const RdmaDevice *dev, const RdmaQpCap *cap);

/*
 * Zeroed memory for an object, or NULL if the budget cannot cover `reserve`.
 * The caller adds `reserve` to dev->reserved once the object exists.
 */
void *rdma_budget_new_object(RdmaDevice *dev, size_t bytes, uint64_t reserve);
void rdma_budget_release(RdmaDevice *dev, uint64_t bytes);

/* Sets up the timer that trims the heap after much has been freed. */
void rdma_budget_init(RdmaDevice *dev);
/* Counts freed bytes towards a trim. The device lock may be shared. */
void rdma_budget_freed(RdmaDevice *dev, uint64_t bytes);
void rdma_budget_trim_now(RdmaDevice *dev);

/* Zeroed memory for the guest's work, or NULL: a guest must not abort QEMU. */
void *rdma_budget_allocate(RdmaDevice *dev, size_t bytes);
#define RDMA_NEW(dev, Type, count) \
    ((Type *)rdma_budget_allocate(dev, (count) * sizeof(Type)))

#endif
