/*
 * Gives a device its fault rules, its failure log, and the core's hooks.
 *
 * hw/net/pvrdma calls it before the device starts and after it ends, with no
 * lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_DIAG_H
#define RDMA_DIAG_H

#include "hw/rdma/core/rdma_types.h"

/* dev->faults.hostile_timing is set. Rules may be added afterwards. */
void rdma_diag_init(RdmaDevice *dev);
void rdma_diag_destroy(RdmaDevice *dev);

#endif
