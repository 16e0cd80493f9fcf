/*
 * Ioeventfds for doorbells that need no exit to QEMU.
 *
 * vCPUs keep the scores, with the device lock. The rest runs in the main loop.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_IOEVENTFD_H
#define PVRDMA_PCI_IOEVENTFD_H

#include "pvrdma_pci_state.h"

PvrdmaIoeventfds *pvrdma_pci_ioeventfds_new(PvrdmaPci *s);
void pvrdma_pci_ioeventfds_free(PvrdmaIoeventfds *ioeventfds);
/* After each doorbell, with the device lock, which may be shared. */
void pvrdma_pci_ioeventfds_score(PvrdmaIoeventfds *ioeventfds, hwaddr offset,
                                 uint32_t value, RdmaDoorbellResult result);
void pvrdma_pci_ioeventfds_remove_all(PvrdmaIoeventfds *ioeventfds);

#endif
