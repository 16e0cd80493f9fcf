/*
 * The guest's RAM, as QEMU maps and unmaps it.
 *
 * libvfio-user maps each piece by itself, and unmaps only that exact piece. But
 * virtio-mem maps thousands of blocks, and unmaps any span of them at once. So
 * the server maps each file whole, and joins the pieces that are adjacent.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm_ram.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "vm_advice.h"
#include "vm_lock.h"

/* Twice the number of QEMU's slots for DIMMs. */
#define MAX_FILES 512
/* QEMU's own limit. */
#define MAX_RANGES 65535
/* Only an IOMMU makes many ranges that are smaller than virtio-mem's blocks. */
#define SMALL_RANGE_BYTES (1U << 20)
#define MAX_SMALL_RANGES 1024
#define MAX_FILE_BYTES (8ULL << 40)
/* More than a display or firmware has. */
#define SURELY_RAM_BYTES (128U << 20)

typedef struct RamFile {
    int fd;
    dev_t device;
    ino_t inode;
    uint8_t *pages;
    size_t bytes;
    /* Until QEMU has mapped the file this far, its offsets may be wrong. */
    uint64_t unproven_bytes;
} RamFile;

void vm_ram_init(Vm *vm)
{
    vm->ram_files = g_array_new(false, false, sizeof(RamFile));
    vm->ram_ranges = g_array_new(false, false, sizeof(RdmaRamRange));
}

static RamFile *file_at(const Vm *vm, unsigned index)
{
    return index < vm->ram_files->len ?
               &g_array_index(vm->ram_files, RamFile, index) :
               NULL;
}

static RdmaRamRange *range_at(const Vm *vm, unsigned index)
{
    return index < vm->ram_ranges->len ?
               &g_array_index(vm->ram_ranges, RdmaRamRange, index) :
               NULL;
}

static bool is_usable(const Vm *vm, const RdmaRamRange *range)
{
    const RamFile *file = file_at(vm, 0);

    while (file->fd != range->fd) {
        file++;
    }
    return !file->unproven_bytes;
}

void vm_ram_publish(Vm *vm)
{
    g_autoptr(GArray) usable = g_array_new(false, false, sizeof(RdmaRamRange));
    const RdmaRamRange *range;

    for (unsigned i = 0; vm_is_bus_master(vm) && (range = range_at(vm, i));
         i++) {
        if (is_usable(vm, range)) {
            g_array_append_vals(usable, range, 1);
        }
    }
    vm->ram_generation++;
    pvrdma_set_ram(vm->pv, (RdmaRamRange *)usable->data, usable->len, false);
    /* Completions may have waited for bus mastering. */
    RDMA_STORE(vm->rewrites_due, true);
}

