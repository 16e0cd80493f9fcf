/*
 * The driver's parts of the uverbs commands, after libibverbs' own.
 *
 * rdma-core's header for these has constants with the names of ours, so it
 * cannot be included. tests/abi compares the two.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PROVIDER_KERNEL_H
#define PROVIDER_KERNEL_H

#include <stdint.h>

#define KERNEL_ABI_VERSION 3

typedef struct KernelBuffer {
    uint64_t buf_addr;
    uint32_t buf_size;
    uint32_t unused;
} KernelBuffer;

typedef struct KernelQpBuffers {
    uint64_t rbuf_addr;
    uint64_t sbuf_addr;
    uint32_t rbuf_size;
    uint32_t sbuf_size;
    uint64_t qp_addr;
} KernelQpBuffers;

/* Of a new PD, CQ or SRQ. A new context's answer has the same size. */
typedef struct KernelHandle {
    uint32_t handle;
    uint32_t unused;
} KernelHandle;

typedef struct KernelQpHandle {
    uint32_t qpn;
    uint32_t qp_handle;
} KernelQpHandle;

/* The type of a command or response with both parts. */
#define WITH_DRIVER(core_type, driver_type) \
    struct { \
        struct core_type core; \
        driver_type driver; \
    }

#endif
