/*
 * The registers' BAR, the configuration space and resets.
 *
 * vCPUs call it with the BQL. It takes the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_GUEST_H
#define PVRDMA_PCI_GUEST_H

#include "pvrdma_pci_state.h"

void pvrdma_pci_add_registers(PvrdmaPci *s);
/* As pvrdma_pci_enter, for an access to a BAR. */
bool pvrdma_pci_enter_bar(PvrdmaPci *s, hwaddr offset);
/* Only for a vCPU: another device's DMA can reach a BAR, and needs the BQL. */
bool pvrdma_pci_may_release_bql(MemTxAttrs attrs);
void pvrdma_pci_write_config(PCIDevice *pdev, uint32_t address, uint32_t value,
                             int len);
/* An adapter has stopped using guest memory before the guest goes on. */
void pvrdma_pci_reset_device(PvrdmaPci *s);
/* As pvrdma_pci_leave. The guest goes on only when unfinished jobs have run. */
void pvrdma_pci_leave_and_wait(PvrdmaPci *s, bool unfinished);
/* Suspends or resumes the device, as its command register says. */
void pvrdma_pci_follow_bus_master(PvrdmaPci *s);

#endif
