/*
 * Entering and leaving the device, and QEMU's RdmaHostOps.
 *
 * QEMU's threads enter with or without the BQL. The core calls the operations
 * with the device lock, from those threads and its own.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "qemu/error-report.h"
#include "qemu/guest-random.h"
#include "qemu/log.h"
#include "qemu/main-loop.h"
#include "qemu/rcu.h"
#include "qemu/timer.h"
#include "pvrdma_pci.h"

bool pvrdma_pci_enter(PvrdmaPci *s)
{
    bool took_bql;

    qemu_rec_mutex_lock(&s->lock);
    took_bql = !s->busy && !s->unplugged && !pvrdma_pci_dma_is_allowed(s->dma);
    if (took_bql) {
        qemu_rec_mutex_unlock(&s->lock);
        bql_lock();
        qemu_rec_mutex_lock(&s->lock);
    }
    if (s->busy || s->unplugged || !s->core) {
        qemu_rec_mutex_unlock(&s->lock);
        if (took_bql) {
            bql_unlock();
        }
        return false;
    }
    s->busy = true;
    s->took_bql = took_bql;
    return true;
}

/* A message goes where the guest chose, so none is sent from in the core. */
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
    }
}

static bool needs_bql(const PvrdmaPci *s)
{
    return s->raised_vectors || s->vectors_cancelled || s->frames_due;
}

static void release(PvrdmaPci *s)
{
    pvrdma_pci_throttle_wake(&s->throttle, pvrdma_progress(s->core));
    s->busy = false;
    qemu_rec_mutex_unlock(&s->lock);
}

static void leave_with_bql(PvrdmaPci *s)
{
    pvrdma_pci_link_flush(s);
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
        pvrdma_run(s->core);
        leave_with_bql(s);
    }
}

/* Under KVM a doorbell comes without the BQL, and seldom needs it. */
void pvrdma_pci_leave(PvrdmaPci *s)
{
    bool unfinished = needs_bql(s), took_bql = s->took_bql;

    if (bql_locked()) {
        leave_with_bql(s);
        if (took_bql) {
            bql_unlock();
        }
        return;
    }
    release(s);
    if (unfinished) {
        pvrdma_pci_run(s);
    }
}

static void leave_rcu(void *data G_GNUC_UNUSED)
{
    rcu_unregister_thread();
}

void pvrdma_pci_lock(PvrdmaPci *s)
{
    qemu_rec_mutex_lock(&s->lock);
}

/* A backend's threads are GLib's, so QEMU first hears of them here. */
static void host_lock(void *host)
{
    static GPrivate known = G_PRIVATE_INIT(leave_rcu);

    if (!bql_locked() && !g_private_get(&known)) {
        rcu_register_thread();
        g_private_set(&known, &known);
    }
    pvrdma_pci_lock(host);
}

void pvrdma_pci_unlock(void *host)
{
    PvrdmaPci *s = host;

    if (s->unplugged) {
        qemu_rec_mutex_unlock(&s->lock);
        return;
    }
    if (needs_bql(s)) {
        qemu_bh_schedule(s->bh);
    }
    if (s->core) {
        pvrdma_pci_throttle_wake(&s->throttle, pvrdma_progress(s->core));
    }
    qemu_rec_mutex_unlock(&s->lock);
}

static void *host_dma_map(void *host, uint64_t addr, size_t *len, bool write)
{
    return pvrdma_pci_dma_map(((PvrdmaPci *)host)->dma, addr, len, write);
}

static void host_dma_dirty(void *host, size_t len)
{
    pvrdma_pci_dma_dirty(((PvrdmaPci *)host)->dma, len);
}

static bool host_may_dma(void *host)
{
    return pvrdma_pci_dma_is_allowed(((PvrdmaPci *)host)->dma);
}

static void host_hold_ram(void *host G_GNUC_UNUSED, bool hold)
{
    if (hold) {
        rcu_read_lock();
    } else {
        rcu_read_unlock();
    }
}

static uint64_t host_ram_generation(void *host)
{
    return pvrdma_pci_dma_generation(((PvrdmaPci *)host)->dma);
}

static void host_raise_vector(void *host, unsigned vector)
{
    ((PvrdmaPci *)host)->raised_vectors |= BIT(vector);
}

static void host_cancel_vectors(void *host)
{
    PvrdmaPci *s = host;

    s->raised_vectors = 0;
    s->vectors_cancelled = true;
}

static int64_t host_now_ns(void *host G_GNUC_UNUSED)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static void host_set_timer(void *host, int64_t deadline_ns)
{
    PvrdmaPci *s = host;

    if (deadline_ns == RDMA_NEVER) {
        timer_del(s->timer);
    } else {
        timer_mod(s->timer, deadline_ns);
    }
}

static void host_schedule(void *host)
{
    PvrdmaPci *s = host;

    /*
     * A vCPU that is busy polling, or has frames to send, calls pvrdma_pci_run
     * as soon as it leaves the device. Waking the main loop too would waste
     * time.
     */
    if (!(bql_locked() ? s->busy_polling : s->frames_due)) {
        qemu_bh_schedule(s->bh);
    }
}

static bool host_may_send(void *host)
{
    ((PvrdmaPci *)host)->frames_due |= !bql_locked();
    return bql_locked();
}

static uint32_t host_random(void *host G_GNUC_UNUSED)
{
    uint32_t value;

    qemu_guest_getrandom_nofail(&value, sizeof(value));
    return value;
}

static void host_log(void *host, RdmaLogKind kind, const char *message)
{
    if (kind == RDMA_LOG_WARNING) {
        warn_report("%s: %s", pvrdma_pci_name(host), message);
    } else {
        qemu_log_mask(LOG_GUEST_ERROR, "%s: %s\n", pvrdma_pci_name(host),
                      message);
    }
}

const RdmaHostOps pvrdma_pci_host_ops = {
    .lock = host_lock,
    .unlock = pvrdma_pci_unlock,
    .dma_map = host_dma_map,
    .dma_dirty = host_dma_dirty,
    .may_dma = host_may_dma,
    .hold_ram = host_hold_ram,
    .ram_generation = host_ram_generation,
    .raise_vector = host_raise_vector,
    .cancel_vectors = host_cancel_vectors,
    .now_ns = host_now_ns,
    .set_timer = host_set_timer,
    .schedule = host_schedule,
    .link_state = pvrdma_pci_link_state,
    .may_send = host_may_send,
    .send_frame = pvrdma_pci_link_send,
    .send_while_paused = pvrdma_pci_link_send_paused,
    .announce_gid = pvrdma_pci_verbs_announce,
    .random = host_random,
    .log = host_log,
};
