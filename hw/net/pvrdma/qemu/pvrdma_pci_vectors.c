/*
 * Setting up irqfds under KVM, and holding a vCPU until the guest has taken a
 * response's interrupt.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "exec/cpu-interrupt.h"
#include "hw/core/cpu.h"
#include "hw/pci/msi.h"
#include "hw/pci/msix.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "system/cpus.h"
#include "system/tcg.h"
#include "pvrdma_pci_lock.h"
#include "pvrdma_pci_vectors.h"

/* The processor time that an emulated guest's interrupt handler may need. */
#define HANDLER_NS (2 * SCALE_MS)
/* A vCPU may keep interrupts off, or get no processor. */
#define HANDLER_PATIENCE_NS (100 * SCALE_MS)
#define HANDLER_POLL_US 10

static int64_t processor_time(const CPUState *cpu)
{
    struct timespec used = { 0 };
    clockid_t clock;

    if (!pthread_getcpuclockid(cpu->thread->thread, &clock)) {
        clock_gettime(clock, &used);
    }
    return used.tv_sec * NANOSECONDS_PER_SECOND + used.tv_nsec;
}

static void sleep_without_bql(unsigned us)
{
    bql_unlock();
    g_usleep(us);
    bql_lock();
}

/*
 * Waits until the vCPU halts, or has run long enough with its interrupts taken.
 */
static void await_handler(int cpu_index, int64_t deadline)
{
    int64_t taken_at = 0;
    CPUState *cpu;

    while ((cpu = qemu_get_cpu(cpu_index)) && !qemu_cpu_is_self(cpu) &&
           !cpu_thread_is_idle(cpu) && get_clock() < deadline) {
        if (!taken_at ||
            qatomic_read(&cpu->interrupt_request) & CPU_INTERRUPT_HARD) {
            taken_at = processor_time(cpu);
        } else if (processor_time(cpu) - taken_at > HANDLER_NS) {
            return;
        }
        sleep_without_bql(HANDLER_POLL_US);
    }
}

static bool await_response(PvrdmaPci *s)
{
    bool sent = s->core;

    g_rw_lock_reader_lock(&s->waiters);
    bql_unlock();
    sent = sent && pvrdma_await_response(s->core);
    g_rw_lock_reader_unlock(&s->waiters);
    bql_lock();
    /* An adapter's control thread leaves its interrupts to the main loop. */
    if (s->props.verbs.device) {
        pvrdma_pci_run(s);
    }
    return sent;
}

void pvrdma_pci_deliver_response(PvrdmaPci *s)
{
    int64_t deadline;

    if (!await_response(s) || !CPU_NEXT(first_cpu)) {
        return;
    }
    /* Under KVM, QEMU cannot see whether a vCPU has taken an interrupt. */
    if (!tcg_enabled()) {
        sleep_without_bql(PVRDMA_INTERRUPT_US);
        return;
    }
    deadline = get_clock() + HANDLER_PATIENCE_NS;
    for (uint64_t bits = s->interrupted_vcpus; bits; bits &= bits - 1) {
        await_handler(ctz64(bits), deadline);
    }
}

static void set_bound(PvrdmaPci *s, unsigned vector, bool bound)
{
    pvrdma_pci_lock(s);
    s->irqfd_vectors = deposit32(s->irqfd_vectors, vector, 1, bound);
    pvrdma_pci_unlock(s);
}

/* A masked vector goes through MSI-X, which keeps it pending. */
static void vector_masked(PCIDevice *pdev, unsigned vector)
{
    PvrdmaPci *s = PVRDMA(pdev);

    if (s->irqfd_vectors & BIT(vector)) {
        set_bound(s, vector, false);
        kvm_irqchip_remove_irqfd_notifier_gsi(kvm_state, &s->irqfds[vector],
                                              s->irqfd_routes[vector]);
        kvm_irqchip_release_virq(kvm_state, s->irqfd_routes[vector]);
        event_notifier_cleanup(&s->irqfds[vector]);
    }
}

/* Without a route or a descriptor, the vector keeps going through MSI-X. */
static int vector_unmasked(PCIDevice *pdev, unsigned vector,
                           MSIMessage message G_GNUC_UNUSED)
{
    PvrdmaPci *s = PVRDMA(pdev);
    AccelRouteChange change;
    int route;

    vector_masked(pdev, vector);
    if (event_notifier_init(&s->irqfds[vector], false)) {
        return 0;
    }
    change = accel_irqchip_begin_route_changes();
    route = kvm_irqchip_add_msi_route(&change, vector, pdev);
    accel_irqchip_commit_route_changes(&change);
    if (route >= 0 && !kvm_irqchip_add_irqfd_notifier_gsi(
                          kvm_state, &s->irqfds[vector], NULL, route)) {
        s->irqfd_routes[vector] = route;
        set_bound(s, vector, true);
        return 0;
    }
    if (route >= 0) {
        kvm_irqchip_release_virq(kvm_state, route);
    }
    event_notifier_cleanup(&s->irqfds[vector]);
    return 0;
}

void pvrdma_pci_use_irqfds(PvrdmaPci *s, bool use)
{
    PCIDevice *pdev = PCI_DEVICE(s);

    if (!kvm_msi_via_irqfd_enabled() ||
        use == !!pdev->msix_vector_use_notifier) {
        return;
    }
    if (use) {
        msix_set_vector_notifiers(pdev, vector_unmasked, vector_masked, NULL);
        return;
    }
    msix_unset_vector_notifiers(pdev);
    for (unsigned vector = 0; vector < PVRDMA_VECTOR_COUNT; vector++) {
        vector_masked(pdev, vector);
    }
}
