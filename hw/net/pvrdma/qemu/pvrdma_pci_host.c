/*
 * QEMU's RdmaHostOps.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "qemu/guest-random.h"
#include "qemu/log.h"
#include "qemu/main-loop.h"
#include "qemu/rcu.h"
#include "qemu/timer.h"
#include "pvrdma_pci_dma.h"
#include "pvrdma_pci_hooks.h"
#include "pvrdma_pci_host.h"
#include "pvrdma_pci_link.h"
#include "pvrdma_pci_lock.h"
#include "pvrdma_pci_netdev.h"
#include "pvrdma_pci_verbs.h"

static void leave_rcu(void *data G_GNUC_UNUSED)
{
    rcu_unregister_thread();
}

/* GLib makes the device's threads, so they register with RCU on first use. */
static void join_rcu(void)
{
    static GPrivate known = G_PRIVATE_INIT(leave_rcu);

    if (!g_private_get(&known) && !bql_locked()) {
        rcu_register_thread();
        g_private_set(&known, &known);
    }
}

static void host_lock(void *host)
{
    join_rcu();
    pvrdma_pci_lock(host);
}

static bool host_lock_shared(void *host)
{
    join_rcu();
    return rdma_share(&((PvrdmaPci *)host)->sharing);
}

static void host_unlock_shared(void *host)
{
    if (pvrdma_pci_unshare(host)) {
        qemu_bh_schedule(((PvrdmaPci *)host)->bh);
    }
}

static void host_dma_dirty(void *host G_GNUC_UNUSED, void *ram, size_t len)
{
    qemu_ram_written(ram, len);
}

static void host_hold_ram(void *host G_GNUC_UNUSED, bool hold)
{
    if (hold) {
        rcu_read_lock();
    } else {
        rcu_read_unlock();
    }
}

static void host_raise_vector(void *host, unsigned vector)
{
    qatomic_or(&((PvrdmaPci *)host)->raised_vectors, BIT(vector));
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

static void host_schedule(void *host)
{
    PvrdmaPci *s = host;

    /* A thread with frames due runs the device itself when it leaves. */
    if (bql_locked() || !qatomic_read(&s->frames_due)) {
        qemu_bh_schedule(s->bh);
    }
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
    .lock_shared = host_lock_shared,
    .unlock_shared = host_unlock_shared,
    .dma_map = pvrdma_pci_dma_map,
    .dma_dirty = host_dma_dirty,
    .adapter_wrote = pvrdma_pci_dma_adapter_wrote,
    .may_dma = pvrdma_pci_may_dma,
    .hold_ram = host_hold_ram,
    .ram_generation = pvrdma_pci_dma_generation,
    .raise_vector = host_raise_vector,
    .cancel_vectors = host_cancel_vectors,
    .now_ns = host_now_ns,
    .schedule = host_schedule,
    .port = { pvrdma_pci_link_state, pvrdma_pci_link_may_send,
              pvrdma_pci_link_send, pvrdma_pci_pass_frame },
    .announce_gid = pvrdma_pci_verbs_announce,
    .random = host_random,
    .log = host_log,
};
