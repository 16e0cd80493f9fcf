/*
 * A VM's device lock, and sending its interrupts.
 *
 * Any thread calls it. Only the VM's thread and the device's threads send
 * interrupts, as sending can wait for QEMU.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm_lock.h"

#include <sys/eventfd.h>

__thread Vm *vm_locked;

void vm_wake(Vm *vm)
{
    eventfd_write(vm->wake, 1);
}

static void note_vector_sender(Vm *vm)
{
    static __thread pid_t self;

    self = self ?: gettid();
    RDMA_STORE(vm->vector_sender, self);
}

void vm_lock_vectors(Vm *vm)
{
    pthread_mutex_lock(&vm->vectors_lock);
    note_vector_sender(vm);
}

void vm_unlock_vectors(Vm *vm)
{
    RDMA_STORE(vm->vector_sender, 0);
    pthread_mutex_unlock(&vm->vectors_lock);
    /*
     * Pairs with a thread that raises a vector and then finds the lock taken.
     */
    rdma_fence();
}

void vm_send_vectors(Vm *vm)
{
    while (RDMA_LOAD(vm->raised_vectors) &&
           !pthread_mutex_trylock(&vm->vectors_lock)) {
        uint32_t vectors = RDMA_TAKE(vm->raised_vectors);

        note_vector_sender(vm);
        for (unsigned i = 0; i < PVRDMA_VECTOR_COUNT && vm->connected; i++) {
            if (vectors & 1U << i && vfu_irq_trigger(vm->vfu, i)) {
                __atomic_fetch_or(&vm->unrouted_vectors, 1U << i,
                                  __ATOMIC_RELAXED);
            }
        }
        vm_unlock_vectors(vm);
    }
}

void vm_lock(Vm *vm)
{
    g_mutex_lock(&vm->lock);
    rdma_shared_lock_close(&vm->sharing);
    vm_locked = vm;
}

static void unlock(Vm *vm)
{
    vm_locked = NULL;
    rdma_shared_lock_open(&vm->sharing, vm->pv && pvrdma_is_concurrent(vm->pv));
    g_mutex_unlock(&vm->lock);
}

void vm_unlock(Vm *vm)
{
    unlock(vm);
    if (RDMA_LOAD(vm->raised_vectors)) {
        vm_wake(vm);
    }
}

void vm_leave(Vm *vm)
{
    unlock(vm);
    vm_send_vectors(vm);
}

bool vm_share(Vm *vm)
{
    bool shared = rdma_share(&vm->sharing);

    if (!shared) {
        vm_lock(vm);
    }
    vm_locked = vm;
    return shared;
}

void vm_unshare(Vm *vm, bool shared)
{
    if (shared) {
        vm_locked = NULL;
        rdma_unshare(&vm->sharing);
    } else {
        unlock(vm);
    }
}

void vm_wait_for_copies(Server *server)
{
    g_mutex_lock(&server->vms_lock);
    for (unsigned i = 0; i < server->vms->len; i++) {
        vm_lock(server->vms->pdata[i]);
        vm_unlock(server->vms->pdata[i]);
    }
    g_mutex_unlock(&server->vms_lock);
}
