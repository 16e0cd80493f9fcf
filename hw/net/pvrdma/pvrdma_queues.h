/*
 * RdmaGuestOps for VMware's rings.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_QUEUES_H
#define PVRDMA_QUEUES_H

#include "hw/rdma/core/rdma_guest.h"

extern const RdmaGuestOps pvrdma_guest_ops;

#endif
