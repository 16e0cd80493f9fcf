/*
 * Letting a vCPU that spins on a CQ read a stream netdev itself. All of it runs
 * under the big QEMU lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_PULL_H
#define PVRDMA_PCI_PULL_H

#include "hw/rdma/rdma_doubt.h"
#include "io/channel.h"
#include "net/net.h"

typedef struct PvrdmaPull {
    NetClientState *nic; /* set while the main loop has been relieved */
    QIOChannel *channel;
    QEMUTimer *timer;
    int64_t polled_us;
    bool moved;
    RdmaDoubt doubt;
} PvrdmaPull;

/* Returns false if the main loop must go on reading this NIC's netdev. */
bool pvrdma_pci_pull_start(PvrdmaPull *pull, NetClientState *nic);
/* Once started: delivers what has arrived, and says whether anything had. */
bool pvrdma_pci_pull(PvrdmaPull *pull);
void pvrdma_pci_pull_stop(PvrdmaPull *pull);

#endif
