/*
 * A VM's device lock, and sending its interrupts.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_LOCK_H
#define SERVER_VM_LOCK_H

#include "state.h"

/* The VM whose device lock this thread holds. */
extern __thread Vm *vm_locked;
void vm_lock(Vm *vm);
/* Leaves any interrupts to the VM's thread. */
void vm_unlock(Vm *vm);
/* Unlocks and sends the interrupts, in the VM's thread or the device's. */
void vm_leave(Vm *vm);
/* Shares the lock if it can. vm_unshare takes the result. */
bool vm_share(Vm *vm);
void vm_unshare(Vm *vm, bool shared);
void vm_lock_vectors(Vm *vm);
void vm_unlock_vectors(Vm *vm);
void vm_send_vectors(Vm *vm);
void vm_wake(Vm *vm);
/*
 * From any thread that holds no device lock. Afterwards no device still copies
 * through a zero-copy descriptor that was revoked before the call.
 */
void vm_wait_for_copies(Server *server);

#endif
