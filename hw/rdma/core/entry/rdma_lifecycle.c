/*
 * A device's life cycle: start, run, pause, reset and end.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_lifecycle.h"

#include "hw/rdma/core/engine/rdma_engine.h"
#include "hw/rdma/core/engine/rdma_polling.h"
#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_multicast.h"
#include "hw/rdma/core/rdma_objects.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/core/rdma_rewrites.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/diag/rdma_injection.h"
#include "rdma_send_doorbell.h"

/* All of a run but serving the links. The device lock may be shared. */
static void run_due(RdmaDevice *dev)
{
    if (!dev->paused) {
        if (RDMA_TAKE(dev->has_resumed)) {
            rdma_streams_resume(dev);
        }
        rdma_qp_fail_pending(dev);
        rdma_timer_run_due(&dev->timers);
        if (RDMA_TAKE(dev->rules->holds_due)) {
            rdma_injection_release(dev, NULL);
        }
        dev->backend->ops->run(dev->backend);
    }
}

static void *allocate_slots(void *dev, size_t bytes)
{
    return rdma_budget_allocate(dev, bytes);
}

void rdma_device_size_tables(RdmaDevice *dev)
{
    const RdmaLimits *limits = &dev->limits;

    rdma_table_init(&dev->contexts, allocate_slots, dev, limits->max_context,
                    limits->max_context);
    rdma_table_init(&dev->pds, allocate_slots, dev, 0, limits->max_pd);
    rdma_table_init(&dev->mrs, allocate_slots, dev, 0, limits->max_mr);
    rdma_table_init(&dev->cqs, allocate_slots, dev, 0, limits->max_cq);
    rdma_table_init(&dev->srqs, allocate_slots, dev, 0, limits->max_srq);
    /* Guests take QP handle 0 for "none". */
    rdma_table_init(&dev->qps, allocate_slots, dev, RDMA_GSI_HANDLE + 1,
                    limits->max_qp);
}

int rdma_device_init(RdmaDevice *dev, RdmaBackend *backend)
{
    if (!dev->host_ops->set_timer &&
        !(dev->engine = rdma_engine_new(dev, run_due))) {
        return errno;
    }
    dev->mrs_by_key = g_hash_table_new(NULL, NULL);
    dev->qps_by_number = g_hash_table_new(NULL, NULL);
    dev->members = g_array_new(false, false, sizeof(RdmaMember));
    dev->warnings =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    dev->timers = (RdmaTimerQueue){
        .now_ns = dev->host_ops->now_ns,
        .host = dev->host,
        .set_timer = dev->host_ops->set_timer ?: rdma_engine_set_timer,
        .runner = dev->engine ?: dev->host,
        .sorted = g_sequence_new(NULL),
        .next_run = RDMA_NEVER,
    };
    dev->schedule =
        dev->engine ? rdma_engine_schedule : dev->host_ops->schedule;
    rdma_budget_init(dev);
    rdma_streams_init(dev);
    dev->backend = backend;
    backend->dev = dev;
    RDMA_BACKEND_CALL(dev, start, backend);
    rdma_device_size_tables(dev);
    if (dev->engine) {
        rdma_engine_start(dev->engine);
    }
    return 0;
}

void rdma_device_reset(RdmaDevice *dev)
{
    RdmaTable *tables[] = { &dev->contexts, &dev->pds,  &dev->mrs,
                            &dev->cqs,      &dev->srqs, &dev->qps };

    dev->active = dev->suspended = false;
    dev->paused = dev->vm_stopped;
    RDMA_BACKEND_CALL(dev, state_changed, dev->backend);
    rdma_rewrites_purge(dev, NULL);
    rdma_context_destroy_all(dev);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        rdma_table_destroy(tables[i]);
    }
    rdma_work_free_spares(dev);
    rdma_budget_trim_now(dev);
    for (uint32_t index = 0; index < RDMA_GID_TABLE_LEN; index++) {
        rdma_port_unbind_gid(dev, index);
    }
}

void rdma_device_destroy(RdmaDevice *dev)
{
    rdma_device_wait(dev);
    if (dev->engine) {
        rdma_engine_stop(dev->engine);
    }
    dev->backend->ops->destroy(dev->backend);
    g_clear_pointer(&dev->engine, rdma_engine_free);
    g_free(dev->ram.ranges);
    g_free(dev->ram.blocks);
    g_hash_table_destroy(dev->mrs_by_key);
    g_hash_table_destroy(dev->qps_by_number);
    g_array_unref(dev->members);
    g_hash_table_destroy(dev->warnings);
    g_sequence_free(dev->timers.sorted);
}

void rdma_device_run(RdmaDevice *dev)
{
    run_due(dev);
    if (!dev->engine || rdma_engine_take_delegated(dev->engine)) {
        rdma_polling_host_turn(dev);
    }
}

void rdma_device_set_paused(RdmaDevice *dev, bool vm_stopped)
{
    if (vm_stopped) {
        rdma_injection_settle(dev);
    }
    dev->vm_stopped = vm_stopped;
    dev->paused = vm_stopped || dev->suspended;
    RDMA_BACKEND_CALL(dev, state_changed, dev->backend);
    if (!dev->paused) {
        RDMA_STORE(dev->has_resumed, true);
        rdma_device_schedule(dev);
    }
}

bool rdma_device_set_suspended(RdmaDevice *dev, bool suspended)
{
    const RdmaBackendOps *ops = dev->backend->ops;
    RdmaJob *job = suspended ? ops->suspend : ops->resume;

    dev->suspended = suspended;
    rdma_device_set_paused(dev, dev->vm_stopped);
    return job && rdma_device_control(dev, job, NULL);
}
