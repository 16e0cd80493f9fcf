/*
 * The part of the host that is the same for every backend.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/mman.h>
#include <unistd.h>

#include "hw/net/pvrdma/pvrdma_internal.h"
#include "sim_internal.h"

/* Odd, so that stepping by it visits every page once. */
#define PAGE_STRIDE 40503U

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
    g_mutex_lock(&((SimNode *)host)->sim->lock);
}

static void unlock(void *host)
{
    Sim *sim = ((SimNode *)host)->sim;

    sim->activity++;
    g_cond_broadcast(&sim->stirred);
    g_mutex_unlock(&sim->lock);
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

static bool send_while_paused(void *host, const uint8_t *frame, size_t len)
{
    sim_cable_send(host, frame, len);
    return true;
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
    }
}

static const RdmaHostOps host_ops = {
    .lock = lock,
    .unlock = unlock,
    .raise_vector = raise_vector,
    .cancel_vectors = cancel_vectors,
    .now_ns = now_ns,
    .set_timer = set_timer,
    .schedule = schedule,
    .link_state = link_state,
    .may_send = may_send,
    .may_dma = may_dma,
    .send_while_paused = send_while_paused,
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

void sim_new_device(SimNode *node, const PvrdmaConfig *config)
{
    PvrdmaConfig defaults = sim_default_config();
    Sim *sim = node->sim;
    char *error;

    node->timer = RDMA_NEVER;
    node->pv = pvrdma_new(config ?: &defaults,
                          sim->world->new_backend(node, &sim->host_ops),
                          &sim->host_ops, node, &error);
    g_assert_null(error);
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
        node->link = (RdmaLinkState){
            true, 9000, { 0x52, 0x54, 0, 0, 0, i + 1 }, false
        };
        node->ram = mmap(NULL, SIM_RAM_BYTES, PROT_READ | PROT_WRITE,
                         (sim_adapter.name ? MAP_SHARED : MAP_PRIVATE) |
                             MAP_ANONYMOUS | MAP_NORESERVE,
                         -1, 0);
        g_assert_true(node->ram != MAP_FAILED);
        madvise(node->ram, SIM_RAM_BYTES, MADV_NOHUGEPAGE);
        sim_new_device(node, config);
    }
    return sim;
}

void sim_free(Sim *sim)
{
    sim_leave(&sim->nodes[0]);
    sim_leave(&sim->nodes[1]);
    g_mutex_unlock(&sim->lock);
    for (int i = 0; i < 2; i++) {
        pvrdma_free(sim->nodes[i].pv);
        close(sim->nodes[i].mux_relay);
        munmap(sim->nodes[i].ram, SIM_RAM_BYTES);
        g_free(sim->nodes[i].mapping);
        for (int view = 0; view < SIM_VIEWS; view++) {
            g_free(sim->nodes[i].views[view]);
        }
        g_ptr_array_unref(sim->nodes[i].warnings);
    }
    g_cond_clear(&sim->stirred);
    g_mutex_clear(&sim->lock);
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
