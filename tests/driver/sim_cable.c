/*
 * The simulated world: a simulated clock, and a cable.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "sim_internal.h"

#define CABLE_NS 1000
#define MAX_REORDER_NS 20000

typedef struct Frame {
    int64_t arrival;
    SimNode *from;
    size_t len;
    SimBurst burst; /* no packets: a frame */
    uint8_t data[];
} Frame;

/* Exactly sized and soon freed, so that ASan sees overruns and stale use. */
static void *dma_map(void *host, uint64_t addr, size_t *len, bool write)
{
    SimNode *node = host;
    size_t misalignment = addr % sizeof(uint64_t);
    uint8_t **copy =
        write ? &node->mapping : &node->views[node->view_count++ % SIM_VIEWS];

    node->dma_accesses++;
    g_assert_cmpuint(*len, >, 0);
    g_clear_pointer(copy, g_free);
    if (addr - SIM_RAM_BASE >= SIM_RAM_BYTES ||
        node->dma_accesses == node->failing_access) {
        return NULL;
    }
    *len = MIN(*len, RDMA_PAGE_BYTES - (addr & RDMA_PAGE_MASK));
    *copy = g_malloc(misalignment + *len);
    if (write) {
        node->mapping_addr = addr;
        node->mapping_len = *len;
    }
    memcpy(*copy + misalignment, sim_ram(node, addr), *len);
    if (node->dma_accesses == node->raced_access) {
        *(uint8_t *)sim_ram(node, addr + node->raced_offset % *len) ^=
            node->raced_bits;
    }
    return *copy + misalignment;
}

static void dma_dirty(void *host, void *ram, size_t len)
{
    SimNode *node = host;

    if ((uintptr_t)ram - (uintptr_t)node->ram < SIM_RAM_BYTES) {
        return;
    }
    g_assert_true(ram == node->mapping + node->mapping_addr % sizeof(uint64_t));
    g_assert_cmpuint(len, <=, node->mapping_len);
    memcpy(sim_ram(node, node->mapping_addr), ram, len);
}

static bool chance(Sim *sim, double probability)
{
    return probability > 0 && g_rand_double(sim->rand) < probability;
}

/* Frames with one arrival time keep their order. */
static int compare_frames(const void *a, const void *b,
                          void *unused G_GNUC_UNUSED)
{
    const Frame *left = a, *right = b;

    return (left->arrival > right->arrival) - (left->arrival < right->arrival);
}

static void launch(SimNode *node, const SimBurst *burst, const uint8_t *data,
                   size_t len)
{
    Sim *sim = node->sim;
    Frame *frame;

    if (node->cable_busy_until - sim->now > sim->queue_ns) {
        return;
    }
    node->cable_busy_until = MAX(node->cable_busy_until, sim->now) +
                             (int64_t)(sim->ns_per_byte * len);
    frame = g_malloc(sizeof(*frame) + len);
    *frame =
        (Frame){ .arrival = node->cable_busy_until + sim->delay_ns + CABLE_NS,
                 .from = node,
                 .len = len };
    if (burst) {
        frame->burst = *burst;
    }
    memcpy(frame->data, data, len);
    if (chance(sim, sim->reordering)) {
        frame->arrival += g_rand_int_range(sim->rand, 1, MAX_REORDER_NS);
    }
    g_sequence_insert_sorted(sim->cable, frame, compare_frames, NULL);
    node->frames_in_flight++;
}

void sim_cable_carry(SimNode *from, const SimBurst *burst, const uint8_t *data,
                     size_t len)
{
    Sim *sim = from->sim;

    if (!sim->cut && !chance(sim, sim->loss)) {
        launch(from, burst, data, len);
        if (chance(sim, sim->duplication)) {
            launch(from, burst, data, len);
        }
    }
}

void sim_cable_send(void *host, const uint8_t *frame, size_t len)
{
    SimNode *node = host;
    Sim *sim = node->sim;

    if (sim->recording || sim->cut) {
        g_queue_push_tail(&sim->recorded, g_bytes_new(frame, len));
    }
    sim_cable_carry(node, NULL, frame, len);
    node->link.full = node->frames_in_flight >= sim->link_capacity;
}

RoceInterface sim_interface(const SimNode *node)
{
    RoceInterface interface = { 0 };

    memcpy(interface.mac, node->link.mac, RDMA_MAC_BYTES);
    return interface;
}

void sim_set_icrc(uint8_t *frame, size_t len)
{
    size_t ip = roce_network_offset(frame, len), end = len - ROCE_ICRC_BYTES;
    uint32_t icrc = GUINT32_TO_LE(roce_icrc(frame + ip, end - ip));

    memcpy(frame + end, &icrc, sizeof(icrc));
}

bool sim_deliver(SimNode *node, const uint8_t *frame, size_t len)
{
    return pvrdma_port_receive(node->pv, frame, 0, len);
}

bool sim_cable_land(Sim *sim, int64_t deadline)
{
    GSequenceIter *place = g_sequence_get_begin_iter(sim->cable);
    Frame *frame = g_sequence_iter_is_end(place) ? NULL : g_sequence_get(place);
    SimNode *from;

    if (!frame || frame->arrival > deadline) {
        return false;
    }
    from = frame->from;
    sim->now = MAX(sim->now, frame->arrival);
    if (frame->burst.pkt.packets) {
        sim_rings_put(sim_other(from), &frame->burst, frame->data);
    } else {
        sim_deliver(sim_other(from), frame->data, frame->len);
    }
    g_sequence_remove(place);
    if (--from->frames_in_flight < sim->link_capacity && from->link.full) {
        from->link.full = false;
        pvrdma_link_changed(from->pv, false);
    }
    return true;
}

static bool step(Sim *sim, int64_t deadline)
{
    SimNode *timed = &sim->nodes[sim->nodes[1].timer < sim->nodes[0].timer];

    for (SimNode *node = sim->nodes; node < sim->nodes + 2; node++) {
        sim_rings_collect(node);
        if (sim_rings_serve(node) || sim_shm_serve(node)) {
            return true;
        }
    }
    /* Like a socket, this hands over all that has arrived in one go. */
    if (sim_cable_land(sim, sim->now)) {
        return true;
    }
    for (SimNode *node = sim->nodes; node < sim->nodes + 2; node++) {
        if (node->scheduled) {
            node->scheduled = false;
            pvrdma_run(node->pv);
            return true;
        }
    }
    if (sim_cable_land(sim, MIN(deadline, timed->timer))) {
        return true;
    }
    if (timed->timer > deadline) {
        return false;
    }
    sim->now = MAX(sim->now, timed->timer);
    timed->timer = RDMA_NEVER;
    timed->scheduled = true;
    return true;
}

static void settle(Sim *sim)
{
    while (step(sim, sim->now) ||
           (!g_sequence_is_empty(sim->cable) &&
            step(sim, sim->now + CABLE_NS + MAX_REORDER_NS))) {
    }
}

static RdmaBackend *new_backend(SimNode *node, RdmaHostOps *host_ops)
{
    host_ops->dma_map = dma_map;
    host_ops->dma_dirty = dma_dirty;
    return sim_new_soft_backend(node);
}

const SimWorld sim_simulated_world = { new_backend, step, settle, NULL };
