/*
 * The device's saved state. docs/migration.md describes the format.
 *
 * The host calls it on a paused device, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/core/entry/rdma_lifecycle.h"
#include "hw/rdma/core/saved/rdma_saved.h"
#include "pvrdma_device.h"
#include "pvrdma_events.h"

#define FORMAT_VERSION 5
#define ALL_VECTORS ((1U << PVRDMA_VECTOR_COUNT) - 1)

/* What an adapter lowers or takes away, besides the dev-caps-* properties. */
#define ADAPTER_LIMITS(X) \
    X("largest joined region", max_joined_size) \
    X("largest CQ", max_cqe) \
    X("deepest queue", max_wr) \
    X("deepest QP", max_qp_wr) \
    X("SGEs in a request", max_sge) \
    X("pages in a fast registration", max_fast_reg_pages) \
    X("longest message", max_message) \
    X("atomics", atomics) \
    X("UC", unreliable_connections) \
    X("SEND_WITH_INV", sends_with_invalidate)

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

/* Returns the limit that the guest was given. */
static uint64_t serialize_offer(RdmaStateStream *stream, const char *name,
                                uint64_t ours, uint64_t lowest)
{
    uint64_t theirs = rdma_state_number(stream, ours, UINT64_MAX, name);

    if (theirs > ours) {
        rdma_state_fail(stream,
                        "%s: the guest was offered %" PRIu64 ", and here the "
                        "adapter and the properties allow only %" PRIu64,
                        name, theirs, ours);
    }
    return rdma_state_check(stream, theirs >= MIN(lowest, ours), name) ?
               theirs :
               ours;
}

/* A better adapter will do. The guest keeps its limits until the next reset. */
static void serialize_offers(RdmaDevice *dev, RdmaStateStream *stream)
{
    RdmaLimits limits = dev->limits;

#define SERIALIZE_PROPERTY(name, field, fallback, lowest, ...) \
    limits.field = serialize_offer(stream, name, limits.field, lowest);
#define SERIALIZE_OTHER(name, field) SERIALIZE_PROPERTY(name, field, 0, 0, 0)
    PVRDMA_LIMIT_PROPERTIES(SERIALIZE_PROPERTY)
    ADAPTER_LIMITS(SERIALIZE_OTHER)
#undef SERIALIZE_OTHER
#undef SERIALIZE_PROPERTY
    if (rdma_state_is_loading(stream)) {
        dev->limits = limits;
        rdma_device_size_tables(dev);
    }
}

static void serialize_header(RdmaDevice *dev, RdmaStateStream *stream)
{
    bool has_adapter = rdma_device_has_adapter(dev);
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
    if (has_adapter != (version >= 5 && rdma_state_number(stream, has_adapter,
                                                          true, "backend"))) {
        rdma_state_fail(
            stream, "it was saved %s ibdev=, and this device has %s",
            has_adapter ? "without" : "with", has_adapter ? "one" : "none");
    }
    if (has_adapter) {
        serialize_offers(dev, stream);
        return;
    }
#define SERIALIZE_LIMIT(name, field, ...) \
    serialize_limit(stream, name, dev->limits.field);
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
static bool serialize(Pvrdma *pv, PvrdmaStatePart part, RdmaStateStream *stream)
{
    RdmaDevice *dev = &pv->rdma;
    bool active = dev->active;

    serialize_header(dev, stream);
    if (part == PVRDMA_STATE_WHOLE) {
        serialize_registers(pv, stream);
    }
    dev->backend->ops->serialize(dev->backend, stream);
    if (part == PVRDMA_STATE_NEEDS) {
        return false;
    }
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

bool pvrdma_quiesce(Pvrdma *pv)
{
    return rdma_device_has_adapter(&pv->rdma) &&
           rdma_device_control(&pv->rdma, pv->rdma.backend->ops->quiesce, NULL);
}

GBytes *pvrdma_save(Pvrdma *pv, PvrdmaStatePart part, char **error)
{
    RdmaStateStream stream = { .saved = g_byte_array_new() };

    if (part == PVRDMA_STATE_WHOLE && rdma_device_has_adapter(&pv->rdma) &&
        !pv->rdma.quiesced) {
        rdma_state_fail(&stream, "the adapter was not stopped before the "
                                 "guest's RAM was saved");
    }
    serialize(pv, part, &stream);
    *error = stream.error;
    if (stream.error) {
        g_byte_array_unref(stream.saved);
        return NULL;
    }
    return g_byte_array_free_to_bytes(stream.saved);
}

char *pvrdma_load(Pvrdma *pv, PvrdmaStatePart part, const void *state,
                  size_t len, bool rolling_back)
{
    RdmaStateStream stream = { .at = state,
                               .left = len,
                               .rolling_back = rolling_back };
    bool active;

    g_assert(!pv->rdma.active && pv->rdma.paused);
    active = serialize(pv, part, &stream);
    if (rdma_state_check(&stream, !stream.left, "bytes after the end")) {
        pv->rdma.active = active;
    } else {
        pvrdma_reset(pv);
    }
    return stream.error;
}
