/*
 * The guest's RAM, as QEMU maps and unmaps it.
 *
 * libvfio-user calls it in the VM's thread. It takes the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/mman.h>
#include <sys/stat.h>

#include "vm.h"

#define MAX_MAPPINGS 1024
/* More than a display or firmware has. */
#define SURELY_RAM_BYTES (128U << 20)

typedef struct Mapping {
    RdmaRamRange range; /* mappings of one file share its descriptor */
    struct iovec pages;
    dev_t device;
    ino_t inode;
} Mapping;

GArray *vm_ram_new_mappings(void)
{
    return g_array_new(false, false, sizeof(Mapping));
}

static Mapping *mapping_at(const Vm *vm, unsigned index)
{
    return index < vm->mappings->len ?
               &g_array_index(vm->mappings, Mapping, index) :
               NULL;
}

void vm_ram_publish(Vm *vm)
{
    size_t count = vm_is_bus_master(vm) ? vm->mappings->len : 0;
    RdmaRamRange *ranges = g_new(RdmaRamRange, count);

    for (size_t i = 0; i < count; i++) {
        ranges[i] = g_array_index(vm->mappings, Mapping, i).range;
    }
    vm->ram_generation++;
    pvrdma_set_ram(vm->pv, ranges, count, false);
    g_free(ranges);
}

/* Returns the number of mappings if there is none. */
static unsigned index_of(const Vm *vm, const vfu_dma_info_t *info)
{
    const Mapping *each;
    unsigned i = 0;

    while ((each = mapping_at(vm, i)) && each->range.ram != info->vaddr) {
        i++;
    }
    return i;
}

static int descriptor_of(const Vm *vm, const Mapping *mapping)
{
    const Mapping *each;

    for (unsigned i = 0; (each = mapping_at(vm, i)); i++) {
        if (each->device == mapping->device && each->inode == mapping->inode) {
            return each->range.fd;
        }
    }
    return -1;
}

/* libvfio-user maps too little if the offset is not on a page. */
static bool is_usable(const vfu_dma_info_t *info)
{
    uintptr_t addr = (uintptr_t)info->iova.iov_base;
    size_t skipped = (uint8_t *)info->vaddr - (uint8_t *)info->mapping.iov_base;

    return info->iova.iov_len <= info->mapping.iov_len - skipped &&
           !((addr | info->iova.iov_len | skipped) & RDMA_PAGE_MASK) &&
           addr < UINT64_MAX / 2;
}

void vm_ram_map(vfu_ctx_t *vfu, vfu_dma_info_t *info)
{
    Vm *vm = vfu_get_private(vfu);
    Mapping mapping = { .range = { (uintptr_t)info->iova.iov_base,
                                   info->iova.iov_len, info->vaddr, -1,
                                   vm->offered_offset },
                        .pages = info->mapping };
    struct stat file;

    if (info->prot != (PROT_READ | PROT_WRITE)) {
        return;
    }
    if (!info->vaddr) {
        if (info->iova.iov_len >= SURELY_RAM_BYTES) {
            vm_advise(vm, VM_UNSHARED_RAM);
        }
        return;
    }
    if (mapping_at(vm, index_of(vm, info)) || !is_usable(info) ||
        fstat(vm->offered_file, &file)) {
        return;
    }
    if (vm->mappings->len == MAX_MAPPINGS) {
        vm_advise(vm, VM_TOO_MANY_MAPPINGS);
        return;
    }
    mapping.device = file.st_dev;
    mapping.inode = file.st_ino;
    mapping.range.fd = descriptor_of(vm, &mapping);
    if (mapping.range.fd < 0) {
        mapping.range.fd = vm->offered_file;
        vm->offered_file = -1;
    }
    vm_lock(vm);
    g_array_append_val(vm->mappings, mapping);
    vm_ram_publish(vm);
    vm_leave(vm);
}

void vm_ram_unmap(vfu_ctx_t *vfu, vfu_dma_info_t *info)
{
    Vm *vm = vfu_get_private(vfu);
    unsigned index = index_of(vm, info);
    Mapping mapping;

    if (index == vm->mappings->len) {
        return;
    }
    mapping = g_array_index(vm->mappings, Mapping, index);
    vm_lock(vm);
    g_array_remove_index(vm->mappings, index);
    vm_ram_publish(vm);
    vm_leave(vm);
    server_wait_for_copies(vm->server);
    g_rw_lock_writer_lock(&vm->ram_holders);
    g_rw_lock_writer_unlock(&vm->ram_holders);
    if (descriptor_of(vm, &mapping) < 0) {
        close(mapping.range.fd);
    }
}

/* With share=off QEMU may still pass a file, which its guest never writes. */
void vm_ram_check_shared(Vm *vm, uint64_t shared_region)
{
    const Mapping *each;
    uint32_t driver_version = 0;

    for (unsigned i = 0; (each = mapping_at(vm, i)); i++) {
        uint64_t offset = shared_region - each->range.addr;

        if (offset <= each->range.bytes - sizeof(driver_version)) {
            memcpy(&driver_version, each->range.ram + offset,
                   sizeof(driver_version));
        }
    }
    if (!driver_version) {
        vm_advise(vm, VM_UNSHARED_RAM);
    }
}

/* Only a thread with the device lock touches its RAM. Peers borrow sealed
 * files. */
bool vm_ram_replace(void *address)
{
    Vm *vm = vm_locked;
    const Mapping *each;

    for (unsigned i = 0; vm && (each = mapping_at(vm, i)); i++) {
        if ((uintptr_t)address - (uintptr_t)each->pages.iov_base <
            each->pages.iov_len) {
            if (vm->pv) {
                pvrdma_lose_ram(vm->pv);
            }
            RDMA_STORE(vm->ram_lost, true);
            vm_wake(vm);
            return mmap(each->pages.iov_base, each->pages.iov_len,
                        PROT_READ | PROT_WRITE,
                        MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                        -1, 0) != MAP_FAILED;
        }
    }
    return false;
}
