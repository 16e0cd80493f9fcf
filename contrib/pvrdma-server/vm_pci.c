/*
 * The PCI function that QEMU sees: its configuration space, BARs and resets.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm_pci.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "vm_advice.h"
#include "vm_doorbells.h"
#include "vm_lock.h"
#include "vm_ram.h"

#define MSIX_CAPABILITY 0x40
#define MSIX_PBA_OFFSET 0x800
/* The table's page, and a spare one. */
#define MSIX_BAR_BYTES (2 * RDMA_PAGE_BYTES)
#define CLASS_NETWORK_OTHER 0x0280
#define MEMORY_BAR (VFU_REGION_FLAG_RW | VFU_REGION_FLAG_MEM)

static void put(uint8_t *config, size_t offset, uint32_t value, size_t bytes)
{
    memcpy(config + offset, &value, bytes);
}

/* QEMU keeps the BARs' addresses itself, and reads only their types. */
static void reset_config(uint8_t *config)
{
    memset(config, 0, PCI_CFG_SPACE_SIZE);
    put(config, PCI_VENDOR_ID, PVRDMA_PCI_VENDOR, 2);
    put(config, PCI_DEVICE_ID, PVRDMA_PCI_DEVICE, 2);
    put(config, PCI_STATUS, PCI_STATUS_CAP_LIST, 2);
    put(config, PCI_REVISION_ID, 1, 1);
    put(config, PCI_CLASS_DEVICE, CLASS_NETWORK_OTHER, 2);
    put(config, PCI_BASE_ADDRESS_0 + 4 * PVRDMA_BAR_DOORBELLS,
        PCI_BASE_ADDRESS_MEM_TYPE_64, 4);
    put(config, PCI_SUBSYSTEM_VENDOR_ID, PVRDMA_PCI_VENDOR, 2);
    put(config, PCI_SUBSYSTEM_ID, PVRDMA_PCI_DEVICE, 2);
    put(config, PCI_CAPABILITY_LIST, MSIX_CAPABILITY, 1);
    put(config, MSIX_CAPABILITY, PCI_CAP_ID_MSIX, 1);
    put(config, MSIX_CAPABILITY + PCI_MSIX_FLAGS, PVRDMA_VECTOR_COUNT - 1, 2);
    put(config, MSIX_CAPABILITY + PCI_MSIX_TABLE, PVRDMA_BAR_MSIX, 4);
    put(config, MSIX_CAPABILITY + PCI_MSIX_PBA,
        MSIX_PBA_OFFSET | PVRDMA_BAR_MSIX, 4);
}

static uint8_t writable_bits(size_t offset)
{
    switch (offset) {
    case PCI_COMMAND:
        return PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER;
    case PCI_COMMAND + 1:
        return (PCI_COMMAND_SERR | PCI_COMMAND_INTX_DISABLE) >> 8;
    case PCI_CACHE_LINE_SIZE:
    case PCI_INTERRUPT_LINE:
        return UINT8_MAX;
    case MSIX_CAPABILITY + PCI_MSIX_FLAGS + 1:
        return (PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL) >> 8;
    default:
        return 0;
    }
}

static bool has_msix(const Vm *vm)
{
    return vm->pci_config[MSIX_CAPABILITY + PCI_MSIX_FLAGS + 1] &
           PCI_MSIX_FLAGS_ENABLE >> 8;
}

static void leave_and_wait(Vm *vm, bool unfinished)
{
    vm_leave(vm);
    if (unfinished) {
        pvrdma_wait(vm->pv);
    }
}

static void follow_bus_master(Vm *vm)
{
    bool master = vm_is_bus_master(vm), unfinished;

    vm_lock(vm);
    /*
     * A kernel that kexec started needs a reset, to end the old kernel's DMA.
     */
    if (master && !has_msix(vm) && pvrdma_is_suspended(vm->pv)) {
        unfinished = pvrdma_reset(vm->pv);
    } else {
        unfinished = pvrdma_set_bus_master(vm->pv, master);
    }
    vm_ram_publish(vm);
    leave_and_wait(vm, unfinished);
    if (!master) {
        vm_wait_for_copies(vm->server);
    }
}

static ssize_t access_config(vfu_ctx_t *vfu, char *data, size_t count,
                             loff_t offset, bool is_write)
{
    Vm *vm = vfu_get_private(vfu);
    bool was_master = vm_is_bus_master(vm);

    for (size_t i = 0; i < count; i++) {
        uint8_t *byte = &vm->pci_config[offset + i];

        if (is_write) {
            *byte ^= (*byte ^ data[i]) & writable_bits(offset + i);
        } else {
            data[i] = (char)*byte;
        }
    }
    if (was_master != vm_is_bus_master(vm)) {
        follow_bus_master(vm);
    }
    return (ssize_t)count;
}

/* QEMU keeps the table, and asks here only for the pending bits. */
static ssize_t access_msix(vfu_ctx_t *vfu G_GNUC_UNUSED, char *data,
                           size_t count, loff_t offset G_GNUC_UNUSED,
                           bool is_write G_GNUC_UNUSED)
{
    memset(data, 0, count);
    return (ssize_t)count;
}

static uint32_t word_in(const char *data, size_t count)
{
    uint32_t value = 0;

    memcpy(&value, data, MIN(count, sizeof(value)));
    return value;
}

static void answer(char *data, size_t count, uint32_t value)
{
    memset(data, 0, count);
    memcpy(data, &value, MIN(count, sizeof(value)));
}

