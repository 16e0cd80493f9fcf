/*
 * The part of the host that is the same for every backend.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hw/net/pvrdma/pvrdma_state.h"
#include "hw/rdma/soft/soft_backend.h"
#include "sim_internal.h"

/* Odd, so that stepping by it visits every page once. */
#define PAGE_STRIDE 40503U

SimProperties sim_properties;

void *sim_ram(SimNode *node, uint64_t addr)
{
    g_assert_cmpuint(addr - SIM_RAM_BASE, <, SIM_RAM_BYTES);
    return node->ram + (addr - SIM_RAM_BASE);
}

uint64_t sim_new_page(SimNode *node)
{
    uint64_t page = ++node->pages_used * PAGE_STRIDE % SIM_SCATTERED_PAGES;

    g_assert_cmpuint(node->pages_used, <, SIM_SCATTERED_PAGES);
    return SIM_RAM_BASE + page * RDMA_PAGE_BYTES;
}

uint64_t sim_next_page(SimNode *node)
{
    uint64_t page = SIM_SCATTERED_PAGES + node->ordered_pages_used++;

    g_assert_cmpuint(page * RDMA_PAGE_BYTES, <, SIM_RAM_BYTES);
    return SIM_RAM_BASE + page * RDMA_PAGE_BYTES;
}

static void lock(void *host)
{
    Sim *sim = ((SimNode *)host)->sim;

    g_mutex_lock(&sim->lock);
    rdma_shared_lock_close(&sim->sharing);
}

static void unlock(void *host)
{
    Sim *sim = ((SimNode *)host)->sim;

    sim->activity++;
    if (sim->nappers) {
        g_cond_broadcast(&sim->stirred);
    }
    rdma_shared_lock_open(&sim->sharing, sim->shared);
    g_mutex_unlock(&sim->lock);
}

static bool lock_shared(void *host)
{
    return rdma_share(&((SimNode *)host)->sim->sharing);
}

static void unlock_shared(void *host)
{
    rdma_unshare(&((SimNode *)host)->sim->sharing);
}

static void ring_from_any_thread(SimNode *node, uint64_t offset, uint32_t value)
{
    bool shared = lock_shared(node);

    if (!shared) {
        lock(node);
    }
    pvrdma_doorbell_write(node->pv, offset, value, sizeof(value));
    (shared ? unlock_shared : unlock)(node);
}

void sim_share_lock(Sim *sim)
{
    sim->shared = true;
    sim->nodes[0].doorbell = sim->nodes[1].doorbell = ring_from_any_thread;
    unlock(sim->nodes);
}

void sim_unshare_lock(Sim *sim)
{
    lock(sim->nodes);
    sim->shared = false;
    sim->nodes[0].doorbell = sim->nodes[1].doorbell = NULL;
}

