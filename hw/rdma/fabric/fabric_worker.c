/*
 * The fabric's thread: when it serves the rings, spins on them, or sleeps.
 *
 * A vCPU that polls a CQ serves the rings itself, and a thread beside it would
 * only take its processor. So while the guest polls, the thread wakes only as a
 * watchdog, and peers do not notify it. Otherwise it serves while traffic
 * flows, spins a little longer, asks its peers to notify it, and sleeps. Where
 * it may not reach guest memory, it has the host's own thread serve instead.
 *
 * The thread holds the device lock except while it spins or sleeps. The soft
 * backend calls the rest with that lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>

#include "fabric_internal.h"

#define SPIN_US 30
/* Long enough for the host to move this thread off a sender's processor. */
#define BULK_SPIN_US 1000
/* The longest that the thread serves rings before it looks at its sockets. */
#define BUDGET_US 500

typedef struct Watched {
    const uint32_t *word;
    uint32_t value;
} Watched;

typedef struct Worker {
    GSource source;
    Fabric *fabric;
} Worker;

bool rdma_fabric_is_ready(const Fabric *fabric, FabricPeer *peer)
{
    return fabric->wanted &&
           rdma_fabric_peer_is_ready(peer, fabric->ops->has_output(peer));
}

static bool any_ready(const Fabric *fabric)
{
    const GPtrArray *peers = fabric->peers;

    for (unsigned i = 0; i < peers->len; i++) {
        if (rdma_fabric_is_ready(fabric, peers->pdata[i])) {
            return true;
        }
    }
    return false;
}

