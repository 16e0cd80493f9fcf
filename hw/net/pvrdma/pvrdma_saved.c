/*
 * The device's saved state. docs/migration.md describes the format.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/rdma_saved.h"
#include "pvrdma_internal.h"

#define FORMAT_VERSION 1
#define ALL_VECTORS ((1U << PVRDMA_VECTOR_COUNT) - 1)

static void archive_limit(RdmaArchive *ar, const char *name, uint64_t ours)
{
    uint64_t theirs = rdma_archive_number(ar, ours, UINT64_MAX, name);

    if (theirs != ours) {
        rdma_archive_fail(ar,
                          "it was saved with %s=%" PRIu64 ", and this device "
                          "has %" PRIu64,
                          name, theirs, ours);
    }
}

static void archive_header(const RdmaLimits *limits, RdmaArchive *ar)
{
    uint64_t version =
        rdma_archive_number(ar, FORMAT_VERSION, UINT64_MAX, "version");

    if (version != FORMAT_VERSION) {
        rdma_archive_fail(ar,
                          "its format is version %" PRIu64 ", and this QEMU "
                          "reads only %d",
                          version, FORMAT_VERSION);
    }
#define ARCHIVE_LIMIT(name, field, ...) archive_limit(ar, name, limits->field);
    PVRDMA_LIMIT_PROPERTIES(ARCHIVE_LIMIT)
#undef ARCHIVE_LIMIT
}

static void archive_registers(Pvrdma *pv, RdmaArchive *ar)
{
    PvrdmaSharedRegion *shared = &pv->shared;

    RDMA_ARCHIVE(ar, pv->shared_low, UINT32_MAX);
    RDMA_ARCHIVE(ar, pv->error, UINT32_MAX);
    RDMA_ARCHIVE(ar, pv->cause, ALL_VECTORS);
    RDMA_ARCHIVE(ar, pv->mask, UINT32_MAX);
    RDMA_ARCHIVE(ar, pv->masked_vectors, ALL_VECTORS);
    if (RDMA_ARCHIVE(ar, pv->has_shared, true)) {
        rdma_archive_bytes(ar, shared, offsetof(PvrdmaSharedRegion, caps));
        pv->rdma.qpn_is_handle = shared->driver_version < PVRDMA_ABI_QP_HANDLES;
    }
}

/* Returns whether the device is active. */
static bool archive(Pvrdma *pv, RdmaArchive *ar)
{
    RdmaDevice *dev = &pv->rdma;
    bool active = dev->active;

    if (!dev->backend->ops->archive) {
        rdma_archive_fail(ar, "a device with ibdev= has no saved state");
        return false;
    }
    archive_header(&dev->limits, ar);
    archive_registers(pv, ar);
    dev->backend->ops->archive(dev->backend, ar);
    if (RDMA_ARCHIVE(ar, active, pv->has_shared)) {
        /* The rings first: destroying an object looks at them. */
        pvrdma_events_archive(&pv->events, pv, PVRDMA_VECTOR_EVENT, ar);
        pvrdma_events_archive(&pv->notifications, pv, PVRDMA_VECTOR_CQ, ar);
        rdma_device_archive(dev, ar);
        pvrdma_events_archive_waiting(&pv->events, ar);
        pvrdma_events_archive_waiting(&pv->notifications, ar);
    }
    return active;
}

GBytes *pvrdma_save(Pvrdma *pv, char **error)
{
    RdmaArchive ar = { .saved = g_byte_array_new() };

    archive(pv, &ar);
    *error = ar.error;
    if (ar.error) {
        g_byte_array_unref(ar.saved);
        return NULL;
    }
    return g_byte_array_free_to_bytes(ar.saved);
}

char *pvrdma_load(Pvrdma *pv, const void *state, size_t len, bool rolling_back)
{
    RdmaArchive ar = { .at = state, .left = len, .rolling_back = rolling_back };
    bool active;

    g_assert(!pv->rdma.active && pv->rdma.paused);
    active = archive(pv, &ar);
    if (rdma_archive_check(&ar, !ar.left, "bytes after the end")) {
        pv->rdma.active = active;
    } else {
        pvrdma_reset(pv);
    }
    return ar.error;
}
