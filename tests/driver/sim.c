/*
 * The simulated host.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "sim.h"

#include <sys/mman.h>

#include "hw/rdma/soft/soft_backend.h"

#define RAM_BYTES ((size_t)SIM_RAM_PAGES * RDMA_PAGE_BYTES)
#define CABLE_NS 1000
#define MAX_REORDER_NS 20000
/* Odd, so that stepping by it visits every page once. */
#define PAGE_STRIDE 40503U

typedef struct Frame {
    int64_t arrival;
    SimNode *from;
    size_t len;
    uint8_t data[];
} Frame;

void *sim_ram(SimNode *node, uint64_t addr)
{
    g_assert_cmpuint(addr - SIM_RAM_BASE, <, RAM_BYTES);
    return node->ram + (addr - SIM_RAM_BASE);
}

uint64_t sim_new_page(SimNode *node)
{
    uint64_t page = ++node->pages_used * PAGE_STRIDE % SIM_RAM_PAGES;

    g_assert_cmpuint(node->pages_used, <, SIM_RAM_PAGES);
    return SIM_RAM_BASE + page * RDMA_PAGE_BYTES;
}

/* Exactly sized and freed at once, so that ASan sees overruns and stale use. */
static void *dma_map(void *host, uint64_t addr, size_t *len, bool write)
{
    SimNode *node = host;
    size_t misalignment = addr % sizeof(uint64_t);

    node->dma_accesses++;
    g_assert_cmpuint(*len, >, 0);
    g_clear_pointer(&node->mapping, g_free);
    if (addr - SIM_RAM_BASE >= RAM_BYTES) {
        return NULL;
    }
    *len = MIN(*len, RDMA_PAGE_BYTES - (addr & RDMA_PAGE_MASK));
    node->mapping = g_malloc(misalignment + *len);
    node->mapping_addr = addr;
    node->mapping_len = *len;
    node->mapping_writable = write;
    return memcpy(node->mapping + misalignment, sim_ram(node, addr), *len);
}

static void dma_dirty(void *host, size_t len)
{
    SimNode *node = host;

    g_assert_true(node->mapping_writable);
    g_assert_cmpuint(len, <=, node->mapping_len);
    memcpy(sim_ram(node, node->mapping_addr),
           node->mapping + node->mapping_addr % sizeof(uint64_t), len);
}

static void raise_vector(void *host, unsigned vector)
{
    ((SimNode *)host)->vectors[vector]++;
}

static void cancel_vectors(void *host)
{
    SimNode *node = host;

    memset(node->vectors, 0, sizeof(node->vectors));
}

static int64_t now_ns(void *host)
{
    return ((SimNode *)host)->sim->now;
}

static void set_timer(void *host, int64_t deadline_ns)
{
    ((SimNode *)host)->timer = deadline_ns;
}

static void schedule(void *host)
{
    ((SimNode *)host)->scheduled = true;
}