static void enable_notify(const Fabric *fabric, bool ask)
{
    const GPtrArray *peers = fabric->peers;

    for (unsigned i = 0; i < peers->len; i++) {
        FabricPeer *peer = peers->pdata[i];

        __atomic_store_n(&peer->reader.memory->reader_asleep, ask,
                         __ATOMIC_RELAXED);
        __atomic_store_n(&peer->writer.memory->writer_asleep,
                         ask && fabric->ops->has_output(peer),
                         __ATOMIC_RELAXED);
    }
    /* Pairs with the fence in the peer's rdma_fabric_peer_notify. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static bool any_changed(const Watched *watched, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (__atomic_load_n(watched[i].word, __ATOMIC_RELAXED) !=
            watched[i].value) {
            return true;
        }
    }
    return false;
}

/* Lets go of the lock meanwhile. Only this thread unmaps the rings. */
static void spin_on_rings(Fabric *fabric, int64_t deadline_us)
{
    const GPtrArray *peers = fabric->peers;
    RDMA_UNINITIALIZED Watched watched[2 * FABRIC_MAX_PEERS];
    size_t count = 0;

    for (unsigned i = 0; i < peers->len; i++) {
        FabricPeer *peer = peers->pdata[i];
        const uint32_t *stamp = rdma_fabric_next_stamp(&peer->reader);

        watched[count++] =
            (Watched){ stamp, __atomic_load_n(stamp, __ATOMIC_RELAXED) };
        if (fabric->ops->has_output(peer)) {
            watched[count++] = (Watched){ &peer->writer.memory->consumed,
                                          peer->writer.consumed };
        }
    }
    if (any_ready(fabric)) {
        return;
    }
    rdma_fabric_unlock(fabric);
    while (!any_changed(watched, count) &&
           g_get_monotonic_time() < deadline_us) {
    }
    rdma_fabric_lock(fabric);
}

/* Totals over all rings, of which only differences mean anything. */
typedef struct Traffic {
    uint32_t slots;
    uint32_t bytes;
} Traffic;

static Traffic count_traffic(const Fabric *fabric)
{
    Traffic total = { 0 };

    for (unsigned i = 0; i < fabric->peers->len; i++) {
        const FabricPeer *peer = fabric->peers->pdata[i];

        total.slots += peer->reader.consumed + peer->writer.produced;
        total.bytes += peer->reader.bytes + peer->writer.data_head;
    }
    return total;
}

static bool guest_is_polling(Fabric *fabric, int64_t now_us, bool polled)
{
    uint32_t slots = count_traffic(fabric).slots;
    bool busy = slots != fabric->slots_seen, armed = fabric->armed;

    fabric->slots_seen = slots;
    fabric->armed = false;
    if (fabric->activity == FABRIC_GUEST_POLLING) {
        rdma_poll_backoff_update(&fabric->backoff, !polled && any_ready(fabric),
                                 now_us);
    }
    return polled && busy && !armed &&
           rdma_poll_backoff_is_over(&fabric->backoff, now_us);
}

bool rdma_fabric_delegate(Fabric *fabric)
{
    if (fabric->ops->may_serve(fabric->owner)) {
        return false;
    }
    if (any_ready(fabric)) {
        fabric->delegated = true;
        fabric->ops->schedule(fabric->owner);
    }
    return true;
}

void rdma_fabric_run(Fabric *fabric)
{
    if (fabric && fabric->delegated) {
        fabric->ops->serve(fabric->owner);
        fabric->delegated = any_ready(fabric);
        if (fabric->delegated) {
            fabric->ops->schedule(fabric->owner);
        }
    }
}

/* Returns when to look again: 0 at once, -1 when woken. */
static int64_t run_budget(Fabric *fabric)
{
    int64_t now = g_get_monotonic_time(), end = now + BUDGET_US;

    for (; now < end; now = g_get_monotonic_time()) {
        bool polled = fabric->polled;
        bool guest_polling = guest_is_polling(fabric, now, polled);

        fabric->polled = false;
        if (fabric->activity == FABRIC_ASLEEP) {
            enable_notify(fabric, false);
        }
        fabric->activity = guest_polling ? FABRIC_GUEST_POLLING : FABRIC_AWAKE;
        if (guest_polling) {
            return now + RDMA_POLL_WATCHDOG_US;
        }
        if (!fabric->ops->may_serve(fabric->owner)) {
            fabric->activity = FABRIC_ASLEEP;
            enable_notify(fabric, true);
            rdma_fabric_delegate(fabric);
            return -1;
        }
        if (any_ready(fabric)) {
            uint32_t bytes = count_traffic(fabric).bytes;

            fabric->ops->serve(fabric->owner);
            bytes = count_traffic(fabric).bytes - bytes;
            /* This also sends the guest's interrupts on their way. */
            rdma_fabric_unlock(fabric);
            rdma_fabric_lock(fabric);
            fabric->spin_until_us =
                polled ? 0 :
                         MAX(fabric->spin_until_us,
                             g_get_monotonic_time() +
                                 (bytes >= FABRIC_RUN_BYTES ? BULK_SPIN_US :
                                                              SPIN_US));
        } else if (now < fabric->spin_until_us) {
            spin_on_rings(fabric, MIN(fabric->spin_until_us, end));
        } else {
            fabric->activity = FABRIC_ASLEEP;
            enable_notify(fabric, true);
            if (!any_ready(fabric)) {
                return -1;
            }
        }
    }
    return 0;
}

void rdma_fabric_work(Fabric *fabric)
{
    int64_t next;

    rdma_fabric_lock(fabric);
    if (fabric->reap_pending) {
        fabric->reap_pending = false;
        rdma_fabric_unlock(fabric);
        rdma_fabric_reap(fabric);
        rdma_fabric_lock(fabric);
    }
    next = run_budget(fabric);
    g_source_set_ready_time(fabric->worker, fabric->reap_pending ? 0 : next);
    rdma_fabric_unlock(fabric);
}

static void wake(Fabric *fabric)
{
    g_source_set_ready_time(fabric->worker, 0);
}

void rdma_fabric_kick(Fabric *fabric, FabricUrgency urgency)
{
    if (fabric && urgency == FABRIC_NOW) {
        fabric->reap_pending = true;
        wake(fabric);
    } else if (fabric && fabric->activity == FABRIC_ASLEEP) {
        wake(fabric);
    }
}

void rdma_fabric_guest_polled(Fabric *fabric)
{
    if (fabric) {
        fabric->polled = true;
    }
}

void rdma_fabric_guest_armed(Fabric *fabric)
{
    if (fabric) {
        fabric->armed = true;
        if (fabric->activity == FABRIC_GUEST_POLLING) {
            wake(fabric);
        }
    }
}

static gboolean dispatch(GSource *source, GSourceFunc callback G_GNUC_UNUSED,
                         void *data G_GNUC_UNUSED)
{
    rdma_fabric_work(((Worker *)source)->fabric);
    return G_SOURCE_CONTINUE;
}

Fabric *rdma_fabric_new(const char *directory, const FabricOps *ops,
                        void *owner, char **error)
{
    Fabric *fabric;
    int fd = -1;

    if (g_mkdir_with_parents(directory, 0700) ||
        access(directory, R_OK | W_OK | X_OK) ||
        (fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
        *error = g_strdup_printf("fabric=%s must be a directory that QEMU can "
                                 "write to: %s",
                                 directory, g_strerror(errno));
        return NULL;
    }
    fabric = g_new0(Fabric, 1);
    fabric->ops = ops;
    fabric->owner = owner;
    fabric->peers = g_ptr_array_new();
    fabric->path = g_strdup(directory);
    fabric->directory = fd;
    fabric->listener = -1;
    return fabric;
}

void rdma_fabric_start(Fabric *fabric)
{
    static GSourceFuncs funcs = { .dispatch = dispatch };

    if (fabric) {
        rdma_loop_start(&fabric->loop, "pvrdma-fabric");
        fabric->worker = g_source_new(&funcs, sizeof(Worker));
        ((Worker *)fabric->worker)->fabric = fabric;
        g_source_attach(fabric->worker, fabric->loop.context);
    }
}

void rdma_fabric_free(Fabric *fabric)
{
    if (!fabric) {
        return;
    }
    rdma_loop_stop(&fabric->loop);
    rdma_fabric_leave(fabric);
    g_clear_pointer(&fabric->worker, g_source_unref);
    rdma_loop_destroy(&fabric->loop);
    close(fabric->directory);
    g_ptr_array_unref(fabric->peers);
    g_free(fabric->path);
    g_free(fabric);
}
