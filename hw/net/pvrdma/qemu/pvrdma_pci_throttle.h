/*
 * Resting a vCPU that spins on an empty CQ.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_THROTTLE_H
#define PVRDMA_PCI_THROTTLE_H

#include "hw/rdma/core/rdma_device.h"

typedef struct PvrdmaPollThrottle {
    uint32_t limit_us; /* 0: never rest */

    /* Under the device's lock. */
    unsigned empty_polls;
    int64_t last_poll_us;
    int64_t last_traffic_us;
    uint64_t packets;
    uint64_t bytes;
    uint64_t fabric_packets;
    int64_t last_bulk_us;

    GMutex lock;
    GCond woken;
    unsigned waiters;
    uint64_t results; /* written under both locks */
} PvrdmaPollThrottle;

void pvrdma_pci_throttle_init(PvrdmaPollThrottle *throttle);
void pvrdma_pci_throttle_destroy(PvrdmaPollThrottle *throttle);

typedef struct PvrdmaVcpuWait {
    int64_t deadline_us; /* 0: none */
    uint64_t results;
    bool bulk; /* much has been moving */
} PvrdmaVcpuWait;

/* After each doorbell, with the device's lock. */
PvrdmaVcpuWait pvrdma_pci_throttle_doorbell(PvrdmaPollThrottle *throttle, const RdmaDevice *dev,
                                   bool empty_poll);
/* Then, without that lock. Lets go of the big one. */
void pvrdma_pci_throttle_wait(PvrdmaPollThrottle *throttle, PvrdmaVcpuWait wait);
/* After each call into the core: wakes the vCPUs if it has results. */
void pvrdma_pci_throttle_wake(PvrdmaPollThrottle *throttle, const RdmaDevice *dev);

#endif