static void watch_driver(Vm *vm, uint64_t offset, uint32_t value)
{
    if (offset == PVRDMA_REGISTER_SHARED_LOW) {
        vm->shared_low = value;
    } else if (offset == PVRDMA_REGISTER_SHARED_HIGH) {
        vm->has_driver = true;
        vm_ram_check_shared(vm, (uint64_t)value << 32 | vm->shared_low);
    } else if (offset == PVRDMA_REGISTER_REQUEST && !vm->has_driver) {
        vm_advise(vm, VM_NO_DRIVER);
    }
}

static ssize_t access_registers(vfu_ctx_t *vfu, char *data, size_t count,
                                loff_t offset, bool is_write)
{
    Vm *vm = vfu_get_private(vfu);
    bool unfinished = false;

    vm_lock(vm);
    if (is_write) {
        watch_driver(vm, offset, word_in(data, count));
        unfinished =
            pvrdma_register_write(vm->pv, offset, word_in(data, count), count);
    } else {
        answer(data, count, pvrdma_register_read(vm->pv, offset, count));
    }
    leave_and_wait(vm, unfinished);
    if (is_write && offset == PVRDMA_REGISTER_REQUEST &&
        pvrdma_await_response(vm->pv)) {
        g_usleep(PVRDMA_INTERRUPT_US);
    }
    return (ssize_t)count;
}

static ssize_t access_doorbells(vfu_ctx_t *vfu, char *data, size_t count,
                                loff_t offset, bool is_write)
{
    Vm *vm = vfu_get_private(vfu);

    if (!vm->has_driver) {
        vm_advise(vm, VM_NO_DRIVER);
    }
    if (is_write) {
        vm_ring(vm, offset, word_in(data, count), count);
    } else {
        vm_lock(vm);
        answer(data, count, pvrdma_doorbell_read(vm->pv, offset));
        vm_leave(vm);
    }
    return (ssize_t)count;
}

void vm_pci_reset(Vm *vm)
{
    vm->has_driver = false;
    reset_config(vm->pci_config);
    vm_lock(vm);
    leave_and_wait(vm, pvrdma_reset(vm->pv));
    vm_lock(vm);
    vm_ram_publish(vm);
    vm_leave(vm);
}

static int reset(vfu_ctx_t *vfu, vfu_reset_type_t type)
{
    Vm *vm = vfu_get_private(vfu);

    if (type == VFU_RESET_LOST_CONN) {
        vm_lock_vectors(vm);
        vm->connected = false;
        vm_unlock_vectors(vm);
    }
    if (vm->pv) {
        vm_pci_reset(vm);
    }
    return 0;
}

/* QEMU gets the descriptor, and must not be able to shrink it under us. */
static int new_file(size_t bytes)
{
    int fd = memfd_create("pvrdma-bar", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 &&
        (ftruncate(fd, (off_t)bytes) ||
         fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))) {
        close(fd);
        return -1;
    }
    return fd;
}

/* With a file, QEMU maps all but the first page. */
static bool add_bar(Vm *vm, int index, size_t bytes,
                    vfu_region_access_cb_t *access, int flags, int file)
{
    struct iovec mapped = { (void *)RDMA_PAGE_BYTES, bytes - RDMA_PAGE_BYTES };

    return !vfu_setup_region(vm->vfu, index, bytes, access, MEMORY_BAR | flags,
                             file >= 0 ? &mapped : NULL, file >= 0, file, 0);
}

static bool add_doorbell_ram(Vm *vm)
{
    void *pages;

    vm->doorbell_file = new_file(PVRDMA_DOORBELL_BAR_BYTES);
    pages = mmap(NULL, PVRDMA_DOORBELL_BAR_BYTES, PROT_READ | PROT_WRITE,
                 MAP_SHARED, vm->doorbell_file, 0);
    vm->config->props.config.polled_doorbells =
        pages == MAP_FAILED ? NULL : pages;
    return pages != MAP_FAILED;
}

/*
 * The driver reads the capabilities as soon as it has written SHARED_HIGH. QEMU
 * waits for a write only if it can map some part of a BAR: hence the spare
 * page.
 */
bool vm_pci_init(Vm *vm)
{
    vfu_ctx_t *vfu = vm->vfu;

    reset_config(vm->pci_config);
    vm->spare_file = new_file(MSIX_BAR_BYTES);
    return vm->spare_file >= 0 &&
           (!pvrdma_polls_doorbells(&vm->config->props) ||
            add_doorbell_ram(vm)) &&
           !vfu_pci_init(vfu, VFU_PCI_TYPE_CONVENTIONAL, PCI_HEADER_TYPE_NORMAL,
                         0) &&
           !vfu_setup_region(vfu, VFU_PCI_DEV_CFG_REGION_IDX,
                             PCI_CFG_SPACE_SIZE, access_config,
                             VFU_REGION_FLAG_RW | VFU_REGION_FLAG_ALWAYS_CB,
                             NULL, 0, -1, 0) &&
           add_bar(vm, PVRDMA_BAR_MSIX, MSIX_BAR_BYTES, access_msix, 0,
                   vm->spare_file) &&
           add_bar(vm, PVRDMA_BAR_REGISTERS, PVRDMA_REGISTER_BAR_BYTES,
                   access_registers, 0, -1) &&
           add_bar(vm, PVRDMA_BAR_DOORBELLS, PVRDMA_DOORBELL_BAR_BYTES,
                   access_doorbells, VFU_REGION_FLAG_64_BITS,
                   vm->doorbell_file) &&
           !vfu_setup_device_nr_irqs(vfu, VFU_DEV_MSIX_IRQ,
                                     PVRDMA_VECTOR_COUNT) &&
           !vfu_setup_device_reset_cb(vfu, reset) && !vfu_realize_ctx(vfu);
}
