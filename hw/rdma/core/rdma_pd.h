/*
 * User contexts and protection domains. rdma_objects.c creates them.
 *
 * Every layer reads them, with the device lock, which may be shared.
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
    bool extended; /* the process has the extended provider */
};

struct RdmaPd {
    RdmaContext *context;
    void *backend;
    uint32_t handle;
    uint32_t users; /* MRs, SRQs and QPs */
    uint32_t windows; /* among those MRs */
    bool internal; /* the provider's own, which no fault rule touches */
};

static inline bool rdma_context_is_kernel(const RdmaContext *context)
{
    return context->handle == RDMA_KERNEL_CONTEXT;
}

#endif
