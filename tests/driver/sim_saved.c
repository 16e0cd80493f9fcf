/*
 * Moving a node's state into a new device, as a migration does.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/core/rdma_stats.h"
#include "sim_internal.h"

GBytes *sim_save(SimNode *node)
{
    uint64_t accesses;
    char *error;
    GBytes *state;

    pvrdma_set_vm_stopped(node->pv, true);
    if (pvrdma_quiesce(node->pv)) {
        /* This thread answers for rdmacm-mux. */
        while (!sim_device(node)->quiesced) {
            sim_step(node->sim, RDMA_NEVER);
        }
        sim_wait_for_jobs(node);
    }
    accesses = node->dma_accesses;
    state = pvrdma_save(node->pv, PVRDMA_STATE_WHOLE, &error);
    g_assert_cmpstr(error, ==, NULL);
    g_assert_cmpuint(node->dma_accesses, ==, accesses);
    return state;
}

char *sim_load(SimNode *node, GBytes *state, const PvrdmaConfig *config,
               bool rolling_back)
{
    uint64_t accesses, stats[RDMA_STAT_COUNT];
    unsigned vectors[PVRDMA_VECTOR_COUNT];
    bool had_rings = node->rings, had_shm = node->shm;
    char *error;

    /* The interrupts are the guest's by now, and tests want the totals. */
    pvrdma_set_vm_stopped(node->pv, true);
    memcpy(vectors, node->vectors, sizeof(vectors));
    accesses = node->dma_accesses;
    sim_leave(node);
    sim_leave_shm(node->sim);
    for (RdmaStat stat = 0; stat < RDMA_STAT_COUNT; stat++) {
        stats[stat] = rdma_stats_total(sim_device(node), stat);
    }
    g_mutex_unlock(&node->sim->lock);
    pvrdma_free(node->pv);
    g_mutex_lock(&node->sim->lock);
    sim_new_device(node, config);
    memcpy(sim_device(node)->threads[0].stats, stats, sizeof(stats));
    pvrdma_set_vm_stopped(node->pv, true);
    if (node->mux_relay >= 0) {
        sim_connect_mux(node);
    }
    error =
        pvrdma_load(node->pv, PVRDMA_STATE_WHOLE, g_bytes_get_data(state, NULL),
                    g_bytes_get_size(state), rolling_back);
    sim_wait_for_jobs(node);
    /* An adapter's regions are registered again. */
    g_assert_true(node->dma_accesses == accesses || sim_adapter.name);
    memcpy(node->vectors, vectors, sizeof(vectors));
    if (had_rings) {
        sim_join(node);
    }
    if (had_shm) {
        sim_join_shm(node->sim);
    }
    return error;
}

void sim_resume(SimNode *node)
{
    pvrdma_set_vm_stopped(node->pv, false);
}

void sim_migrate(SimNode *node)
{
    g_autoptr(GBytes) state = sim_save(node);
    g_autofree char *error = sim_load(node, state, NULL, false);
    g_autoptr(GBytes) again = sim_save(node);

    g_assert_cmpstr(error, ==, NULL);
    g_assert_true(g_bytes_equal(state, again));
    sim_resume(node);
}
