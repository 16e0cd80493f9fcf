/*
 * The vfio-user socket.
 *
 * It runs in the VM's thread, without the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_CONNECTION_H
#define SERVER_VM_CONNECTION_H

#include "state.h"

/* Serves one QEMU after another, until the VM is stopping. */
void vm_serve(Vm *vm);

#endif
