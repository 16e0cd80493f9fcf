/*
 * The device's saved state. docs/migration.md describes the format.
 *
 * The host calls it on a paused device, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/core/saved/rdma_saved.h"
#include "pvrdma_device.h"
#include "pvrdma_events.h"

#define FORMAT_VERSION 4
#define ALL_VECTORS ((1U << PVRDMA_VECTOR_COUNT) - 1)

static void serialize_limit(RdmaStateStream *stream, const char *name,
                            uint64_t ours)
{
    uint64_t theirs = rdma_state_number(stream, ours, UINT64_MAX, name);

    if (theirs != ours) {
        rdma_state_fail(stream,
                        "it was saved with %s=%" PRIu64 ", and this device "
                        "has %" PRIu64,
                        name, theirs, ours);
    }
}

static void serialize_header(const RdmaLimits *limits, RdmaStateStream *stream)
{
    uint64_t version = stream->version =
        rdma_state_number(stream, FORMAT_VERSION, UINT64_MAX, "version");

    /* Past its end, a snapshot's storage reads as zeros. */
    if (!version) {
        rdma_state_fail(stream, "the state is truncated: it starts with zeros");
    } else if (version > FORMAT_VERSION) {
        rdma_state_fail(stream,
                        "its format is version %" PRIu64 ", and this QEMU "
                        "reads only 1 to %d",
                        version, FORMAT_VERSION);
    }
#define SERIALIZE_LIMIT(name, field, ...) \
    serialize_limit(stream, name, limits->field);
    PVRDMA_LIMIT_PROPERTIES(SERIALIZE_LIMIT)
#undef SERIALIZE_LIMIT
}

static void serialize_registers(Pvrdma *pv, RdmaStateStream *stream)
{
    PvrdmaSharedRegion *shared = &pv->shared;

    RDMA_STATE_FIELD(stream, pv->shared_low, UINT32_MAX);
    RDMA_STATE_FIELD(stream, pv->error, UINT32_MAX);
    RDMA_STATE_FIELD(stream, pv->cause, ALL_VECTORS);
    RDMA_STATE_FIELD(stream, pv->mask, UINT32_MAX);
    RDMA_STATE_FIELD(stream, pv->masked_vectors, ALL_VECTORS);
    if (RDMA_STATE_FIELD(stream, pv->has_shared, true)) {
        rdma_state_bytes(stream, shared, offsetof(PvrdmaSharedRegion, caps));
        /*
         * An earlier release has granted no feature, whatever the driver asked.
         */
        shared->driver_features *= stream->version >= 4;
        pvrdma_follow_driver(pv);
    }
}

/* Returns whether the device is active. */
static bool serialize(Pvrdma *pv, RdmaStateStream *stream)
{
    RdmaDevice *dev = &pv->rdma;
    bool active = dev->active;

    if (!dev->backend->ops->serialize) {
        rdma_state_fail(stream, "a device with ibdev= has no saved state");
        return false;
    }
    serialize_header(&dev->limits, stream);
    serialize_registers(pv, stream);
    dev->backend->ops->serialize(dev->backend, stream);
    if (stream->version >= 3) {
        rdma_faults_serialize(dev, stream);
    }
    if (RDMA_STATE_FIELD(stream, active, pv->has_shared)) {
        /* The event rings first: destroying an object cancels its events. */
        pvrdma_events_serialize(&pv->events, pv, PVRDMA_VECTOR_EVENT, stream);
        pvrdma_events_serialize(&pv->notifications, pv, PVRDMA_VECTOR_CQ,
                                stream);
        rdma_device_serialize(dev, stream);
        pvrdma_events_serialize_waiting(&pv->events, stream);
        pvrdma_events_serialize_waiting(&pv->notifications, stream);
    }
    return active;
}

GBytes *pvrdma_save(Pvrdma *pv, char **error)
{
    RdmaStateStream stream = { .saved = g_byte_array_new() };

    serialize(pv, &stream);
    *error = stream.error;
    if (stream.error) {
        g_byte_array_unref(stream.saved);
        return NULL;
    }
    return g_byte_array_free_to_bytes(stream.saved);
}

char *pvrdma_load(Pvrdma *pv, const void *state, size_t len, bool rolling_back)
{
    RdmaStateStream stream = { .at = state,
                               .left = len,
                               .rolling_back = rolling_back };
    bool active;

    g_assert(!pv->rdma.active && pv->rdma.paused);
    active = serialize(pv, &stream);
    if (rdma_state_check(&stream, !stream.left, "bytes after the end")) {
        pv->rdma.active = active;
    } else {
        pvrdma_reset(pv);
    }
    return stream.error;
}
