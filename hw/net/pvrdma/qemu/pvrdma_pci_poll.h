/*
 * Resting a vCPU that spins on an empty CQ.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_POLL_H
#define PVRDMA_PCI_POLL_H

#include "hw/rdma/rdma_device.h"

typedef struct PvrdmaPollRest {
    uint32_t limit_us; /* 0: never rest */

    /* Under the big lock. */
    unsigned streak;
    unsigned resting;
    int64_t last_poll_us;
    int64_t last_traffic_us;
    uint64_t packets;

    GMutex lock;
    GCond woken;
    uint64_t results; /* written under both locks */
} PvrdmaPollRest;

void pvrdma_pci_poll_init(PvrdmaPollRest *rest);
void pvrdma_pci_poll_destroy(PvrdmaPollRest *rest);

/* After each doorbell, outside the core. May let go of the big lock. */
void pvrdma_pci_poll_doorbell(PvrdmaPollRest *rest, const RdmaDevice *dev,
                              bool empty_poll);
/* After each call into the core: wakes the vCPUs if it has results. */
void pvrdma_pci_poll_wake(PvrdmaPollRest *rest, const RdmaDevice *dev);

#endif
