/*
 * The device's host in the benchmark. The lock and guest RAM are those of
 * QEMU's glue. It stands in for the main loop, and for a netdev that makes one
 * system call for each frame.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <poll.h>

#include "bench.h"
#include "hw/rdma/soft/soft_backend.h"
#include "hw/rdma/soft/soft_peers.h"
#include "qemu_glue.h"

#define FRAMES_PER_SERVICE 32
#define SERVICES_PER_CLOCK 64

static const RdmaHostOps *qemu_ops;
static int cable_ends[2] = { -1, -1 };
static int cable = -1;
static GQueue unsent;
static int64_t deadline = RDMA_NEVER; /* atomic */
static int scheduled; /* atomic */

void host_make_cable(void)
{
    g_assert_no_errno(
        socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, cable_ends));
}

static void lock(void *host)
{
    qemu_ops->lock(((SimNode *)host)->glue);
}

static void unlock(void *host)
{
    qemu_ops->unlock(((SimNode *)host)->glue);
}

static void *dma_map(void *host, uint64_t addr, size_t *len, bool write)
{
    return qemu_ops->dma_map(((SimNode *)host)->glue, addr, len, write);
}

static void dma_dirty(void *host, size_t len)
{
    qemu_ops->dma_dirty(((SimNode *)host)->glue, len);
}

static void ring_doorbell(SimNode *node, uint64_t offset, uint32_t value)
{
    glue_doorbell(node->glue, offset, value);
}

static int64_t now_ns(void *host G_GNUC_UNUSED)
{
    return bench_now_ns();
}

static void set_timer(void *host G_GNUC_UNUSED, int64_t deadline_ns)
{
    __atomic_store_n(&deadline, deadline_ns, __ATOMIC_RELAXED);
}

static void schedule(void *host G_GNUC_UNUSED)
{
    __atomic_store_n(&scheduled, true, __ATOMIC_RELAXED);
}

static bool send_frame(void *host G_GNUC_UNUSED, const uint8_t *frame,
                       size_t len)
{
    if (unsent.length || send(cable, frame, len, 0) < 0) {
        g_queue_push_tail(&unsent, g_bytes_new(frame, len));
    }
    return !unsent.length;
}

static RdmaBackend *new_backend(SimNode *node, RdmaHostOps *host_ops)
{
    char *error = NULL;
    RdmaBackend *backend = rdma_soft_new(node->sim->fabric, &error);

    g_assert_cmpstr(error, ==, NULL);
    node->glue = glue_new(node->ram, SIM_RAM_BASE, SIM_RAM_BYTES, &qemu_ops);
    glue_lock(node->glue);
    host_ops->lock = lock;
    host_ops->unlock = unlock;
    host_ops->dma_map = dma_map;
    host_ops->dma_dirty = dma_dirty;
    host_ops->now_ns = now_ns;
    host_ops->set_timer = set_timer;
    host_ops->schedule = schedule;
    host_ops->send_frame = send_frame;
    return backend;
}

Driver *host_start(const Options *options, int index)
{
    static const SimWorld world = { .new_backend = new_backend };
    Sim *sim =
        sim_new(&world, index, NULL,
                options->link == LINK_FABRIC ? options->directory : NULL);
    SimNode *node = &sim->nodes[index > 0];

    glue_set_device(node->glue, node->pv);
    cable = cable_ends[index > 0];
    node->link.mac[RDMA_MAC_BYTES - 1] = 1 + index;
    return driver_probe(node, PVRDMA_ABI_VERSION);
}

void host_begin(Driver *driver, unsigned peers)
{
    SimNode *node = driver->node;

    while (sim_stat(node, "fabric_joins") - sim_stat(node, "fabric_leaves") <
           peers) {
        unlock(node);
        g_usleep(1000);
        glue_lock(node->glue);
    }
    node->doorbell = ring_doorbell;
    unlock(node);
}

static void serve_cable(SimNode *node)
{
    static uint8_t frame[FRAME_BYTES];
    bool was_full = unsent.length;
    ssize_t got;
    size_t len;

    while (unsent.length) {
        const void *data = g_bytes_get_data(unsent.head->data, &len);

        if (send(cable, data, len, 0) < 0) {
            break;
        }
        g_bytes_unref(g_queue_pop_head(&unsent));
    }
    if (was_full && !unsent.length) {
        glue_lock(node->glue);
        pvrdma_link_ready(node->pv);
        unlock(node);
    }
    for (int i = 0; i < FRAMES_PER_SERVICE &&
                    (got = recv(cable, frame, sizeof(frame), 0)) > 0;
         i++) {
        glue_lock(node->glue);
        pvrdma_receive_frame(node->pv, frame, got);
        unlock(node);
    }
}

static void run_if_due(SimNode *node, bool read_clock)
{
    if (__atomic_load_n(&scheduled, __ATOMIC_RELAXED) ||
        (read_clock &&
         bench_now_ns() >= __atomic_load_n(&deadline, __ATOMIC_RELAXED))) {
        glue_lock(node->glue);
        __atomic_store_n(&scheduled, false, __ATOMIC_RELAXED);
        pvrdma_run(node->pv);
        unlock(node);
    }
}

void host_service(SimNode *node)
{
    static __thread unsigned calls;

    if (cable >= 0) {
        serve_cable(node);
    }
    run_if_due(node, ++calls % SERVICES_PER_CLOCK == 0);
}

void host_idle(SimNode *node, int socket)
{
    struct pollfd news = { .fd = socket, .events = POLLIN };

    while (!poll(&news, 1, cable >= 0 ? 0 : 10)) {
        for (int i = 0; i < SERVICES_PER_CLOCK; i++) {
            host_service(node);
        }
    }
}

void host_check_link(SimNode *node, Link link)
{
    static const char *const counters[] = {
        [LINK_FABRIC] = "fabric_tx_packets",
        [LINK_LOOPBACK] = "loopback_packets",
        [LINK_SOCKET] = "tx_packets",
    };

    glue_lock(node->glue);
    for (Link each = 0; each < G_N_ELEMENTS(counters); each++) {
        g_assert_cmpint(sim_stat(node, counters[each]) > 0, ==, each == link);
    }
    unlock(node);
}

static FabricMemory *new_ring(void)
{
    return g_aligned_alloc0(1, sizeof(FabricMemory), RDMA_PAGE_BYTES);
}

static void add_peer(SimNode *node, const uint8_t *mac, FabricMemory *out,
                     FabricMemory *in)
{
    FabricPeer *peer = sim_alloc(node->sim, sizeof(*peer));

    memcpy(peer->mac, mac, sizeof(peer->mac));
    peer->writer.memory = out;
    peer->reader.memory = in;
    g_assert_true(
        rdma_soft_add_peer((SoftBackend *)sim_device(node)->backend, peer));
}

void host_link(SimNode *a, SimNode *b)
{
    FabricMemory *there = new_ring(), *back = new_ring();

    add_peer(a, b->link.mac, there, back);
    add_peer(b, a->link.mac, back, there);
}

void host_add_silent_peers(SimNode *node, int count)
{
    for (int i = 0; i < count; i++) {
        add_peer(node, (uint8_t[RDMA_MAC_BYTES]){ 2, i }, new_ring(),
                 new_ring());
    }
}
