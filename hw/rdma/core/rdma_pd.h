/*
 * User contexts and protection domains.
 *
 * A guest whose command is interrupted by a signal forgets the object that it
 * made. So destroying an object destroys whatever still depends on it.
 *
 * Commands and resets call it from jobs, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_PD_H
#define RDMA_PD_H

#include "rdma_types.h"

#define RDMA_KERNEL_CONTEXT 0

/* The guest's kernel, or one of its processes. */
struct RdmaContext {
    RdmaDevice *dev;
    uint32_t handle;
    uint32_t users; /* PDs and CQs */
};

struct RdmaPd {
    RdmaContext *context;
    void *backend;
    uint32_t handle;
    uint32_t users; /* MRs, SRQs and QPs */
};

static inline bool rdma_context_is_kernel(const RdmaContext *context)
{
    return context->handle == RDMA_KERNEL_CONTEXT;
}

/* The handle is below max_context. A context that had it is destroyed. */
int rdma_context_create(RdmaDevice *dev, uint32_t handle);
void rdma_context_destroy(RdmaContext *context);
void rdma_context_destroy_all(RdmaDevice *dev);

int rdma_pd_create(RdmaContext *context, RdmaPd **created);
void rdma_pd_destroy(RdmaPd *pd);

#endif
