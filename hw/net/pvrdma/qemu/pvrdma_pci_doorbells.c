/*
 * The doorbell BAR: its handler, and with doorbells=polled, its RAM.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "pvrdma_pci_doorbells.h"
#include "pvrdma_pci_guest.h"
#include "pvrdma_pci_ioeventfd.h"
#include "pvrdma_pci_lock.h"

/*
 * With the lock. Returns true if the vCPU is to sleep, and then holds
 * `waiters`, so that the core is not freed meanwhile.
 */
static bool write_to_core(PvrdmaPci *s, hwaddr offset, uint32_t value,
                          unsigned size)
{
    RdmaDoorbellResult result =
        pvrdma_doorbell_write(s->core, offset, value, size);

    if (s->ioeventfds && result != RDMA_DOORBELL_NEEDED) {
        pvrdma_pci_ioeventfds_score(s->ioeventfds, offset, value, result);
    }
    if (result == RDMA_DOORBELL_POLL_SLEEP) {
        g_rw_lock_reader_lock(&s->waiters);
    }
    return result == RDMA_DOORBELL_POLL_SLEEP;
}

/*
 * The vCPU must not take the BQL before this returns: unplugging holds the BQL
 * while it waits for `waiters`.
 */
static RDMA_APART void poll_sleep(PvrdmaPci *s)
{
    pvrdma_poll_sleep(s->core, !bql_locked());
    g_rw_lock_reader_unlock(&s->waiters);
}

static RDMA_APART void ring_exclusively(PvrdmaPci *s, hwaddr offset,
                                        uint32_t value, unsigned size)
{
    bool sleeps;

    if (!pvrdma_pci_enter_bar(s, offset)) {
        return;
    }
    sleeps = write_to_core(s, offset, value, size);
    if (sleeps && !bql_locked()) {
        s->busy = false;
        pvrdma_pci_unlock(s);
    } else {
        pvrdma_pci_leave(s);
    }
    if (sleeps) {
        poll_sleep(s);
    }
}

RDMA_FLATTEN void pvrdma_pci_ring(PvrdmaPci *s, hwaddr offset, uint32_t value,
                                  unsigned size)
{
    bool sleeps, unfinished;

    if (!rdma_share(&s->sharing)) {
        ring_exclusively(s, offset, value, size);
        return;
    }
    sleeps = write_to_core(s, offset, value, size);
    unfinished = pvrdma_pci_unshare(s);
    if (sleeps) {
        poll_sleep(s);
    }
    if (unfinished) {
        pvrdma_pci_run(s);
    }
}

static MemTxResult doorbells_write(void *opaque, hwaddr offset, uint64_t value,
                                   unsigned size, MemTxAttrs attrs)
{
    PvrdmaPci *s = opaque;

    if (!bql_locked()) {
        pvrdma_pci_ring(s, offset, value, size);
    } else if (pvrdma_pci_may_release_bql(attrs)) {
        bql_unlock();
        pvrdma_pci_ring(s, offset, value, size);
        bql_lock();
    } else {
        ring_exclusively(s, offset, value, size);
    }
    return MEMTX_OK;
}

static uint64_t doorbells_read(void *opaque, hwaddr offset,
                               unsigned size G_GNUC_UNUSED)
{
    PvrdmaPci *s = opaque;
    uint64_t value = 0;

    if (pvrdma_pci_enter_bar(s, offset)) {
        value = pvrdma_doorbell_read(s->core, offset);
        pvrdma_pci_leave(s);
    }
    return value;
}

static const MemoryRegionOps doorbell_ops = {
    .read = doorbells_read,
    .write_with_attrs = doorbells_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = PVRDMA_ANY_ACCESS,
    .impl = PVRDMA_ANY_ACCESS,
};

/* The RAM is not migrated, so saved state is the same in both modes. */
static bool add_ram(PvrdmaPci *s, Error **errp)
{
    if (!memory_region_init_ram_flags_nomigrate(
            &s->doorbell_ram, OBJECT(s), "pvrdma-doorbell-ram",
            PVRDMA_DOORBELL_BAR_BYTES, 0, errp)) {
        return false;
    }
    memory_region_init_alias(&s->user_doorbells, OBJECT(s),
                             "pvrdma-user-doorbells", &s->doorbell_ram,
                             RDMA_PAGE_BYTES,
                             PVRDMA_DOORBELL_BAR_BYTES - RDMA_PAGE_BYTES);
    memory_region_add_subregion(&s->doorbells, RDMA_PAGE_BYTES,
                                &s->user_doorbells);
    s->props.config.polled_doorbells =
        memory_region_get_ram_ptr(&s->doorbell_ram);
    return true;
}

bool pvrdma_pci_add_doorbells(PvrdmaPci *s, Error **errp)
{
    memory_region_init_io(&s->doorbells, OBJECT(s), &doorbell_ops, s,
                          "pvrdma-doorbells", PVRDMA_DOORBELL_BAR_BYTES);
    memory_region_enable_lockless_io(&s->doorbells);
    if (pvrdma_polls_doorbells(&s->props) && !add_ram(s, errp)) {
        return false;
    }
    pci_register_bar(PCI_DEVICE(s), PVRDMA_BAR_DOORBELLS,
                     PCI_BASE_ADDRESS_MEM_TYPE_64, &s->doorbells);
    if (kvm_enabled() && !s->props.verbs.device) {
        s->ioeventfds = pvrdma_pci_ioeventfds_new(s);
    }
    return true;
}
