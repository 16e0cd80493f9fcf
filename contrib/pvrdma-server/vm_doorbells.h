/*
 * Trapped doorbells, each of which is a round trip on QEMU's socket.
 *
 * The VM's thread calls it, without the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VM_DOORBELLS_H
#define VM_DOORBELLS_H

#include <poll.h>

#include "state.h"

/* The vCPU waits until this returns. */
void vm_ring(Vm *vm, uint64_t offset, uint32_t value, unsigned size);
/* As poll() without a timeout, but after a doorbell it spins first. */
void vm_await_request(Vm *vm, struct pollfd *fds, nfds_t count);

#endif
