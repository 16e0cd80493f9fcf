/*
 * Writing again through QEMU what may be code.
 *
 * It runs in the VM's thread. It takes the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_REWRITES_H
#define SERVER_VM_REWRITES_H

#include "state.h"

/* For a new QEMU, which may have TCG. */
void vm_rewrites_start(Vm *vm);
/*
 * Call it while QEMU waits for the reply that routes the eventfd. The guest may
 * get a spurious interrupt.
 */
void vm_rewrites_detect_kvm(Vm *vm, int eventfd);
/* Returns false if the connection has failed. */
bool vm_rewrites_send(Vm *vm, int socket);
void vm_rewrites_take_reply(Vm *vm, const struct vfio_user_header *reply);

#endif
