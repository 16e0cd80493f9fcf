/*
 * The device lock, and entering and leaving the device. A thread sends the
 * pending interrupts as it leaves: under KVM by irqfd, and otherwise through
 * MSI-X with the BQL.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "hw/net/pvrdma/trace.h"
#include "hw/pci/msix.h"
#include "qemu/main-loop.h"
#include "pvrdma_pci_lock.h"

bool pvrdma_pci_signal_irqfds(PvrdmaPci *s)
{
    uint32_t raised = qatomic_fetch_and(&s->raised_vectors, ~s->irqfd_vectors);

    for (unsigned vector = 0; vector < PVRDMA_VECTOR_COUNT; vector++) {
        if (raised & s->irqfd_vectors & BIT(vector)) {
            trace_pvrdma_irqfd(vector);
            event_notifier_set(&s->irqfds[vector]);
        }
    }
    return raised & ~s->irqfd_vectors;
}

/* Covers the first 64 vCPUs, which is more than TCG can run well. */
static uint64_t interrupted_vcpus(void)
{
    uint64_t bits = 0;
    CPUState *cpu;

    CPU_FOREACH(cpu)
    {
        if (cpu->cpu_index < 64 && qatomic_read(&cpu->interrupt_request)) {
            bits |= BIT_ULL(cpu->cpu_index);
        }
    }
    return bits;
}

/*
 * The guest chooses a message's address, and could aim it at the device. So
 * messages go out only here, never from inside the core.
 */
static void send_vectors(PvrdmaPci *s)
{
    PCIDevice *pdev = PCI_DEVICE(s);

    for (int i = 0; s->vectors_cancelled && i < PVRDMA_VECTOR_COUNT; i++) {
        msix_clr_pending(pdev, i);
    }
    s->vectors_cancelled = false;
    while (s->raised_vectors) {
        unsigned vector = ctz32(s->raised_vectors);

        s->raised_vectors &= ~BIT(vector);
        if (msix_enabled(pdev)) {
            msix_notify(pdev, vector);
        }
        if (vector == PVRDMA_VECTOR_RESPONSE) {
            s->interrupted_vcpus = interrupted_vcpus();
        }
    }
}

void pvrdma_pci_link_report(PvrdmaPci *s)
{
    if (s->link_changed) {
        pvrdma_link_changed(s->core, s->carrier_changed);
    }
    s->carrier_changed = s->link_changed = false;
}

void pvrdma_pci_lock(PvrdmaPci *s)
{
    qemu_rec_mutex_lock(&s->lock);
    if (!s->lock_depth++) {
        rdma_shared_lock_close(&s->sharing);
    }
}

static void unlock(PvrdmaPci *s)
{
    if (!--s->lock_depth) {
        rdma_shared_lock_open(&s->sharing, !s->unplugged && s->core &&
                                               pvrdma_is_concurrent(s->core) &&
                                               !s->behind_iommu);
    }
    qemu_rec_mutex_unlock(&s->lock);
}

bool pvrdma_pci_may_dma(void *host)
{
    return !((PvrdmaPci *)host)->behind_iommu || bql_locked();
}

bool pvrdma_pci_enter(PvrdmaPci *s)
{
    bool took_bql;

    pvrdma_pci_lock(s);
    took_bql = !s->busy && !s->unplugged && !pvrdma_pci_may_dma(s);
    if (took_bql) {
        unlock(s);
        bql_lock();
        pvrdma_pci_lock(s);
    }
    if (s->busy || s->unplugged || !s->core) {
        unlock(s);
        if (took_bql) {
            bql_unlock();
        }
        return false;
    }
    s->busy = true;
    s->took_bql = took_bql;
    return true;
}

static void release(PvrdmaPci *s)
{
    s->busy = false;
    unlock(s);
}

static void leave_with_bql(PvrdmaPci *s)
{
    send_vectors(s);
    if (s->reset_due) {
        s->reset_due = false;
        pvrdma_reset(s->core);
        send_vectors(s);
    }
    release(s);
}

void pvrdma_pci_run(void *opaque)
{
    PvrdmaPci *s = opaque;

    BQL_LOCK_GUARD();
    if (pvrdma_pci_enter(s)) {
        s->frames_due = false;
        pvrdma_pci_link_report(s);
        pvrdma_run(s->core);
        leave_with_bql(s);
    }
}

void pvrdma_pci_leave(PvrdmaPci *s)
{
    bool unfinished, took_bql = s->took_bql;

    if (bql_locked()) {
        leave_with_bql(s);
        if (took_bql) {
            bql_unlock();
        }
        return;
    }
    unfinished = pvrdma_pci_needs_bql(s);
    release(s);
    if (unfinished) {
        pvrdma_pci_run(s);
    }
}

void pvrdma_pci_unlock(void *host)
{
    PvrdmaPci *s = host;

    if (!s->unplugged && pvrdma_pci_needs_bql(s)) {
        qemu_bh_schedule(s->bh);
    }
    unlock(s);
}
