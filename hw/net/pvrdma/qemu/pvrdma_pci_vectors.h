/*
 * Irqfds, and waiting for the guest's interrupt handler.
 *
 * vCPUs and QEMU's notifiers call it with the BQL. It takes the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_VECTORS_H
#define PVRDMA_PCI_VECTORS_H

#include "pvrdma_pci_state.h"

/* Under KVM, and only while the VM runs. */
void pvrdma_pci_use_irqfds(PvrdmaPci *s, bool use);
/*
 * Holds the vCPU that has written a command until the guest has the response;
 * see pvrdma_await_response. Releases the BQL meanwhile.
 */
void pvrdma_pci_deliver_response(PvrdmaPci *s);

#endif
