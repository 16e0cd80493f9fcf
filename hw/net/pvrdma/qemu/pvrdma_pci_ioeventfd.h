/*
 * Ioeventfds for doorbells that need no exit to QEMU.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_IOEVENTFD_H
#define PVRDMA_PCI_IOEVENTFD_H

#include "pvrdma_pci_state.h"

PvrdmaMuting *pvrdma_pci_muting_new(PvrdmaPci *s);
void pvrdma_pci_muting_free(PvrdmaMuting *muting);
/* After each doorbell, with the device lock, which may be shared. */
void pvrdma_pci_muting_note(PvrdmaMuting *muting, hwaddr offset, uint32_t value,
                            RdmaDoorbellResult rung);
void pvrdma_pci_unmute_all(PvrdmaMuting *muting);

#endif