/* The index of the first range that ends after the address. */
static unsigned index_after(const Vm *vm, uint64_t addr)
{
    unsigned low = 0, high = vm->ram_ranges->len;

    while (low < high) {
        unsigned middle = (low + high) / 2;
        const RdmaRamRange *range = range_at(vm, middle);

        if (range->addr + range->bytes > addr) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

uint8_t *vm_ram_find(const Vm *vm, uint64_t addr, size_t *len)
{
    const RdmaRamRange *range = range_at(vm, index_after(vm, addr));

    if (!range || addr < range->addr || !is_usable(vm, range)) {
        return NULL;
    }
    *len = MIN(*len, range->addr + range->bytes - addr);
    return range->ram + (addr - range->addr);
}

static bool has_room_for_range(Vm *vm)
{
    const RdmaRamRange *range;
    unsigned small = 0;

    for (unsigned i = 0; (range = range_at(vm, i)); i++) {
        small += range->bytes < SMALL_RANGE_BYTES;
    }
    if (vm->ram_ranges->len < MAX_RANGES && small < MAX_SMALL_RANGES) {
        return true;
    }
    vm_advise(vm, VM_TOO_MANY_MAPPINGS);
    return false;
}

static void join_with_next(Vm *vm, unsigned index)
{
    RdmaRamRange *range = range_at(vm, index);
    const RdmaRamRange *next = range_at(vm, index + 1);

    if (range && next && range->fd == next->fd &&
        range->addr + range->bytes == next->addr &&
        range->ram + range->bytes == next->ram) {
        range->bytes += next->bytes;
        g_array_remove_index(vm->ram_ranges, index + 1);
    }
}

/*
 * QEMU leaves a backend's offset= out of the offsets that it sends. The backend
 * has no offset= if QEMU maps the file to its end, or if the file has no name,
 * as QEMU then made it. A device file has no size, so it is never proven.
 */
static uint64_t bytes_to_prove(const struct stat *status)
{
    return !S_ISREG(status->st_mode) ? UINT64_MAX :
           status->st_nlink          ? status->st_size & ~RDMA_PAGE_MASK :
                                       0;
}

/* Takes *fd if the file is new. Returns NULL with errno set. */
static RamFile *file_for(Vm *vm, int *fd, uint64_t end)
{
    struct stat status;
    RamFile file, *known;

    if (fstat(*fd, &status)) {
        return NULL;
    }
    for (unsigned i = 0; (known = file_at(vm, i)); i++) {
        if (known->device == status.st_dev && known->inode == status.st_ino &&
            known->bytes >= end) {
            return known;
        }
    }
    file = (RamFile){ .fd = *fd,
                      .device = status.st_dev,
                      .inode = status.st_ino,
                      .bytes = MAX(end, (uint64_t)status.st_size),
                      .unproven_bytes = bytes_to_prove(&status) };
    if (vm->ram_files->len == MAX_FILES || file.bytes > MAX_FILE_BYTES) {
        errno = ENOSPC;
        return NULL;
    }
    /* Huge pages are unmapped only whole. */
    file.bytes += -file.bytes % MAX(status.st_blksize, 1);
    file.pages = mmap(NULL, file.bytes, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_NORESERVE, *fd, 0);
    if (file.pages == MAP_FAILED) {
        return NULL;
    }
    madvise(file.pages, file.bytes, MADV_DONTDUMP);
    *fd = -1;
    vm_lock(vm);
    g_array_append_val(vm->ram_files, file);
    vm_leave(vm);
    return file_at(vm, vm->ram_files->len - 1);
}

int vm_ram_map(Vm *vm, const struct vfio_user_dma_map *map, int *fd)
{
    unsigned index = index_after(vm, map->addr);
    const RdmaRamRange *next = range_at(vm, index);
    RdmaRamRange range = { map->addr, map->size, NULL, -1, map->offset };
    RamFile *file;

    if (map->flags !=
        (VFIO_USER_F_DMA_REGION_READ | VFIO_USER_F_DMA_REGION_WRITE)) {
        return 0;
    }
    if (*fd < 0) {
        if (map->size >= SURELY_RAM_BYTES) {
            vm_advise(vm, VM_UNSHARED_RAM);
        }
        return 0;
    }
    if (!map->size || (map->addr | map->size | map->offset) & RDMA_PAGE_MASK ||
        (map->addr | map->size | map->offset) > INT64_MAX ||
        (next && next->addr < map->addr + map->size)) {
        return EINVAL;
    }
    /* QEMU would abort at an error. */
    if (!has_room_for_range(vm)) {
        return 0;
    }
    file = file_for(vm, fd, map->offset + map->size);
    if (!file) {
        return errno;
    }
    if (map->offset + map->size >= file->unproven_bytes) {
        file->unproven_bytes = 0;
    }
    range.ram = file->pages + map->offset;
    range.fd = file->fd;
    g_array_insert_val(vm->ram_ranges, index, range);
    join_with_next(vm, index);
    join_with_next(vm, index - 1);
    vm_lock(vm);
    vm_ram_publish(vm);
    vm_leave(vm);
    return 0;
}

static bool is_in_use(const Vm *vm, const RamFile *file)
{
    const RdmaRamRange *range;
    unsigned i = 0;

    while ((range = range_at(vm, i)) && range->fd != file->fd) {
        i++;
    }
    return range;
}

static void close_unused_files(Vm *vm)
{
    for (unsigned i = vm->ram_files->len; i--;) {
        RamFile file = *file_at(vm, i);

        if (!is_in_use(vm, &file)) {
            vm_lock(vm);
            g_array_remove_index(vm->ram_files, i);
            vm_leave(vm);
            munmap(file.pages, file.bytes);
            close(file.fd);
        }
    }
}

/* Puts back at the index what lies between two offsets of a range. */
static void keep_part(Vm *vm, unsigned index, RdmaRamRange range,
                      uint64_t start, uint64_t end)
{
    if (start < end && has_room_for_range(vm)) {
        range.addr += start;
        range.ram += start;
        range.fd_offset += start;
        range.bytes = end - start;
        g_array_insert_val(vm->ram_ranges, index, range);
    }
}

int vm_ram_unmap(Vm *vm, uint64_t addr, uint64_t bytes)
{
    unsigned index = index_after(vm, addr), count = 0;
    uint64_t end = addr + bytes;
    const RdmaRamRange *range;
    RdmaRamRange first, last;

    if (end <= addr || (addr | bytes) & RDMA_PAGE_MASK) {
        return EINVAL;
    }
    while ((range = range_at(vm, index + count)) && range->addr < end) {
        count++;
    }
    if (!count) {
        return 0;
    }
    first = *range_at(vm, index);
    last = *range_at(vm, index + count - 1);
    g_array_remove_range(vm->ram_ranges, index, count);
    keep_part(vm, index, last, end - last.addr, last.bytes);
    keep_part(vm, index, first, 0, addr - MIN(addr, first.addr));
    vm_lock(vm);
    vm_ram_publish(vm);
    vm_leave(vm);
    vm_wait_for_copies(vm->server);
    g_rw_lock_writer_lock(&vm->ram_holders);
    g_rw_lock_writer_unlock(&vm->ram_holders);
    close_unused_files(vm);
    return 0;
}

void vm_ram_unmap_all(Vm *vm)
{
    vm_ram_unmap(vm, 0, ~RDMA_PAGE_MASK);
}

/* With share=off QEMU may still pass a file, which its guest never writes. */
void vm_ram_check_shared(Vm *vm, uint64_t shared_region)
{
    uint32_t driver_version = 0;
    size_t len = sizeof(driver_version);
    const uint8_t *ram = vm_ram_find(vm, shared_region, &len);
    const RamFile *file;

    for (unsigned i = 0; (file = file_at(vm, i)); i++) {
        if (file->unproven_bytes) {
            vm_advise(vm, VM_PART_OF_A_FILE);
            return;
        }
    }
    if (ram) {
        memcpy(&driver_version, ram, len);
    }
    if (!driver_version) {
        vm_advise(vm, VM_UNSHARED_RAM);
    }
}

/*
 * Only a thread with a VM's device lock can fault in that VM's RAM. Peers copy
 * only from sealed files.
 */
bool vm_ram_replace(void *address)
{
    Vm *vm = vm_locked;
    const RamFile *file;

    for (unsigned i = 0; vm && (file = file_at(vm, i)); i++) {
        if ((uintptr_t)address - (uintptr_t)file->pages < file->bytes) {
            if (vm->pv) {
                pvrdma_lose_ram(vm->pv);
            }
            RDMA_STORE(vm->ram_lost, true);
            vm_wake(vm);
            return mmap(file->pages, file->bytes, PROT_READ | PROT_WRITE,
                        MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                        -1, 0) != MAP_FAILED;
        }
    }
    return false;
}
