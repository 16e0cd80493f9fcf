/*
 * Migration and snapshots.
 *
 * QEMU's migration code calls it with the BQL. It takes the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_MIGRATION_H
#define PVRDMA_PCI_MIGRATION_H

#include "pvrdma_pci_state.h"

extern const VMStateDescription pvrdma_pci_vmstate;
bool pvrdma_pci_migration_start(PvrdmaPci *s, Error **errp);
void pvrdma_pci_migration_stop(PvrdmaPci *s);

#endif
