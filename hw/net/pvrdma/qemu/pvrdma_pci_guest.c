/*
 * The guest's accesses to the function: its registers, its configuration, and
 * resets.
 *
 * A host adapter can take seconds over a job. The vCPU that asked for the job
 * waits without the BQL, so that a guest cannot stall the monitor.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <linux/kvm.h>
#include "hw/core/cpu.h"
#include "hw/pci/msix.h"
#include "qemu/main-loop.h"
#include "pvrdma_pci_guest.h"
#include "pvrdma_pci_lock.h"
#include "pvrdma_pci_vectors.h"

static void wait_for_jobs(PvrdmaPci *s, bool let_others_run)
{
    g_rw_lock_reader_lock(&s->waiters);
    if (let_others_run) {
        bql_unlock();
    }
    pvrdma_wait(s->core);
    g_rw_lock_reader_unlock(&s->waiters);
    if (let_others_run) {
        bql_lock();
    }
    pvrdma_pci_run(s);
}

static void wait_between_instructions(CPUState *cpu G_GNUC_UNUSED,
                                      run_on_cpu_data data)
{
    PvrdmaPci *s = data.host_ptr;

    if (s->core) {
        wait_for_jobs(s, true);
    }
    object_unref(s);
}

/*
 * The caller may be another device's code, which does not expect to lose the
 * BQL. So a vCPU waits later, before its next instruction.
 */
void pvrdma_pci_leave_and_wait(PvrdmaPci *s, bool unfinished)
{
    pvrdma_pci_leave(s);
    if (unfinished && current_cpu) {
        async_run_on_cpu(current_cpu, wait_between_instructions,
                         RUN_ON_CPU_HOST_PTR(object_ref(s)));
    } else if (unfinished) {
        wait_for_jobs(s, false);
    }
}

void pvrdma_pci_reset_device(PvrdmaPci *s)
{
    if (pvrdma_pci_enter(s)) {
        pvrdma_pci_leave_and_wait(s, pvrdma_reset(s->core));
    } else {
        /* An IOMMU's fault message can reset our bus in the middle of DMA. */
        s->reset_due = true;
    }
}

static bool is_bus_master(const PCIDevice *pdev)
{
    return pdev->config[PCI_COMMAND] & PCI_COMMAND_MASTER;
}

void pvrdma_pci_follow_bus_master(PvrdmaPci *s)
{
    if (pvrdma_pci_enter(s)) {
        pvrdma_pci_leave_and_wait(
            s, pvrdma_set_bus_master(s->core, is_bus_master(PCI_DEVICE(s))));
    } else {
        /* Our own interrupt message was aimed at the configuration space. */
        s->reset_due = true;
    }
}

/* An interrupt message or a frame of ours can lead straight back here. */
bool pvrdma_pci_enter_bar(PvrdmaPci *s, hwaddr offset)
{
    if (pvrdma_pci_enter(s)) {
        return true;
    }
    pvrdma_pci_lock(s);
    if (!s->unplugged) {
        pvrdma_report(s->core, PVRDMA_BAR_REENTERED, offset);
    }
    pvrdma_pci_unlock(s);
    return false;
}

static uint64_t registers_read(void *opaque, hwaddr offset, unsigned size)
{
    PvrdmaPci *s = opaque;
    uint64_t value = 0;

    if (pvrdma_pci_enter_bar(s, offset)) {
        value = pvrdma_register_read(s->core, offset, size);
        pvrdma_pci_leave(s);
    }
    return value;
}

bool pvrdma_pci_may_release_bql(MemTxAttrs attrs)
{
    return current_cpu && !attrs.unspecified && !attrs.requester_id;
}

/*
 * Only on x86 does KVM give a vCPU's access any attributes. Elsewhere the
 * access looks like DMA, so check the reason for the vCPU's exit.
 */
static bool is_write_by_vcpu(PvrdmaPci *s, hwaddr offset, MemTxAttrs attrs)
{
    const struct kvm_run *run =
        kvm_enabled() && current_cpu ? current_cpu->kvm_run : NULL;

    if (!run) {
        return pvrdma_pci_may_release_bql(attrs);
    }
    return !attrs.requester_id && run->exit_reason == KVM_EXIT_MMIO &&
           run->mmio.phys_addr ==
               pci_get_bar_addr(PCI_DEVICE(s), PVRDMA_BAR_REGISTERS) + offset;
}

static MemTxResult registers_write(void *opaque, hwaddr offset, uint64_t value,
                                   unsigned size, MemTxAttrs attrs)
{
    PvrdmaPci *s = opaque;
    bool unfinished = false;

    if (!pvrdma_pci_enter_bar(s, offset)) {
        return MEMTX_OK;
    }
    if (s->props.verbs.device && !is_write_by_vcpu(s, offset, attrs)) {
        pvrdma_report(s->core, PVRDMA_REGISTER_WRITTEN_BY_DMA, offset);
    } else {
        unfinished = pvrdma_register_write(s->core, offset, value, size);
    }
    pvrdma_pci_leave(s);
    if (unfinished) {
        wait_for_jobs(s, true);
    }
    if (offset == PVRDMA_REGISTER_REQUEST &&
        pvrdma_pci_may_release_bql(attrs)) {
        pvrdma_pci_deliver_response(s);
    }
    return MEMTX_OK;
}

static const MemoryRegionOps register_ops = {
    .read = registers_read,
    .write_with_attrs = registers_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = PVRDMA_ANY_ACCESS,
    .impl = PVRDMA_ANY_ACCESS,
};

void pvrdma_pci_add_registers(PvrdmaPci *s)
{
    PCIDevice *pdev = PCI_DEVICE(s);

    memory_region_init_io(&s->registers, OBJECT(s), &register_ops, s,
                          "pvrdma-registers", PVRDMA_REGISTER_BAR_BYTES);
    /* Other vCPUs go on while one waits. pvrdma_pci_enter is the guard. */
    s->registers.disable_reentrancy_guard = true;
    pci_register_bar(pdev, PVRDMA_BAR_REGISTERS, PCI_BASE_ADDRESS_SPACE_MEMORY,
                     &s->registers);
}

static bool is_suspended(PvrdmaPci *s)
{
    bool suspended;

    pvrdma_pci_lock(s);
    suspended = pvrdma_is_suspended(s->core);
    pvrdma_pci_unlock(s);
    return suspended;
}

void pvrdma_pci_write_config(PCIDevice *pdev, uint32_t address, uint32_t value,
                             int len)
{
    PvrdmaPci *s = PVRDMA(pdev);
    bool was_master = is_bus_master(pdev);

    pci_default_write_config(pdev, address, value, len);
    if (was_master == is_bus_master(pdev)) {
        return;
    }
    /*
     * A kernel that wakes from sleep has restored MSI-X by now. A kernel that
     * kexec started has not, and needs a reset to end the previous kernel's
     * DMA.
     */
    if (!was_master && !msix_enabled(pdev) && is_suspended(s)) {
        pvrdma_pci_reset_device(s);
    } else {
        pvrdma_pci_follow_bus_master(s);
    }
}
