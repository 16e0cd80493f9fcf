/*
 * The guest's RAM.
 *
 * It runs in the VM's thread, which alone changes the files and ranges. It
 * takes the device lock to change the files.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_RAM_H
#define SERVER_VM_RAM_H

#include "state.h"

void vm_ram_init(Vm *vm);
/* Both return 0 or an errno. vm_ram_map may take *fd, and leave -1 there. */
int vm_ram_map(Vm *vm, const struct vfio_user_dma_map *map, int *fd);
int vm_ram_unmap(Vm *vm, uint64_t addr, uint64_t bytes);
void vm_ram_unmap_all(Vm *vm);
/* Returns NULL, or shortens *len to the part that is contiguous. */
uint8_t *vm_ram_find(const Vm *vm, uint64_t addr, size_t *len);
/* These two need the device lock. */
void vm_ram_publish(Vm *vm);
void vm_ram_check_shared(Vm *vm, uint64_t shared_region);
/* For SIGBUS, in any thread. Returns false if the address is no guest's. */
bool vm_ram_replace(void *address);

#endif
