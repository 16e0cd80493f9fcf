/*
 * RdmaGuestOps for VMware's rings.
 *
 * The core calls it with the device lock. If that lock is shared, the core also
 * holds the lock of the queue's object.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_QUEUES_H
#define PVRDMA_QUEUES_H

#include "hw/rdma/core/rdma_guest.h"

extern const RdmaGuestOps pvrdma_guest_ops;

#endif
