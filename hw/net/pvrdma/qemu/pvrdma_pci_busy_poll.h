/*
 * Busy polling: a vCPU that spins on a CQ reads a stream netdev itself.
 *
 * That vCPU and a watchdog timer call it, with the BQL.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_BUSY_POLL_H
#define PVRDMA_PCI_BUSY_POLL_H

#include "hw/rdma/util/rdma_poll_backoff.h"
#include "io/channel.h"
#include "net/net.h"

typedef struct PvrdmaBusyPoll {
    NetClientState *nic; /* set while the main loop has been relieved */
    QIOChannel *channel;
    QEMUTimer *timer;
    int64_t polled_us;
    bool moved;
    RdmaPollBackoff backoff;
} PvrdmaBusyPoll;

/* Returns false if the main loop must go on reading this NIC's netdev. */
bool pvrdma_pci_busy_poll_start(PvrdmaBusyPoll *busy_poll, NetClientState *nic);
/* Once started: delivers what has arrived, and says whether anything had. */
bool pvrdma_pci_busy_poll(PvrdmaBusyPoll *busy_poll);
void pvrdma_pci_busy_poll_stop(PvrdmaBusyPoll *busy_poll);

#endif
