/*
 * The latest failures, kept for the monitor after their objects have gone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_failures.h"

#include "hw/rdma/core/rdma_device.h"

static bool are_alike(const RdmaFailure *a, const RdmaFailure *b)
{
    return a->kind == b->kind && a->qpn == b->qpn &&
           rdma_gid_equal(&a->peer, &b->peer) &&
           g_str_equal(a->what, b->what) && g_str_equal(a->cause, b->cause);
}

RDMA_COLD void rdma_failures_add(RdmaDevice *dev, const RdmaFailure *failure)
{
    RdmaFailures *log = dev->failures;
    RdmaFailure *added;
    uint64_t count = 1;
    uint32_t place;

    rdma_lock(&dev->log_lock);
    for (place = log->count;
         place && !are_alike(&log->latest[place - 1], failure); place--) {
    }
    if (place || log->count == RDMA_KEPT_FAILURES) {
        count += place ? log->latest[place - 1].count : 0;
        place = MAX(place, 1);
        memmove(&log->latest[place - 1], &log->latest[place],
                (log->count-- - place) * sizeof(*failure));
    }
    added = &log->latest[log->count++];
    *added = *failure;
    added->count = count;
    added->time_ms = g_get_real_time() / G_TIME_SPAN_MILLISECOND;
    rdma_unlock(&dev->log_lock);
}

RDMA_COLD void rdma_failures_note(RdmaDevice *dev, RdmaFailureKind kind,
                                  uint32_t qpn, const char *what,
                                  const char *format, ...)
{
    RdmaFailure failure = { .kind = kind, .qpn = qpn };
    va_list args;

    g_strlcpy(failure.what, what, sizeof(failure.what));
    va_start(args, format);
    g_vsnprintf(failure.cause, sizeof(failure.cause), format, args);
    va_end(args);
    rdma_failures_add(dev, &failure);
}
