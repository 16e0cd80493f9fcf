/*
 * Throttling a vCPU that spins on an empty CQ.
 *
 * The doorbell handler and the netdev call it with the device lock. The vCPU
 * waits with no lock at all.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_THROTTLE_H
#define PVRDMA_PCI_THROTTLE_H

#include "hw/net/pvrdma/pvrdma.h"

typedef struct PvrdmaPollThrottle {
    uint32_t limit_us; /* 0: never wait */

    /* Under the device's lock. */
    unsigned empty_polls;
    int64_t last_poll_us;
    int64_t last_traffic_us;
    uint64_t new_bytes; /* of frames, since the last empty poll */
    uint64_t fabric_receives;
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

/* For each RDMA frame on the netdev, with the device's lock. */
static inline void pvrdma_pci_throttle_frame(PvrdmaPollThrottle *throttle,
                                             size_t len)
{
    throttle->new_bytes += len;
}

/* After each doorbell, with the device's lock. */
PvrdmaVcpuWait pvrdma_pci_throttle_doorbell(PvrdmaPollThrottle *throttle,
                                            const RdmaProgress *progress,
                                            bool empty_poll);
/* Then, without that lock. Lets go of the big one. */
void pvrdma_pci_throttle_wait(PvrdmaPollThrottle *throttle,
                              PvrdmaVcpuWait wait);
/* After each call into the core: wakes the vCPUs if it has results. */
void pvrdma_pci_throttle_wake(PvrdmaPollThrottle *throttle,
                              const RdmaProgress *progress);

#endif
