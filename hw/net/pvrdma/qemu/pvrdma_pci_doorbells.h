/*
 * The doorbell BAR.
 *
 * vCPUs call it without the BQL, or release the BQL first. They share the
 * device lock where they can.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_DOORBELLS_H
#define PVRDMA_PCI_DOORBELLS_H

#include "pvrdma_pci_state.h"

bool pvrdma_pci_add_doorbells(PvrdmaPci *s, Error **errp);
/* A vCPU's write, without the BQL. */
void pvrdma_pci_ring(PvrdmaPci *s, hwaddr offset, uint32_t value,
                     unsigned size);

#endif
