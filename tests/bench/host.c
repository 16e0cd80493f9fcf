/*
 * The device's host in the benchmark. The lock and guest RAM are those of
 * QEMU's glue. It stands in for the main loop, and for a netdev that makes one
 * system call for each frame.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "bench.h"
#include "hw/rdma/soft/shm/shm_peers.h"
#include "hw/rdma/soft/soft_state.h"
#include "qemu_glue.h"

static const RdmaHostOps *qemu_ops;
static int cable_ends[2] = { -1, -1 };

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

static bool lock_shared(void *host)
{
    return qemu_ops->lock_shared(((SimNode *)host)->glue);
}

static void unlock_shared(void *host)
{
    qemu_ops->unlock_shared(((SimNode *)host)->glue);
}

static void dma_dirty(void *host, void *ram, size_t len)
{
    qemu_ops->dma_dirty(((SimNode *)host)->glue, ram, len);
}

static void ring_doorbell(SimNode *node, uint64_t offset, uint32_t value)
{
    glue_doorbell(node->glue, offset, value);
}

static int64_t now_ns(void *host G_GNUC_UNUSED)
{
    return bench_now_ns();
}

/* What a QP still sends once its peer has left. */
static void drop_frame(void *host G_GNUC_UNUSED,
                       const uint8_t *frame G_GNUC_UNUSED,
                       size_t len G_GNUC_UNUSED)
{
}

static RdmaBackend *new_backend(SimNode *node, RdmaHostOps *host_ops)
{
    node->glue = glue_new(node->ram, SIM_RAM_BASE, SIM_RAM_BYTES, &qemu_ops);
    glue_lock(node->glue);
    host_ops->lock = lock;
    host_ops->unlock = unlock;
    host_ops->lock_shared = lock_shared;
    host_ops->unlock_shared = unlock_shared;
    host_ops->dma_dirty = dma_dirty;
    host_ops->now_ns = now_ns;
    host_ops->set_timer = NULL;
    host_ops->port.send = drop_frame;
    return sim_new_soft_backend(node);
}

Driver *host_probe(SimNode *node)
{
    glue_set_device(node->glue, node->pv);
    sim_give_ram(node);
    return driver_probe(node, PVRDMA_ABI_VERSION);
}

Driver *host_start(const Options *options, int index)
{
    static const SimWorld world = { .new_backend = new_backend };
    RdmaSocketConfig cable = { .kind = RDMA_SOCKET_DATAGRAM,
                               .fd = cable_ends[index > 0] };
    SimNode *node;

    sim_properties.copies_once[index > 0] = options->copies_once;
    node = &sim_new(&world, index, NULL,
                    options->link == LINK_FABRIC ? options->directory : NULL)
                ->nodes[index > 0];
    node->link.mac[RDMA_MAC_BYTES - 1] = 1 + index;
    g_assert_true(cable.fd < 0 || pvrdma_port_attach(node->pv, &cable));
    return host_probe(node);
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

void host_add_silent_peers(SimNode *node, int count)
{
    for (int i = 0; i < count; i++) {
        FabricPeer *peer = sim_alloc(node->sim, sizeof(*peer));
        FabricMemory *memory = g_aligned_alloc0(
            2 * (size_t)FABRIC_RINGS, sizeof(FabricMemory), RDMA_PAGE_BYTES);

        *peer = (FabricPeer){ .mac = { 2, i } };
        for (int ring = 0; ring < FABRIC_RINGS; ring++) {
            peer->writers[ring].memory = memory++;
            peer->readers[ring].memory = memory++;
        }
        g_assert_true(
            rdma_soft_add_peer(&rdma_soft_of(sim_device(node))->shm, peer));
    }
}
