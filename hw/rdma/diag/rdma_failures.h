/*
 * The failure log: the latest failures, kept for the monitor after their
 * objects have gone.
 *
 * Every layer above the core calls these with the device lock, which may be
 * shared. They take the log's lock, and need no QP's.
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
    /* The latest deregistered keys. They change under the exclusive lock. */
    uint32_t released_keys[RDMA_KEPT_KEYS];
    uint32_t releases;
};

/* The fields of `failure` that are not known are zero. */
void rdma_failures_add(RdmaDevice *dev, const RdmaFailure *failure);
/* Adds a failure that involves no peer. */
void rdma_failures_note(RdmaDevice *dev, RdmaFailureKind kind, uint32_t qpn,
                        const char *what, const char *format, ...)
    G_GNUC_PRINTF(5, 6);

#endif
