/*
 * Counters, and the traces, log lines and warnings that go with them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_stats.h"

#include "hw/rdma/trace.h"
#include "rdma_device.h"

#define LOG_LINES_PER_PERIOD 200
#define LOG_PERIOD_NS 10000000000LL
/* A guest can make up any number of addresses to be warned about. */
#define MAX_WARNINGS 64

static const char *const stat_names[] = {
#define RDMA_STAT_NAME(name) #name,
    RDMA_STATS(RDMA_STAT_NAME)
#undef RDMA_STAT_NAME
};

RDMA_COLD void rdma_stats_note(RdmaDevice *dev, RdmaStat stat, uint32_t qpn,
                               uint64_t value)
{
    rdma_thread(dev)->stats[stat]++;
    trace_rdma_note(stat_names[stat], qpn, value);
}

static void log_rate_limited(RdmaDevice *dev, const char *message)
{
    int64_t now = dev->host_ops->now_ns(dev->host);

    /* Loading a snapshot can turn the clock back. */
    if (now >= dev->log_period_end ||
        now < dev->log_period_end - LOG_PERIOD_NS) {
        dev->log_period_end = now + LOG_PERIOD_NS;
        dev->log_lines = 0;
    }
    if (dev->log_lines < LOG_LINES_PER_PERIOD) {
        dev->host_ops->log(
            dev->host, RDMA_LOG_GUEST_ERROR,
            ++dev->log_lines < LOG_LINES_PER_PERIOD ?
                message :
                "further mistakes are only counted, for some seconds");
    }
}

RDMA_COLD void rdma_stats_guest_error(RdmaDevice *dev, RdmaStat stat,
                                      const char *format, ...)
{
    char message[RDMA_TEXT_BYTES];
    va_list args;

    va_start(args, format);
    g_vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    rdma_thread(dev)->stats[stat]++;
    trace_rdma_guest_error(stat_names[stat], message);
    rdma_lock(&dev->log_lock);
    log_rate_limited(dev, message);
    rdma_unlock(&dev->log_lock);
}

RDMA_COLD void rdma_stats_warn(RdmaDevice *dev, const char *format, ...)
{
    char message[512];
    va_list args;

    va_start(args, format);
    g_vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    rdma_lock(&dev->log_lock);
    if (g_hash_table_size(dev->warnings) < MAX_WARNINGS &&
        g_hash_table_add(dev->warnings, g_strdup(message))) {
        dev->host_ops->log(dev->host, RDMA_LOG_WARNING, message);
    }
    rdma_unlock(&dev->log_lock);
}

uint64_t rdma_stats_total(const RdmaDevice *dev, RdmaStat stat)
{
    uint64_t total = 0;

    for (size_t i = 0; i < RDMA_THREADS; i++) {
        total += dev->threads[i].stats[stat];
    }
    return total;
}

void rdma_stats_foreach(const RdmaDevice *dev,
                        void (*visit)(const char *name, uint64_t value,
                                      void *opaque),
                        void *opaque)
{
    for (int i = 0; i < RDMA_STAT_COUNT; i++) {
        visit(stat_names[i], rdma_stats_total(dev, i), opaque);
    }
    visit("live_contexts", dev->contexts.count, opaque);
    visit("live_pds", dev->pds.count, opaque);
    visit("live_mrs", dev->mrs.count, opaque);
    visit("live_cqs", dev->cqs.count, opaque);
    visit("live_srqs", dev->srqs.count, opaque);
    visit("live_qps", dev->qps.count, opaque);
    visit("live_multicast_members", dev->members->len, opaque);
    visit("live_reserved_bytes", dev->reserved, opaque);
}
