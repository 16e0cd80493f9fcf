/*
 * The PVRDMA device's state.
 *
 * The files of this folder use it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_STATE_H
#define PVRDMA_STATE_H

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_pd.h"
#include "pvrdma.h"
#include "pvrdma_abi_commands.h"
#include "pvrdma_abi_extension.h"
#include "pvrdma_orphans.h"
#include "pvrdma_ring.h"

typedef struct PvrdmaEventRing {
    Pvrdma *pv;
    PvrdmaRing *ring;
    unsigned vector;
    GQueue waiting;
    GHashTable *waiting_links; /* each waiting event's link in the queue */
    RdmaTimer retry;
} PvrdmaEventRing;

typedef struct PvrdmaPolled {
    uint8_t *pages; /* NULL: every doorbell traps */
    uint16_t contexts[PVRDMA_CONTEXTS]; /* all but the kernel's */
    uint32_t context_count;

    /* Only the timer changes these. */
    RdmaTimer timer;
    int64_t posted_ns; /* when a doorbell last asked for work */
    int64_t polled_ns;
    uint32_t cursor; /* of the sweep through the QPs */
    uint32_t sweep_left;
    uint32_t cq_writes[PVRDMA_CONTEXTS]; /* atomic: counted by context */
} PvrdmaPolled;

struct Pvrdma {
    RdmaDevice rdma; /* first: see pvrdma_from_rdma */
    RdmaLimits
        own_limits; /* rdma.limits, unless saved state has lowered them */

    uint32_t shared_low;
    uint32_t error;
    uint32_t mask;

    uint32_t jobs; /* register writes whose jobs have not run yet */
    uint32_t latest_job; /* the guest waits for no earlier job's result */
    enum {
        PVRDMA_RESPONSE_NONE,
        PVRDMA_RESPONSE_LATE,
        PVRDMA_RESPONSE_SENT,
    } response; /* atomic: of the latest command */
    PvrdmaCreations creations;
    uint32_t
        calls[PVRDMA_CONTEXTS]; /* atomic: the key of a waiting call, or 0 */
    bool has_calls; /* atomic */

    bool has_shared;
    PvrdmaSharedRegion shared; /* our copy */
    uint64_t unraised_limit; /* see pvrdma_raise_region_limit */
    PvrdmaPolled polled;

    RdmaLock events_lock; /* for the rest, while the device lock is shared */
    uint32_t cause;
    uint32_t masked_vectors; /* raised while the mask was set */
    PvrdmaEventRing events;
    PvrdmaEventRing notifications;
};

static inline Pvrdma *pvrdma_from_rdma(RdmaDevice *dev)
{
    return (Pvrdma *)dev;
}

/* What the driver has asked for and the device has, of PVRDMA_FEATURE_*. */
static inline uint32_t pvrdma_features(const Pvrdma *pv)
{
    const RdmaLimits *limits = &pv->rdma.limits;

    return pv->shared.driver_features &
           (PVRDMA_FEATURE_VLAN | PVRDMA_FEATURE_COUNTERS |
            (limits->max_fast_reg_pages ? PVRDMA_FEATURE_LONG_FAST_REG : 0) |
            (limits->kernel_srqs ? PVRDMA_FEATURE_KERNEL_SRQ : 0));
}

static inline bool pvrdma_doorbells_are_polled(const RdmaContext *context)
{
    return pvrdma_from_rdma(context->dev)->polled.pages &&
           !rdma_context_is_kernel(context);
}

static inline uint32_t *pvrdma_polled_word(const PvrdmaPolled *polled,
                                           uint32_t context, uint32_t word)
{
    return (uint32_t *)(polled->pages + (size_t)context * RDMA_PAGE_BYTES +
                        word);
}

#endif
