/*
 * The real code of QEMU's glue that each access passes through: the device
 * lock, the throttle, the translation cache and QEMU's dirty marking. The
 * benchmark is linked with QEMU for this, and starts a machine with no devices.
 * As under KVM, a doorbell comes without the BQL.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/net/pvrdma/qemu/pvrdma_pci_dma.h"
#include "hw/net/pvrdma/qemu/pvrdma_pci_doorbells.h"
#include "hw/net/pvrdma/qemu/pvrdma_pci_host.h"
#include "hw/net/pvrdma/qemu/pvrdma_pci_lock.h"
#include "qemu/main-loop.h"
#include "system/system.h"
#include "qemu_glue.h"

struct Glue {
    PvrdmaPci pci; /* first: a Glue is the argument of the host operations */
    MemoryRegion root;
    MemoryRegion ram;
    AddressSpace space;
};

/* QEMU's own main.c has this. */
int (*qemu_main)(void);

Glue *glue_new(void *ram, uint64_t base, uint64_t bytes,
               const RdmaHostOps **ops)
{
    static bool started;
    Glue *glue = g_new0(Glue, 1);

    if (!started) {
        static char **argv;

        argv = g_strsplit(
            "bench -M none -accel qtest -nodefaults -display none", " ", 0);
        started = true;
        qemu_init((int)g_strv_length(argv), argv);
        bql_unlock();
    }
    BQL_LOCK_GUARD();
    qemu_rec_mutex_init(&glue->pci.lock);
    glue->pci.bh = qemu_bh_new(pvrdma_pci_run, glue);
    memory_region_init(&glue->root, NULL, "root", UINT64_MAX);
    address_space_init(&glue->space, &glue->root, "guest");
    glue->pci.dma = pvrdma_pci_dma_new(&glue->space, &glue->pci);
    memory_region_init_ram_ptr(&glue->ram, NULL, "ram", bytes, ram);
    memory_region_add_subregion(&glue->root, base, &glue->ram);
    /* QEMU has asked for huge pages, and the baselines have none. */
    madvise(ram, bytes, MADV_NOHUGEPAGE);
    *ops = &pvrdma_pci_host_ops;
    return glue;
}

void glue_set_device(Glue *glue, Pvrdma *pv)
{
    glue->pci.core = pv;
}

void glue_doorbell(Glue *glue, uint64_t offset, uint32_t value)
{
    pvrdma_pci_ring(&glue->pci, offset, value, sizeof(value));
}

void glue_lock(Glue *glue)
{
    pvrdma_pci_lock(&glue->pci);
}

void glue_register_thread(void)
{
    rcu_register_thread();
}

void glue_unregister_thread(void)
{
    rcu_unregister_thread();
}
