/*
 * A VM's device lock, and sending its interrupts.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_LOCK_H
#define SERVER_VM_LOCK_H

#include "state.h"

/* Whose device lock this thread has. */
extern __thread Vm *vm_locked;
void vm_lock(Vm *vm);
/* Leaves any interrupts to the VM's thread. */
void vm_unlock(Vm *vm);
/* The same in that thread or the device's, which send them. */
void vm_leave(Vm *vm);
/* For a call that may share the lock. The result goes to the second. */
bool vm_share(Vm *vm);
void vm_unshare(Vm *vm, bool shared);
void vm_lock_vectors(Vm *vm);
void vm_unlock_vectors(Vm *vm);
void vm_send_vectors(Vm *vm);
void vm_wake(Vm *vm);
/*
 * From any thread that has no device lock. Afterwards no device still copies
 * from a loan that was revoked before.
 */
void vm_wait_for_copies(Server *server);

#endif
