/*
 * The world of real threads and real time: a host adapter, or a fabric.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <unistd.h>

#include "hw/rdma/verbs/verbs_backend.h"
#include "sim_internal.h"

/* Nothing tells of a remote WRITE, so a test looks again this often. */
#define NAP_US 2000
#define QUIET_NAPS 3

SimAdapter sim_adapter;

static void *dma_map(void *host, uint64_t addr, size_t *len,
                     bool write G_GNUC_UNUSED)
{
    SimNode *node = host;

    g_assert_true(node->sim->host_ops.may_dma(node));
    if (++node->dma_accesses == node->failing_access ||
        addr - SIM_RAM_BASE >= SIM_RAM_BYTES) {
        return NULL;
    }
    *len = MIN(*len, SIM_RAM_BYTES - (addr - SIM_RAM_BASE));
    return sim_ram(node, addr);
}

static void dma_dirty(void *host G_GNUC_UNUSED, void *ram G_GNUC_UNUSED,
                      size_t len G_GNUC_UNUSED)
{
}

static void adapter_wrote(void *host, RdmaDmaSpan span)
{
    GArray *written = ((SimNode *)host)->written;

    if (written) {
        g_array_append_val(written, span);
    }
}

static void hold_ram(void *host G_GNUC_UNUSED, bool hold G_GNUC_UNUSED)
{
}

static uint64_t ram_generation(void *host G_GNUC_UNUSED)
{
    return 0;
}

static void announce_gid(void *host, const char *interface,
                         const RdmaGid *gid G_GNUC_UNUSED, bool bound)
{
    g_assert_nonnull(interface);
    ((SimNode *)host)->announced_gids += bound ? 1 : -1;
}

static int64_t engine_now_ns(void *host G_GNUC_UNUSED)
{
    return rdma_monotonic_ns();
}

static int64_t stopped_now_ns(void *host G_GNUC_UNUSED)
{
    return 1;
}

RdmaBackend *sim_new_verbs_backend(const char *gid_prefixes, char **error)
{
    g_autofree char *device = g_strdup(sim_adapter.name);
    g_autofree char *interface = g_strdup(sim_adapter.interface);
    g_autofree char *prefixes = g_strdup(gid_prefixes);
    RdmaVerbsConfig config = {
        .device = device,
        .port = sim_adapter.port ?: 1,
        .interface = interface,
        .gid_prefixes = prefixes,
        .has_mux = true,
        .trusts_guest = sim_adapter.trusts_guest,
        .migrates = sim_adapter.migrates,
        .service_level = sim_adapter.service_level,
        .pin_cache_bytes =
            sim_adapter.pin_cache_bytes ?: RDMA_VERBS_DEFAULT_PIN_CACHE,
    };

    return rdma_verbs_new(&config, error);
}

static char *gid_prefixes_of(const SimNode *node)
{
    const RdmaGid *own = sim_adapter.addresses;
    int number = 1 + (int)(node - node->sim->nodes);

    return own ? g_strdup_printf("%s+%s", rdma_gid_text(&own[0]).text,
                                 rdma_gid_text(&own[1]).text) :
                 g_strdup_printf("192.0.2.%d+2001:db8::%d+192.0.2.0/25", number,
                                 number);
}

static RdmaBackend *new_backend(SimNode *node, RdmaHostOps *host_ops)
{
    g_autofree char *prefixes = gid_prefixes_of(node);
    char *error = NULL;
    RdmaBackend *backend = sim_adapter.name ?
                               sim_new_verbs_backend(prefixes, &error) :
                               sim_new_soft_backend(node);

    g_assert_cmpstr(error, ==, NULL);
    host_ops->dma_map = dma_map;
    host_ops->dma_dirty = dma_dirty;
    host_ops->adapter_wrote = adapter_wrote;
    host_ops->hold_ram = hold_ram;
    host_ops->ram_generation = ram_generation;
    host_ops->announce_gid = announce_gid;
    if (node->sim->fabric || sim_properties.engine) {
        host_ops->set_timer = NULL;
        host_ops->now_ns =
            sim_properties.stopped_clock ? stopped_now_ns : engine_now_ns;
    }
    return backend;
}

void sim_attach_sockets(Sim *sim, RdmaSocketConfig config, int *ends)
{
    int type = config.kind == RDMA_SOCKET_STREAM ? SOCK_STREAM : SOCK_DGRAM;

    type |= config.kind == RDMA_SOCKET_TAP ? SOCK_NONBLOCK : 0;
    g_assert_no_errno(socketpair(AF_UNIX, type, 0, ends));
    for (int i = 0; i < 2; i++) {
        config.fd = ends[i];
        g_assert_true(pvrdma_port_attach(sim->nodes[i].pv, &config));
    }
}

void sim_detach_sockets(Sim *sim, const int *ends)
{
    for (int i = 0; i < 2; i++) {
        g_bytes_unref(pvrdma_port_detach(sim->nodes[i].pv, true));
    }
    close(ends[0]);
    close(ends[1]);
}

bool sim_step_without_waiting(Sim *sim)
{
    sim->now = (g_get_monotonic_time() - sim->start_us) * 1000;
    if (sim_cable_land(sim, RDMA_NEVER)) {
        return true;
    }
    for (SimNode *node = sim->nodes; node < sim->nodes + 2; node++) {
        if (sim_relay_mad(node)) {
            sim->activity++;
            return true;
        }
        if (node->scheduled || node->timer <= sim->now) {
            node->scheduled = false;
            node->timer = node->timer <= sim->now ? RDMA_NEVER : node->timer;
            sim->activity++;
            pvrdma_run(node->pv);
            return true;
        }
    }
    return false;
}

static bool step(Sim *sim, int64_t deadline)
{
    if (sim_step_without_waiting(sim)) {
        return true;
    }
    sim->nappers++;
    g_cond_wait_until(&sim->stirred, &sim->lock,
                      g_get_monotonic_time() + NAP_US);
    sim->nappers--;
    return sim->now < deadline;
}

/* Only a guess, so tests use it before expecting that nothing has happened. */
static void settle(Sim *sim)
{
    for (int quiet = 0; quiet < QUIET_NAPS;) {
        uint64_t activity = sim->activity;

        step(sim, RDMA_NEVER);
        quiet = activity == sim->activity ? quiet + 1 : 0;
    }
}

const SimWorld sim_real_world = { new_backend, step, settle, NULL };
