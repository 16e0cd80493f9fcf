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

    /* Under the device's lock. */
    unsigned streak;
    int64_t last_poll_us;
    int64_t last_traffic_us;
    uint64_t packets;
    uint64_t bytes;
    uint64_t fabric_packets;
    int64_t last_bulk_us;

    GMutex lock;
    GCond woken;
    unsigned resting;
    uint64_t results; /* written under both locks */
} PvrdmaPollRest;

void pvrdma_pci_poll_init(PvrdmaPollRest *rest);
void pvrdma_pci_poll_destroy(PvrdmaPollRest *rest);

typedef struct PvrdmaNap {
    int64_t deadline_us; /* 0: none */
    uint64_t results;
    bool bulk; /* much has been moving */
} PvrdmaNap;

/* After each doorbell, with the device's lock. */
PvrdmaNap pvrdma_pci_poll_doorbell(PvrdmaPollRest *rest, const RdmaDevice *dev,
                                   bool empty_poll);
/* Then, without that lock. Lets go of the big one. */
void pvrdma_pci_poll_rest(PvrdmaPollRest *rest, PvrdmaNap nap);
/* After each call into the core: wakes the vCPUs if it has results. */
void pvrdma_pci_poll_wake(PvrdmaPollRest *rest, const RdmaDevice *dev);

#endif
