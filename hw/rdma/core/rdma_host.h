/*
 * The table of operations that the device needs from its host, such as QEMU.
 *
 * The device lock guards a device. The host holds the lock for every call into
 * the device, unless the call says otherwise, and never calls from inside one
 * of these operations. The data path may share the lock, if
 * pvrdma_is_concurrent. The device holds the lock for every operation but
 * `lock` and `lock_shared`.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_HOST_H
#define RDMA_HOST_H

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hw/rdma/util/rdma_timer.h"
#include "rdma_ethernet.h"

typedef enum RdmaLogKind {
    RDMA_LOG_GUEST_ERROR, /* a guest can repeat these: keep them opt-in */
    RDMA_LOG_WARNING, /* a set-up mistake, reported once */
} RdmaLogKind;

/* RAM that the device may read and write without asking. */
typedef struct RdmaRamRange {
    uint64_t addr;
    uint64_t bytes;
    uint8_t *ram;
    int fd; /* of the file behind shared RAM, or -1 */
    uint64_t fd_offset;
} RdmaRamRange;

typedef struct RdmaDmaSpan {
    uint64_t addr;
    size_t bytes;
} RdmaDmaSpan;

typedef struct RdmaHostOps {
    /* For the device's own threads. */
    void (*lock)(void *host);
    void (*unlock)(void *host);
    /* If this returns false, the engine calls `lock` instead. */
    bool (*lock_shared)(void *host);
    void (*unlock_shared)(void *host);

    /*
     * Returns the RAM of a DMA address outside the ranges, or NULL, and
     * shortens *len to the contiguous part. A pointer for reading lasts while
     * the lock is held; one for writing lasts until the next such call.
     */
    void *(*dma_map)(void *host, uint64_t addr, size_t *len, bool write);
    /* After a write to such a mapping, or to a range that is logged. */
    void (*dma_dirty)(void *host, void *ram, size_t len);
    /* An adapter may have written here, perhaps before bus mastering ended. */
    void (*adapter_wrote)(void *host, RdmaDmaSpan span);
    /* False if this thread must leave guest memory to the next run. */
    bool (*may_dma)(void *host);
    /* While a thread holds RAM, its mappings last even without the lock. */
    void (*hold_ram)(void *host, bool hold);
    /* Changes whenever a DMA address may have come to mean other RAM. */
    uint64_t (*ram_generation)(void *host);

    void (*raise_vector)(void *host, unsigned vector);
    /* Forgets the vectors that were raised but have not reached the guest. */
    void (*cancel_vectors)(void *host);

    /* A clock that stands still while the guest does. */
    int64_t (*now_ns)(void *host);
    /*
     * Runs the device at this time, instead of at the time set before. If the
     * operation is NULL, the device gets an engine: a thread of its own.
     */
    void (*set_timer)(void *host, int64_t deadline_ns);
    /* Runs the device soon, in a thread that may do DMA and send frames. */
    void (*schedule)(void *host);

    RdmaPortOps port;

    /* A host interface should gain or lose one of the guest's addresses. */
    void (*announce_gid)(void *host, const char *interface, const RdmaGid *gid,
                         bool bound);

    uint32_t (*random)(void *host);
    void (*log)(void *host, RdmaLogKind kind, const char *message);
} RdmaHostOps;

#endif
