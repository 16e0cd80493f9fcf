/*
 * Counters, and the traces, log lines and warnings that go with them.
 *
 * Every layer calls it, with the device lock, which may be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_STATS_H
#define RDMA_STATS_H

#include "rdma_counters.h"
#include "rdma_types.h"

/* Counts and traces something unusual, with the QP and the offending value. */
void rdma_stats_note(RdmaDevice *dev, RdmaStat stat, uint32_t qpn,
                     uint64_t value);

/* Counts and logs a mistake of the guest's. */
void rdma_stats_guest_error(RdmaDevice *dev, RdmaStat stat, const char *format,
                            ...) G_GNUC_PRINTF(3, 4);

/* Tells the user of a mistake in the set-up, once for each distinct text. */
void rdma_stats_warn(RdmaDevice *dev, const char *format, ...)
    G_GNUC_PRINTF(2, 3);

/* These two need the device lock exclusively. */
uint64_t rdma_stats_total(const RdmaDevice *dev, RdmaStat stat);
/* Visits every counter, and the number of live objects of each kind. */
void rdma_stats_foreach(const RdmaDevice *dev,
                        void (*visit)(const char *name, uint64_t value,
                                      void *opaque),
                        void *opaque);

#endif
