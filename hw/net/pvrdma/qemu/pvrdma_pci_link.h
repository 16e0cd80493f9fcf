/*
 * Sharing the link of the vmxnet3 in function 0.
 *
 * QEMU's net layer and the vmxnet3 call it with the BQL. The core sends with
 * the BQL and the device lock, unless the descriptor is attached to the engine.
 * The core reads the link's state with only the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_LINK_H
#define PVRDMA_PCI_LINK_H

#include "pvrdma_pci_state.h"

bool pvrdma_pci_link_attach(PvrdmaPci *s, Error **errp);
void pvrdma_pci_link_detach(PvrdmaPci *s);
/* Reads the vmxnet3's state again. */
void pvrdma_pci_link_refresh(PvrdmaPci *s);

/* As the operations of RdmaPortOps. */
void pvrdma_pci_link_state(void *host, RdmaLinkState *state);
bool pvrdma_pci_link_may_send(void *host);
void pvrdma_pci_link_send(void *host, const uint8_t *frame, size_t len);

#endif
