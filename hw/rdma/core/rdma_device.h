/*
 * An RDMA device: its object tables, and its reset, pause and run.
 *
 * Throughout hw/rdma, a function that returns int gives 0 or a positive errno,
 * and changes nothing when it fails.
 *
 * hw/net/pvrdma calls it with the device lock, unless a function says
 * otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_DEVICE_H
#define RDMA_DEVICE_H

#include <errno.h>

#include "hw/rdma/core/engine/rdma_polling.h"
#include "hw/rdma/diag/rdma_failures.h"
#include "hw/rdma/diag/rdma_faults.h"
#include "hw/rdma/util/rdma_table.h"
#include "hw/rdma/util/rdma_timer.h"
#include "rdma_backend.h"
#include "rdma_dma.h"
#include "rdma_guest.h"
#include "rdma_rewrites.h"
#include "rdma_stats.h"

#define RDMA_RECENT_OBJECTS 256

/* What each thread keeps to itself, so that threads share no cache line. */
typedef union RdmaThread {
    struct {
        RdmaSendWr *spare_wrs;
        uint32_t spare_wr_count;
        uint64_t freed_bytes;
        uint32_t completions; /* that it has written */
        RdmaSpin spin;
        uint64_t stats[RDMA_STAT_COUNT];
    };
    uint8_t apart[1024];
} RdmaThread;

G_STATIC_ASSERT(offsetof(RdmaThread, stats[RDMA_STAT_COUNT]) +
                    RDMA_CACHE_LINES_BYTES <=
                sizeof(RdmaThread));

/* While the device lock is shared, a field without a note does not change. */
struct RdmaDevice {
    const RdmaHostOps *host_ops;
    void *host;
    const RdmaGuestOps *guest_ops;
    RdmaBackend *backend;
    RdmaEngine *engine; /* NULL: the host runs the device */
    RdmaLimits limits;

    bool active;
    bool vm_stopped;
    bool suspended; /* it is active, but bus mastering is off */
    bool paused; /* for either reason: leave the guest's memory alone */
    bool qpn_is_handle; /* for guests that cannot tell the two apart */

    RdmaTable contexts;
    RdmaTable pds;
    RdmaTable mrs;
    RdmaTable cqs;
    RdmaTable srqs;
    RdmaTable qps;
    GHashTable *mrs_by_key; /* by the upper 24 bits */
    GHashTable *qps_by_number;
    /* Atomic. In front of those two, by the low bits: most lookups end here. */
    RdmaMr *recent_mrs[RDMA_RECENT_OBJECTS];
    RdmaQp *recent_qps[RDMA_RECENT_OBJECTS];
    RdmaGid gids[RDMA_GID_TABLE_LEN]; /* all zero: not bound */
    uint64_t gid_changes;

    uint32_t user_qps;
    uint64_t reserved; /* see rdma_budget.h */
    RdmaRam ram;
    RdmaRewrites rewrites;

    RdmaPolling polling;
    RdmaTimerQueue timers;

    RdmaLock backlog_lock; /* also for each QP's and CQ's backlog */
    uint32_t shared_backlog_used; /* to CQs, beyond their own depths */

    RdmaSendWr *surplus_wrs; /* atomic: one thread's full list of spares */

    RdmaLock trim_lock;
    RdmaTimer trim_timer;

    RdmaLock failing_lock;
    GQueue failing_qps;

    RdmaFaults faults;
    bool checks_buffers;
    uint64_t inline_bytes; /* atomic; see rdma_posted.h */

    RdmaLock log_lock;
    RdmaFailures failures;
    int64_t log_period_end;
    uint32_t log_lines; /* in this period */
    GHashTable *warnings; /* those that have been given */

    RdmaThread threads[RDMA_THREADS];
};

static inline RdmaThread *rdma_thread(RdmaDevice *dev)
{
    return &dev->threads[rdma_thread_index];
}

/* The caller has zeroed dev and set its host, operations and limits. */
int rdma_device_init(RdmaDevice *dev, RdmaBackend *backend);
/* Without the lock, once a reset has been queued. */
void rdma_device_destroy(RdmaDevice *dev);

/*
 * Runs a job now, or returns true if the backend has queued it. Whatever makes,
 * changes or destroys objects does so from a job.
 */
bool rdma_device_control(RdmaDevice *dev, RdmaJob *job, void *data);
/* Without the lock. Waits for the jobs that are queued now. */
void rdma_device_wait(RdmaDevice *dev);

/* Destroys every object and deactivates. Touches no guest memory. */
void rdma_device_reset(RdmaDevice *dev);

/* For the host to call when its timer expires or it was asked to schedule. */
void rdma_device_run(RdmaDevice *dev);
/* The part of that which is not the links'. The lock may be shared. */
void rdma_device_run_due(RdmaDevice *dev);
/* Has that run soon, by the engine if there is one. */
void rdma_device_schedule(RdmaDevice *dev);
void rdma_device_set_paused(RdmaDevice *dev, bool vm_stopped);
/* If this returns true, an adapter's DMA goes on until rdma_device_wait. */
bool rdma_device_set_suspended(RdmaDevice *dev, bool suspended);

static inline void rdma_device_lock(RdmaDevice *dev)
{
    dev->host_ops->lock(dev->host);
}

static inline void rdma_device_unlock(RdmaDevice *dev)
{
    dev->host_ops->unlock(dev->host);
}

#endif
