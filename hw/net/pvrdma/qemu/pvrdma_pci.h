/*
 * The PVRDMA PCI function. The big QEMU lock guards all of it, and is the one
 * lock that rdma_host.h asks for.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_H
#define PVRDMA_PCI_H

#include "hw/net/pvrdma/pvrdma.h"
#include "hw/pci/pci_device.h"
#include "pvrdma_pci_dma.h"
#include "pvrdma_pci_poll.h"
#include "system/runstate.h"

#define TYPE_PVRDMA "pvrdma"
OBJECT_DECLARE_SIMPLE_TYPE(PvrdmaPci, PVRDMA)

typedef struct PvrdmaLink PvrdmaLink;

struct PvrdmaPci {
    PCIDevice parent_obj;

    PvrdmaConfig config;
    Pvrdma *core;
    PvrdmaDma *dma;
    PvrdmaLink *link; /* NULL while there is no vmxnet3 with a netdev */

    PvrdmaPollRest poll_rest;
    MemoryRegion registers;
    MemoryRegion doorbells;
    QEMUBH *bh;
    QEMUTimer *timer;
    VMChangeStateEntry *run_state;
    Notifier machine_done;

    bool busy; /* between pvrdma_pci_enter and pvrdma_pci_leave */
    bool reset_due;
    uint32_t raised_vectors;
};

/*
 * Brackets a call into the core. Entering fails if one is under way: a frame or
 * an interrupt message can lead straight back to us.
 */
bool pvrdma_pci_enter(PvrdmaPci *s);
void pvrdma_pci_leave(PvrdmaPci *s);

/* pvrdma_pci_link.c */
bool pvrdma_pci_link_attach(PvrdmaPci *s, Error **errp);
void pvrdma_pci_link_detach(PvrdmaPci *s);
void pvrdma_pci_link_state(void *host, RdmaLinkState *state);
void pvrdma_pci_link_flush(PvrdmaPci *s);
bool pvrdma_pci_link_send(void *host, const uint8_t *frame, size_t len);

#endif
