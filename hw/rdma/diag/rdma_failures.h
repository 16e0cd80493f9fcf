/*
 * The latest failures, kept for the monitor after their objects have gone.
 *
 * Every layer calls it, with the device lock, which may be shared. A function
 * that takes a QP then needs that QP's lock, unless it says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_FAILURES_H
#define RDMA_FAILURES_H

#include "hw/rdma/core/rdma_info.h"

#define RDMA_KEPT_FAILURES 64
#define RDMA_KEPT_KEYS 64

struct RdmaFailures {
    /* Under the log's lock. The oldest is first. */
    RdmaFailure latest[RDMA_KEPT_FAILURES];
    uint32_t count;
    /* Of the regions that went last. They change with the device lock alone. */
    uint32_t released_keys[RDMA_KEPT_KEYS];
    uint32_t releases;
};

/* Takes a failure that is zeroed, but for what is known. */
void rdma_failures_add(RdmaDevice *dev, const RdmaFailure *failure);
/* One that involves no peer. It needs no lock on the QP. */
void rdma_failures_note(RdmaDevice *dev, RdmaFailureKind kind, uint32_t qpn,
                        const char *what, const char *format, ...)
    G_GNUC_PRINTF(5, 6);

#endif
