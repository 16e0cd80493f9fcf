/*
 * The verbs fuzzer's devices, and how it waits for their threads. Starting
 * those costs more than an input does, so a pair of devices serves many inputs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "fuzz.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/verbs/verbs_qp.h"
#include "tests/adapter/strict.h"

/* Bounds what stray writes leave in RAM, and tests the devices' own end. */
#define INPUTS_PER_DEVICE 1000
#define MAX_STEPS 200

typedef struct Devices {
    Sim *sim;
    Driver *drivers[2];
    struct iovec ram[2];
    unsigned guests_objects; /* in the adapter, between inputs */
} Devices;

static GHashTable *by_target; /* of Devices */
static Devices *taken;
static unsigned other_objects; /* in the adapter, but not those guests' */
static unsigned inputs;

/* The other queues wait for the guest, or for the device's next run. */
static bool waits_for_worker(const VerbsQp *vqp)
{
    return vqp && vqp->waits_in && vqp->waits_in != &vqp->verbs->ready &&
           vqp->waits_in != &vqp->verbs->waiting_for_receivers &&
           vqp->waits_in != &vqp->verbs->ah_cache.waiting_for_room;
}

/* If so, a worker or the MAD thread is about to take the devices' lock. */
static bool has_busy_thread(const SimNode *node)
{
    const RdmaDevice *dev = sim_device(node);
    const RdmaQp *qp;
    int unread = 0;

    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        if (waits_for_worker(qp->backend)) {
            return true;
        }
    }
    return rdma_verbs_of(dev)->mux &&
           !ioctl(node->mux_relay, SIOCOUTQ, &unread) && unread;
}

void verbs_devices_run(Sim *sim, int64_t ns)
{
    sim->start_us -= ns / 1000;
    for (int i = 0; i < MAX_STEPS; i++) {
        if (ns) {
            g_mutex_unlock(&sim->lock);
            strict_wait_for_idle(UINT_MAX);
            pvrdma_wait(sim->nodes[0].pv); /* runs both devices' jobs */
            g_mutex_lock(&sim->lock);
        }
        if (ns && (has_busy_thread(&sim->nodes[0]) ||
                   has_busy_thread(&sim->nodes[1]))) {
            sim_step(sim, RDMA_NEVER);
        } else if (!sim_step_without_waiting(sim)) {
            return;
        }
    }
}

static void check_devices(Devices *devices)
{
    scene_check_devices(devices->sim, devices->drivers);
    devices->guests_objects = strict_counts().objects - other_objects;
}

static Devices *new_devices(void)
{
    Devices *devices = g_new0(Devices, 1);
    Sim *sim = devices->sim = sim_new(&sim_real_world, 0, NULL, NULL);

    for (int i = 0; i < 2; i++) {
        devices->ram[i] = (struct iovec){ sim->nodes[i].ram, SIM_RAM_BYTES };
    }
    verbs_jobs_take_over(sim);
    other_objects = strict_counts().objects;
    check_devices(devices);
    return devices;
}

static void free_devices(void *data)
{
    g_autofree Devices *devices = data;

    g_mutex_lock(&devices->sim->lock);
    sim_free(devices->sim);
}

void verbs_devices_free(void)
{
    g_clear_pointer(&by_target, g_hash_table_destroy);
    strict_reset();
}

Driver **verbs_devices_take(const TestTarget *target)
{
    if (++inputs % INPUTS_PER_DEVICE == 0) {
        verbs_devices_free();
    }
    fixture_choose(target->where, target->adapter);
    strict_reset_addresses();
    strict_set_conditions((StrictConditions){ 0 });
    by_target =
        by_target ?: g_hash_table_new_full(NULL, NULL, NULL, free_devices);
    taken = g_hash_table_lookup(by_target, target);
    if (taken) {
        g_mutex_lock(&taken->sim->lock);
    } else {
        taken = new_devices();
        g_hash_table_insert(by_target, (void *)target, taken);
    }
    other_objects = strict_counts().objects - taken->guests_objects;
    strict_set_lasting_memory(taken->ram, G_N_ELEMENTS(taken->ram));
    return taken->drivers;
}

void verbs_devices_check_and_return(void)
{
    Sim *sim = taken->sim;

    scene_reset_devices(sim);
    /* What a reset keeps, and the next input must not meet. */
    for (SimNode *node = sim->nodes; node < sim->nodes + 2; node++) {
        RdmaBackend *backend = sim_device(node)->backend;

        backend->ops->query_port(backend);
        pvrdma_set_mux(node->pv, -1);
        close(node->mux_relay);
        node->mux_relay = -1;
        node->page_run = 0;
    }
    g_mutex_unlock(&sim->lock);
    strict_wait_for_idle(other_objects);
    g_mutex_lock(&sim->lock);
    sim_take_back_memory(sim);
    check_devices(taken);
    strict_set_lasting_memory(NULL, 0);
    g_mutex_unlock(&sim->lock);
    /* libFuzzer searches for leaks if an input has freed less than it took. */
    strict_wait_for_idle(UINT_MAX);
}
