/*
 * The PCI function that QEMU sees.
 *
 * libvfio-user calls it in the VM's thread. It takes the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_PCI_H
#define SERVER_VM_PCI_H

#include "state.h"

/* Sets errno if it fails. */
bool vm_pci_init(Vm *vm);
void vm_pci_reset(Vm *vm);

#endif
