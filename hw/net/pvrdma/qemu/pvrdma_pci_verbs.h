/*
 * What the verbs backend needs of QEMU.
 *
 * Realize and the chardev call it with the BQL. The core announces GIDs with
 * the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_VERBS_H
#define PVRDMA_PCI_VERBS_H

#include "pvrdma_pci_state.h"

bool pvrdma_pci_verbs_check_machine(PvrdmaPci *s, Error **errp);
bool pvrdma_pci_verbs_check(PvrdmaPci *s, Error **errp);
bool pvrdma_pci_verbs_start(PvrdmaPci *s, Error **errp);
void pvrdma_pci_verbs_stop(PvrdmaPci *s);
void pvrdma_pci_verbs_announce(void *host, const char *interface,
                               const RdmaGid *gid, bool bound);

#endif
