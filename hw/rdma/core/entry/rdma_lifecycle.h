/*
 * A device's life cycle: start, run, pause, reset and end.
 *
 * hw/net/pvrdma calls these with the device lock, unless a function says
 * otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_LIFECYCLE_H
#define RDMA_LIFECYCLE_H

#include "hw/rdma/core/rdma_types.h"

/*
 * The caller has zeroed dev, set its host, operations and limits, and called
 * rdma_diag_init.
 */
int rdma_device_init(RdmaDevice *dev, RdmaBackend *backend);
/* After a change of dev->limits, in a device that is reset. */
void rdma_device_size_tables(RdmaDevice *dev);
/* Without the lock, once a reset has been queued. */
void rdma_device_destroy(RdmaDevice *dev);

/* Destroys every object and deactivates. Touches no guest memory. */
void rdma_device_reset(RdmaDevice *dev);

/* For the host to call when its timer expires, and after `schedule`. */
void rdma_device_run(RdmaDevice *dev);
void rdma_device_set_paused(RdmaDevice *dev, bool vm_stopped);
/* If this returns true, an adapter's DMA goes on until rdma_device_wait. */
bool rdma_device_set_suspended(RdmaDevice *dev, bool suspended);

#endif
