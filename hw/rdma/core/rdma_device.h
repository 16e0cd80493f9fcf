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

#include "rdma_backend.h"
#include "rdma_guest.h"
#include "rdma_stats.h"
#include "hw/rdma/util/rdma_table.h"
#include "hw/rdma/util/rdma_timer.h"

#define RDMA_RECENT_OBJECTS 256

struct RdmaDevice {
    const RdmaHostOps *host_ops;
    void *host;
    const RdmaGuestOps *guest_ops;
    RdmaBackend *backend;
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
    /* In front of those two, by the low bits: most lookups end here. */
    RdmaMr *recent_mrs[RDMA_RECENT_OBJECTS];
    RdmaQp *recent_qps[RDMA_RECENT_OBJECTS];
    RdmaGid gids[RDMA_GID_TABLE_LEN]; /* all zero: not bound */

    uint64_t reserved; /* see rdma_budget.h */
    uint32_t shared_backlog_used; /* to CQs, beyond their own depths */
    GQueue failing_qps;
    RdmaSendWr *spare_wrs;
    uint32_t spare_wr_count;

    RdmaTimerQueue timers;
    RdmaProgress progress;

    uint64_t stats[RDMA_STAT_COUNT];
    int64_t log_period_end;
    uint32_t log_lines; /* in this period */
    GHashTable *warnings; /* those that have been given */
};

/* The caller has zeroed dev and set its host, operations and limits. */
void rdma_device_init(RdmaDevice *dev, RdmaBackend *backend);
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

static inline void rdma_device_schedule(RdmaDevice *dev)
{
    dev->host_ops->schedule(dev->host);
}

#endif
