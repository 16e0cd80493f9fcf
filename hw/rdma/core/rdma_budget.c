/*
 * The bound on the host memory that a guest can make the device use.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_budget.h"

#include <malloc.h>

#include "rdma_device.h"
#include "rdma_stats.h"

/* An object's structures, table entries, waiting events and malloc headers. */
#define OBJECT_BYTES 512ULL
#define QP_BYTES 2048
/* Each of these includes the entry's share of its ring's page list. */
#define COMPLETION_BYTES 128ULL
#define RECEIVE_BYTES 64ULL
#define SEND_BYTES 448ULL
#define KEPT_REPLY_BYTES 48ULL

/* The heap is trimmed once no thread has freed BURST_BYTES for QUIET_NS. */
#define BURST_BYTES (2U << 20)
#define QUIET_NS RDMA_SECOND_NS

G_STATIC_ASSERT(sizeof(RdmaSendWr) + 2 * sizeof(void *) <= SEND_BYTES);

uint64_t rdma_budget_for_pd(void)
{
    return OBJECT_BYTES;
}

uint64_t rdma_budget_for_mr(uint32_t pages)
{
    return OBJECT_BYTES + pages * sizeof(uint64_t);
}

uint64_t rdma_budget_for_cq(uint32_t depth)
{
    return OBJECT_BYTES + depth * COMPLETION_BYTES;
}

uint64_t rdma_budget_for_srq(uint32_t max_wr, uint32_t max_sge)
{
    return OBJECT_BYTES + max_wr * (RECEIVE_BYTES + max_sge * sizeof(RdmaSge));
}

uint64_t rdma_budget_for_qp(const RdmaDevice *dev, const RdmaQpCap *cap)
{
    return OBJECT_BYTES + QP_BYTES + cap->max_send_wr * SEND_BYTES +
           cap->max_recv_wr * RECEIVE_BYTES +
           dev->limits.max_dest_rd_atomic * KEPT_REPLY_BYTES;
}

void rdma_budget_release(RdmaDevice *dev, uint64_t bytes)
{
    dev->reserved -= bytes;
    rdma_budget_freed(dev, bytes);
}

static void trim(void *opaque G_GNUC_UNUSED)
{
    malloc_trim(0);
}

void rdma_budget_init(RdmaDevice *dev)
{
    rdma_timer_init(&dev->trim_timer, &dev->trim_lock, trim, NULL);
}

RDMA_APART void rdma_budget_freed(RdmaDevice *dev, uint64_t bytes)
{
    RdmaThread *thread = rdma_thread(dev);

    thread->freed_bytes += bytes;
    if (thread->freed_bytes >= BURST_BYTES && rdma_trylock(&dev->trim_lock)) {
        thread->freed_bytes = 0;
        rdma_timer_start(&dev->timers, &dev->trim_timer, QUIET_NS);
        rdma_unlock(&dev->trim_lock);
    }
}

void rdma_budget_trim_now(RdmaDevice *dev)
{
    if (rdma_timer_is_running(&dev->trim_timer)) {
        rdma_timer_remove(&dev->timers, &dev->trim_timer);
        trim(NULL);
    }
}

RDMA_APART void *rdma_budget_allocate(RdmaDevice *dev, size_t bytes)
{
    void *memory = g_try_malloc0(bytes);

    if (!memory) {
        rdma_stats_note(dev, RDMA_STAT_allocation_failures, 0, bytes);
        rdma_stats_warn(
            dev,
            "the host is out of memory, so some of the guest's work fails");
    }
    return memory;
}

void *rdma_budget_new_object(RdmaDevice *dev, size_t bytes, uint64_t reserve)
{
    if (reserve <= dev->limits.max_host_memory - dev->reserved) {
        return rdma_budget_allocate(dev, bytes);
    }
    rdma_stats_note(dev, RDMA_STAT_creates_over_budget, 0, reserve);
    rdma_stats_warn(dev, "the guest's objects have reserved all of "
                         "max-host-memory, so it can create no more");
    return NULL;
}