static void link_state(void *host, RdmaLinkState *state)
{
    *state = ((SimNode *)host)->link;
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

static void launch(SimNode *node, const uint8_t *data, size_t len)
{
    Sim *sim = node->sim;
    Frame *frame = g_malloc(sizeof(*frame) + len);

    *frame = (Frame){ sim->now + CABLE_NS, node, len };
    memcpy(frame->data, data, len);
    if (chance(sim, sim->reordering)) {
        frame->arrival += g_rand_int_range(sim->rand, 1, MAX_REORDER_NS);
    }
    g_sequence_insert_sorted(sim->cable, frame, compare_frames, NULL);
    node->frames_in_flight++;
}

static bool send_frame(void *host, const uint8_t *data, size_t len)
{
    SimNode *node = host;
    Sim *sim = node->sim;

    if (sim->recording || sim->cut) {
        g_queue_push_tail(&sim->recorded, g_bytes_new(data, len));
    }
    if (!sim->cut && !chance(sim, sim->loss)) {
        launch(node, data, len);
        if (chance(sim, sim->duplication)) {
            launch(node, data, len);
        }
    }
    node->link_full = node->frames_in_flight >= sim->link_capacity;
    return !node->link_full;
}

static uint32_t random_word(void *host)
{
    return g_rand_int(((SimNode *)host)->sim->rand);
}

static void log_message(void *host, RdmaLogKind kind, const char *message)
{
    g_assert_cmpstr(message, !=, "");
    ((SimNode *)host)->warnings += kind == RDMA_LOG_WARNING;
}

static const RdmaHostOps host_ops = {
    .dma_map = dma_map,
    .dma_dirty = dma_dirty,
    .raise_vector = raise_vector,
    .cancel_vectors = cancel_vectors,
    .now_ns = now_ns,
    .set_timer = set_timer,
    .schedule = schedule,
    .link_state = link_state,
    .send_frame = send_frame,
    .random = random_word,
    .log = log_message,
};

PvrdmaConfig sim_default_config(void)
{
#define DEFAULT(name, field, fallback, ...) .field = (fallback),
    return (PvrdmaConfig){ PVRDMA_LIMIT_PROPERTIES(DEFAULT) };
#undef DEFAULT
}

Sim *sim_new(uint32_t seed, const PvrdmaConfig *config)
{
    PvrdmaConfig defaults = sim_default_config();
    Sim *sim = g_new0(Sim, 1);

    sim->rand = g_rand_new_with_seed(seed);
    sim->cable = g_sequence_new(g_free);
    sim->allocations = g_ptr_array_new_with_free_func(g_free);
    sim->link_capacity = 48;
    for (int i = 0; i < 2; i++) {
        SimNode *node = &sim->nodes[i];
        char *error;

        node->sim = sim;
        node->timer = RDMA_NEVER;
        node->link =
            (RdmaLinkState){ true, 9000, { 0x52, 0x54, 0, 0, 0, i + 1 } };
        node->ram = mmap(NULL, RAM_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        g_assert_true(node->ram != MAP_FAILED);
        madvise(node->ram, RAM_BYTES, MADV_NOHUGEPAGE);
        node->pv = pvrdma_new(config ?: &defaults, rdma_soft_new, &host_ops,
                              node, &error);
        g_assert_null(error);
    }
    return sim;
}

void sim_free(Sim *sim)
{
    for (int i = 0; i < 2; i++) {
        pvrdma_free(sim->nodes[i].pv);
        munmap(sim->nodes[i].ram, RAM_BYTES);
        g_free(sim->nodes[i].mapping);
    }
    g_queue_clear_full(&sim->recorded, (GDestroyNotify)g_bytes_unref);
    g_ptr_array_free(sim->allocations, true);
    g_sequence_free(sim->cable);
    g_rand_free(sim->rand);
    g_free(sim);
}

void *sim_alloc(Sim *sim, size_t size)
{
    void *memory = g_malloc0(size);

    g_ptr_array_add(sim->allocations, memory);
    return memory;
}

bool sim_deliver(SimNode *node, const uint8_t *frame, size_t len)
{
    RdmaBackend *backend = pvrdma_rdma(node->pv)->backend;

    return backend->ops->receive_frame(backend, frame, len);
}

static void land(Sim *sim, GSequenceIter *place)
{
    Frame *frame = g_sequence_get(place);
    SimNode *from = frame->from;

    sim->now = MAX(sim->now, frame->arrival);
    sim_deliver(&sim->nodes[from == sim->nodes], frame->data, frame->len);
    g_sequence_remove(place);
    if (--from->frames_in_flight < sim->link_capacity && from->link_full) {
        RdmaBackend *backend = pvrdma_rdma(from->pv)->backend;

        from->link_full = false;
        backend->ops->link_ready(backend);
    }
}

bool sim_step(Sim *sim, int64_t deadline)
{
    GSequenceIter *first = g_sequence_get_begin_iter(sim->cable);
    int64_t arrival = g_sequence_iter_is_end(first) ?
                          RDMA_NEVER :
                          ((Frame *)g_sequence_get(first))->arrival;
    SimNode *timed = &sim->nodes[sim->nodes[1].timer < sim->nodes[0].timer];

    /* Like a socket, this hands over all that has arrived in one go. */
    if (arrival <= sim->now) {
        land(sim, first);
        return true;
    }
    for (SimNode *node = sim->nodes; node < sim->nodes + 2; node++) {
        if (node->scheduled) {
            node->scheduled = false;
            rdma_device_run(pvrdma_rdma(node->pv));
            return true;
        }
    }
    if (MIN(arrival, timed->timer) > deadline) {
        return false;
    }
    if (arrival <= timed->timer) {
        land(sim, first);
    } else {
        sim->now = MAX(sim->now, timed->timer);
        timed->timer = RDMA_NEVER;
        timed->scheduled = true;
    }
    return true;
}

void sim_run_for(Sim *sim, int64_t ns)
{
    int64_t deadline = sim->now + ns;

    while (sim_step(sim, deadline)) {
    }
    sim->now = deadline;
}

void sim_settle(Sim *sim)
{
    while (sim_step(sim, sim->now + (g_sequence_is_empty(sim->cable) ?
                                         0 :
                                         CABLE_NS + MAX_REORDER_NS))) {
    }
}

typedef struct StatSearch {
    const char *name;
    uint64_t value;
    bool found;
} StatSearch;

static void match_stat(const char *name, uint64_t value, void *opaque)
{
    StatSearch *search = opaque;

    if (g_str_equal(name, search->name)) {
        search->value = value;
        search->found = true;
    }
}

uint64_t sim_stat(SimNode *node, const char *name)
{
    StatSearch search = { .name = name };

    rdma_stats_foreach(pvrdma_rdma(node->pv), match_stat, &search);
    g_assert_true(search.found);
    return search.value;
}
