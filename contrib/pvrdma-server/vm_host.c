/*
 * The server's RdmaHostOps.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm_host.h"

#include <sys/random.h>

#include "log.h"
#include "monitor.h"
#include "vm_lock.h"
#include "vm_net.h"

static void host_lock(void *host)
{
    vm_lock(host);
}

static void host_unlock(void *host)
{
    vm_leave(host);
}

static bool host_lock_shared(void *host)
{
    vm_locked = host;
    return rdma_share(&((Vm *)host)->sharing);
}

static void host_unlock_shared(void *host)
{
    vm_unshare(host, true);
    vm_send_vectors(host);
}

/* The ranges are all the RAM that there is. */
static void *dma_map(void *host G_GNUC_UNUSED, uint64_t addr G_GNUC_UNUSED,
                     size_t *len G_GNUC_UNUSED, bool write G_GNUC_UNUSED)
{
    return NULL;
}

static void dma_dirty(void *host G_GNUC_UNUSED, void *ram G_GNUC_UNUSED,
                      size_t len G_GNUC_UNUSED)
{
}

static bool always(void *host G_GNUC_UNUSED)
{
    return true;
}

static void hold_ram(void *host, bool hold)
{
    (hold ? g_rw_lock_reader_lock :
            g_rw_lock_reader_unlock)(&((Vm *)host)->ram_holders);
}

static uint64_t ram_generation(void *host)
{
    return ((Vm *)host)->ram_generation;
}

static void raise_vector(void *host, unsigned vector)
{
    __atomic_fetch_or(&((Vm *)host)->raised_vectors, 1U << vector,
                      __ATOMIC_SEQ_CST);
}

static void cancel_vectors(void *host)
{
    RDMA_STORE(((Vm *)host)->raised_vectors, 0);
    RDMA_STORE(((Vm *)host)->unrouted_vectors, 0);
}

static int64_t now_ns(void *host G_GNUC_UNUSED)
{
    return rdma_monotonic_ns();
}

/*
 * The engine does all DMA and sending, so only rewrites need the VM's thread.
 */
static void schedule(void *host)
{
    RDMA_STORE(((Vm *)host)->rewrites_due, true);
    vm_wake(host);
}

static void link_state(void *host, RdmaLinkState *state)
{
    *state = ((Vm *)host)->link;
}

static void announce_gid(void *host, const char *interface, const RdmaGid *gid,
                         bool bound)
{
    monitor_announce_gid(((Vm *)host)->server->monitor, interface, gid, bound);
}

static uint32_t random_word(void *host G_GNUC_UNUSED)
{
    uint32_t value;

    if (getentropy(&value, sizeof(value))) {
        g_error("the kernel gives no random bytes");
    }
    return value;
}

static void log_for_device(void *host, RdmaLogKind kind, const char *message)
{
    const Vm *vm = host;

    if (kind == RDMA_LOG_WARNING || vm->server->logs_guest_errors) {
        log_message(vm->config->name, "%s", message);
    }
}

const RdmaHostOps vm_host_ops = {
    .lock = host_lock,
    .unlock = host_unlock,
    .lock_shared = host_lock_shared,
    .unlock_shared = host_unlock_shared,
    .dma_map = dma_map,
    .dma_dirty = dma_dirty,
    .may_dma = always,
    .hold_ram = hold_ram,
    .ram_generation = ram_generation,
    .raise_vector = raise_vector,
    .cancel_vectors = cancel_vectors,
    .now_ns = now_ns,
    .schedule = schedule,
    /* The socket stays attached, so the core never calls `send`. */
    .port = { link_state, always, NULL, vm_net_pass_frame },
    .announce_gid = announce_gid,
    .random = random_word,
    .log = log_for_device,
};
