/*
 * An RDMA device's structure, and how code hands work to the device's threads.
 *
 * Throughout hw/rdma, a function that returns int gives 0 or a positive errno,
 * and changes nothing when it fails.
 *
 * Every layer calls it with the device lock, unless a function says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_DEVICE_H
#define RDMA_DEVICE_H

#include <errno.h>

#include "hw/rdma/util/rdma_table.h"
#include "hw/rdma/util/rdma_timer.h"
#include "rdma_backend.h"
#include "rdma_counters.h"
#include "rdma_diag_ops.h"
#include "rdma_guest.h"
#include "rdma_poll_state.h"

#define RDMA_RECENT_OBJECTS 256

/* What each thread keeps to itself, so that threads share no cache line. */
typedef union RdmaThread {
    struct {
        RdmaSendWr *spare_wrs;
        uint32_t spare_wr_count;
        uint64_t freed_bytes;
        uint32_t completions; /* written by this thread */
        uint32_t requests; /* fetched by this thread */
        RdmaSpin spin;
        uint64_t stats[RDMA_STAT_COUNT];
    };
    uint8_t apart[1024];
} RdmaThread;

G_STATIC_ASSERT(offsetof(RdmaThread, stats[RDMA_STAT_COUNT]) +
                    RDMA_CACHE_LINES_BYTES <=
                sizeof(RdmaThread));

#define RDMA_STREAM_QPS 16

/* One vCPU's QPs whose doorbells are suppressed; see rdma_send_doorbell.c. */
typedef struct RdmaStream {
    RdmaDevice *dev;
    RdmaLock lock;
    uint32_t row; /* atomic, as is the next: doorbells since the vCPU waited */
    uint32_t count;
    uint32_t qps[RDMA_STREAM_QPS]; /* handles */
    uint32_t row_needed;
    uint32_t backoff;
    uint32_t backoff_left;
    uint32_t taken; /* atomic: requests, since the first doorbell */
    RdmaTimer timer;
    uint8_t apart[RDMA_CACHE_LINES_BYTES];
} RdmaStream;

typedef struct RdmaRam {
    RdmaRamRange *ranges;
    size_t count;
    bool lost; /* atomic: RAM reads as zeros, so nothing may be sent */
    bool logged; /* the host must hear of each write */
    /* For each 2 MiB block: its RAM if it lies in one range, else NULL. */
    uint8_t **blocks;
    uint64_t block_count;
} RdmaRam;

/* See rdma_rewrites.h. */
typedef struct RdmaRewrites {
    bool enabled;
    bool pending; /* atomic: the queue is not empty */
    RdmaLock lock;
    GQueue queue; /* spans and completions, in their order */
} RdmaRewrites;

/* All that the data path knows of fault rules and hostile timing. */
typedef struct RdmaFaults {
    uint32_t wanted; /* a bit for each kind of fault that has a rule */
    bool hostile_timing;
    bool active; /* a fault is wanted, or the timing is hostile */
} RdmaFaults;

/* While the device lock is shared, a field without a note does not change. */
struct RdmaDevice {
    const RdmaHostOps *host_ops;
    void *host;
    const RdmaGuestOps *guest_ops;
    const RdmaDiagOps *diag_ops;
    RdmaBackend *backend;
    RdmaEngine *engine; /* NULL: the host runs the device */
    void (*schedule)(void *runner); /* the engine's, or the host's */
    RdmaLimits limits;

    bool active;
    bool vm_stopped;
    bool suspended; /* active, but bus mastering is off */
    bool paused; /* stopped or suspended: leave the guest's memory alone */
    bool
        quiesced; /* an adapter is stopped for saved state, until the VM runs */
    bool qpn_is_handle; /* for drivers that use one number for both */
    bool checks_buffers;
    bool reports_vlans; /* the guest's driver reads RdmaCompletion.vlan */
    RdmaFaults faults;

    RdmaTable contexts;
    RdmaTable pds;
    RdmaTable mrs;
    RdmaTable cqs;
    RdmaTable srqs;
    RdmaTable qps;
    GHashTable *mrs_by_key; /* by the upper 24 bits */
    GHashTable *qps_by_number;
    /* Atomic. Caches for the two hash tables, indexed by the low bits. */
    RdmaMr *recent_mrs[RDMA_RECENT_OBJECTS];
    RdmaQp *recent_qps[RDMA_RECENT_OBJECTS];
    uint64_t
        map_generation; /* changes when a key or address may mean other RAM */
    RdmaGid gids[RDMA_GID_TABLE_LEN]; /* all zero: not bound */
    uint64_t gid_changes;
    GArray *members; /* see rdma_multicast.h */

    uint32_t user_qps;
    uint64_t reserved; /* see rdma_budget.h */
    RdmaRam ram;
    RdmaRewrites rewrites;

    RdmaPolling polling;
    RdmaTimerQueue timers;

    RdmaLock backlog_lock; /* also for each QP's and CQ's backlog */
    uint32_t shared_backlog_used; /* by CQs, beyond their own depths */

    RdmaSendWr *surplus_wrs; /* atomic: one thread's full list of spares */

    RdmaLock trim_lock;
    RdmaTimer trim_timer;

    RdmaLock failing_lock;
    GQueue failing_qps;

    RdmaRules *rules; /* hw/rdma/diag owns these two */
    RdmaFailures *failures;
    uint64_t inline_bytes; /* atomic; see rdma_posted.h */

    RdmaLock log_lock;
    int64_t log_period_end;
    uint32_t log_lines; /* in this period */
    GHashTable *warnings; /* the texts that have been given */

    RdmaThread threads[RDMA_THREADS];
    RdmaStream streams[RDMA_THREADS];
    bool has_resumed; /* atomic: rdma_streams_resume is due */
};

static inline RdmaThread *rdma_thread(RdmaDevice *dev)
{
    return &dev->threads[rdma_thread_index];
}

static inline bool rdma_device_has_adapter(const RdmaDevice *dev)
{
    return dev->backend->ops->quiesce;
}

/*
 * Runs a job now, or returns true if the backend has queued it. Whatever makes,
 * changes or destroys objects does so from a job.
 */
bool rdma_device_control(RdmaDevice *dev, RdmaJob *job, void *data);
/* Without the lock. Waits for the jobs that are queued now. */
void rdma_device_wait(RdmaDevice *dev);

/* Has the engine, or else the host, run the device soon. */
void rdma_device_schedule(RdmaDevice *dev);
/* The guest has a new completion or event, so vCPUs that sleep must look. */
void rdma_device_wake_vcpus(RdmaDevice *dev);

static inline void rdma_device_lock(RdmaDevice *dev)
{
    dev->host_ops->lock(dev->host);
}

static inline void rdma_device_unlock(RdmaDevice *dev)
{
    dev->host_ops->unlock(dev->host);
}

#endif
