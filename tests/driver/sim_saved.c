/*
 * Moving a node's state into a new device, as a migration does.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "sim_internal.h"

GBytes *sim_save(SimNode *node)
{
    uint64_t accesses = node->dma_accesses;
    char *error;
    GBytes *state;

    pvrdma_set_vm_stopped(node->pv, true);
    state = pvrdma_save(node->pv, &error);
    g_assert_cmpstr(error, ==, NULL);
    g_assert_cmpuint(node->dma_accesses, ==, accesses);
    return state;
}

char *sim_load(SimNode *node, GBytes *state, const PvrdmaConfig *config,
               bool rolling_back)
{
    uint64_t accesses = node->dma_accesses, stats[RDMA_STAT_COUNT];
    unsigned vectors[PVRDMA_VECTOR_COUNT];
    bool had_rings = node->rings;
    char *error;

    /* The interrupts are the guest's by now, and tests want the totals. */
    memcpy(vectors, node->vectors, sizeof(vectors));
    pvrdma_set_vm_stopped(node->pv, true);
    sim_leave(node);
    memcpy(stats, sim_device(node)->stats, sizeof(stats));
    g_mutex_unlock(&node->sim->lock);
    pvrdma_free(node->pv);
    g_mutex_lock(&node->sim->lock);
    sim_new_device(node, config);
    memcpy(sim_device(node)->stats, stats, sizeof(stats));
    pvrdma_set_vm_stopped(node->pv, true);
    error = pvrdma_load(node->pv, g_bytes_get_data(state, NULL),
                        g_bytes_get_size(state), rolling_back);
    g_assert_cmpuint(node->dma_accesses, ==, accesses);
    memcpy(node->vectors, vectors, sizeof(vectors));
    if (had_rings) {
        sim_join(node);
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