static bool pass_frame(void *host, const uint8_t *frame, size_t len)
{
    g_ptr_array_add(((SimNode *)host)->passed,
                    frame ? g_bytes_new(frame, len) : NULL);
    return true;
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

static bool may_send(void *host G_GNUC_UNUSED)
{
    return true;
}

static bool may_dma(void *host)
{
    const Sim *sim = ((SimNode *)host)->sim;

    return !sim->dma_thread || sim->dma_thread == g_thread_self();
}

static void link_state(void *host, RdmaLinkState *state)
{
    *state = ((SimNode *)host)->link;
}

static uint32_t random_word(void *host)
{
    return g_rand_int(((SimNode *)host)->sim->rand);
}

static void log_message(void *host, RdmaLogKind kind, const char *message)
{
    g_assert_cmpstr(message, !=, "");
    ((SimNode *)host)->log_lines++;
    if (kind == RDMA_LOG_WARNING) {
        g_ptr_array_add(((SimNode *)host)->warnings, g_strdup(message));
        if (sim_adapter.prints_warnings) {
            g_printerr("%s\n", message);
        }
    }
}

static const RdmaHostOps host_ops = {
    .lock = lock,
    .unlock = unlock,
    .lock_shared = lock_shared,
    .unlock_shared = unlock_shared,
    .raise_vector = raise_vector,
    .cancel_vectors = cancel_vectors,
    .now_ns = now_ns,
    .set_timer = set_timer,
    .schedule = schedule,
    .port = { link_state, may_send, sim_cable_send, pass_frame },
    .may_dma = may_dma,
    .random = random_word,
    .log = log_message,
};

PvrdmaConfig sim_default_config(void)
{
#define DEFAULT(name, field, fallback, ...) .field = (fallback),
    return (PvrdmaConfig){ .max_host_memory = PVRDMA_DEFAULT_HOST_MEMORY,
                           PVRDMA_LIMIT_PROPERTIES(DEFAULT) };
#undef DEFAULT
}

static bool copies_once(const SimNode *node)
{
    return sim_properties.copies_once[node - node->sim->nodes];
}

RdmaBackend *sim_new_soft_backend(SimNode *node)
{
    char *error = NULL;
    RdmaBackend *backend = rdma_soft_new(
        (RdmaFabricConfig){ node->sim->fabric, copies_once(node), false },
        &error);

    g_assert_cmpstr(error, ==, NULL);
    return backend;
}

void sim_give_ram(SimNode *node)
{
    pvrdma_set_ram(node->pv,
                   &(RdmaRamRange){ SIM_RAM_BASE, SIM_RAM_BYTES, node->ram,
                                    node->ram_fd, 0 },
                   1, false);
}

void sim_new_device(SimNode *node, const PvrdmaConfig *given)
{
    PvrdmaConfig config = given ? *given : sim_default_config();
    Sim *sim = node->sim;
    char *error;

    node->timer = RDMA_NEVER;
    node->link.full = false;
    node->doorbell_pages = config.polled_doorbells =
        sim_properties.polled_doorbells ?
            sim_alloc(sim, PVRDMA_DOORBELL_BAR_BYTES) :
            NULL;
    node->pv =
        pvrdma_new(&config, sim->world->new_backend(node, &sim->host_ops),
                   &sim->host_ops, node, &error);
    g_assert_null(error);
    if (node->ram_fd >= 0) {
        sim_give_ram(node);
    }
}

static void map_ram(SimNode *node)
{
    int flags = (sim_adapter.name ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS;

    node->ram_fd = -1;
    if (copies_once(node) || node->sim->world->remote) {
        flags = MAP_SHARED;
        node->ram_fd = memfd_create("ram", MFD_ALLOW_SEALING);
        g_assert_no_errno(ftruncate(node->ram_fd, SIM_RAM_BYTES));
        g_assert_no_errno(
            fcntl(node->ram_fd, F_ADD_SEALS,
                  sim_properties.ram_can_shrink ? 0 : F_SEAL_SHRINK));
    }
    node->ram = mmap(NULL, SIM_RAM_BYTES, PROT_READ | PROT_WRITE,
                     flags | MAP_NORESERVE, node->ram_fd, 0);
    g_assert_true(node->ram != MAP_FAILED);
    madvise(node->ram, SIM_RAM_BYTES, MADV_NOHUGEPAGE);
}

Sim *sim_new(const SimWorld *world, uint32_t seed, const PvrdmaConfig *config,
             const char *fabric)
{
    Sim *sim = g_new0(Sim, 1);

    sim->rand = g_rand_new_with_seed(seed);
    sim->cable = g_sequence_new(g_free);
    sim->allocations = g_ptr_array_new_with_free_func(g_free);
    sim->link_capacity = 48;
    sim->world = world;
    sim->fabric = fabric;
    sim->host_ops = host_ops;
    sim->start_us = g_get_monotonic_time();
    g_mutex_init(&sim->lock);
    g_cond_init(&sim->stirred);
    g_mutex_lock(&sim->lock);
    for (int i = 0; i < 2; i++) {
        SimNode *node = &sim->nodes[i];

        node->sim = sim;
        node->mux_relay = -1;
        node->warnings = g_ptr_array_new_with_free_func(g_free);
        node->passed =
            g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
        node->link = (RdmaLinkState){ .up = true,
                                      .mtu = 9000,
                                      .mac = { 0x52, 0x54, 0, 0, 0, i + 1 } };
        map_ram(node);
        if (world->remote) {
            world->remote->start(node);
        } else {
            sim_new_device(node, config);
        }
    }
    return sim;
}

void sim_free(Sim *sim)
{
    sim_leave(&sim->nodes[0]);
    sim_leave(&sim->nodes[1]);
    sim_leave_shm(sim);
    g_mutex_unlock(&sim->lock);
    for (int i = 0; i < 2; i++) {
        if (sim->world->remote) {
            sim->world->remote->stop(&sim->nodes[i]);
        } else {
            pvrdma_free(sim->nodes[i].pv);
        }
        close(sim->nodes[i].mux_relay);
        close(sim->nodes[i].ram_fd);
        munmap(sim->nodes[i].ram, SIM_RAM_BYTES);
        g_free(sim->nodes[i].mapping);
        for (int view = 0; view < SIM_VIEWS; view++) {
            g_free(sim->nodes[i].views[view]);
        }
        g_ptr_array_unref(sim->nodes[i].warnings);
        g_ptr_array_unref(sim->nodes[i].passed);
    }
    g_cond_clear(&sim->stirred);
    g_mutex_clear(&sim->lock);
    g_queue_clear_full(&sim->recorded, (GDestroyNotify)g_bytes_unref);
    g_ptr_array_free(sim->allocations, true);
    g_sequence_free(sim->cable);
    g_rand_free(sim->rand);
    g_free(sim);
}

void sim_take_back_memory(Sim *sim)
{
    for (SimNode *node = sim->nodes; node < sim->nodes + 2; node++) {
        uint32_t used = node->pages_used;

        for (node->pages_used = 0; node->pages_used < used;) {
            memset(sim_ram(node, sim_new_page(node)), 0, RDMA_PAGE_BYTES);
        }
        for (uint32_t i = 0; i < node->ordered_pages_used; i++) {
            memset(node->ram + (SIM_SCATTERED_PAGES + i) * RDMA_PAGE_BYTES, 0,
                   RDMA_PAGE_BYTES);
        }
        node->pages_used = node->ordered_pages_used = 0;
    }
    g_ptr_array_set_size(sim->allocations, 0);
}

void *sim_alloc(Sim *sim, size_t size)
{
    void *memory = g_malloc0(size);

    g_ptr_array_add(sim->allocations, memory);
    return memory;
}

bool sim_step(Sim *sim, int64_t deadline)
{
    return sim->world->step(sim, deadline);
}

void sim_run_for(Sim *sim, int64_t ns)
{
    int64_t deadline = sim->now + ns;

    while (sim_step(sim, deadline)) {
    }
    sim->now = MAX(sim->now, deadline);
}

void sim_settle(Sim *sim)
{
    sim->world->settle(sim);
}

void sim_wait_for_jobs(SimNode *node)
{
    if (node->sim->world->remote) {
        node->sim->world->remote->wait_for_response(node);
        return;
    }
    g_mutex_unlock(&node->sim->lock);
    pvrdma_wait(node->pv);
    g_mutex_lock(&node->sim->lock);
}

void sim_set_bus_master(SimNode *node, bool enabled)
{
    if (pvrdma_set_bus_master(node->pv, enabled)) {
        sim_wait_for_jobs(node);
    }
}

RdmaDevice *sim_device(const SimNode *node)
{
    return &node->pv->rdma;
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

    pvrdma_foreach_stat(node->pv, match_stat, &search);
    g_assert_true(search.found);
    return search.value;
}
