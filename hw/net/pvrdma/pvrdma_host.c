/*
 * The host's calls: creating and freeing the device, and what passes through to
 * the core or the backend.
 *
 * The host calls these with the device lock, except as pvrdma.h says.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/core/engine/rdma_polling.h"
#include "hw/rdma/core/entry/rdma_lifecycle.h"
#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_rewrites.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/diag/rdma_causes.h"
#include "hw/rdma/diag/rdma_diag.h"
#include "hw/rdma/diag/rdma_failures.h"
#include "pvrdma_events.h"
#include "pvrdma_faults.h"
#include "pvrdma_polled.h"
#include "pvrdma_queues.h"

#define MAX_WR 16384
#define MAX_CQE 262144
#define DIRECTORY_BYTES ((uint64_t)PVRDMA_DIRECTORY_MAX_PAGES * RDMA_PAGE_BYTES)
/* The minimum covers the guest kernel's own objects, with some to spare. */
#define MIN_HOST_MEMORY (1ULL << 20)
#define MAX_HOST_MEMORY (1ULL << 40)

static char *check_limit(const char *name, uint64_t value, uint64_t lowest,
                         uint64_t highest)
{
    if (value >= lowest && value <= highest) {
        return NULL;
    }
    return g_strdup_printf("%s=%" PRIu64 " is out of range: use %" PRIu64
                           " to %" PRIu64,
                           name, value, lowest, highest);
}

Pvrdma *pvrdma_new(const PvrdmaConfig *config, RdmaBackend *backend,
                   const RdmaHostOps *host_ops, void *host, char **error)
{
    RdmaLimits limits = {
        .max_host_memory = config->max_host_memory,
        .max_context = PVRDMA_CONTEXTS,
        .max_cqe = MAX_CQE,
        .max_wr = MAX_WR,
        .max_qp_wr = MAX_WR,
        .max_sge = RDMA_MAX_SGE,
        .max_fast_reg_pages = PVRDMA_LONG_FAST_REG_PAGES,
        .max_message = RDMA_MAX_MESSAGE_BYTES,
        .atomics = true,
        .unreliable_connections = true,
        .windows = true,
        .multicast = true,
        .sends_with_invalidate = true,
        .unaligned_iovas = true,
        .kernel_srqs = true,
    };
    Pvrdma *pv;
    int failure;

    *error = G_BYTE_ORDER == G_LITTLE_ENDIAN ?
                 NULL :
                 g_strdup("pvrdma needs a little-endian host");
    *error = *error ?:
                      check_limit("max-host-memory", config->max_host_memory,
                                  MIN_HOST_MEMORY, MAX_HOST_MEMORY);
#define TAKE_LIMIT(name, field, fallback, lowest, highest) \
    *error = *error ?: check_limit(name, config->field, lowest, highest); \
    limits.field = config->field;
    PVRDMA_LIMIT_PROPERTIES(TAKE_LIMIT)
#undef TAKE_LIMIT
    if (*error) {
        backend->ops->destroy(backend);
        return NULL;
    }

    /* A limit that the user has lowered holds for joined regions too. */
    limits.max_joined_size = limits.max_mr_size < DIRECTORY_BYTES ?
                                 limits.max_mr_size :
                                 (PVRDMA_MAX_PIECES - 1) * DIRECTORY_BYTES;
    pv = g_new0(Pvrdma, 1);
    pv->rdma.host_ops = host_ops;
    pv->rdma.host = host;
    pv->rdma.guest_ops = &pvrdma_guest_ops;
    pv->rdma.limits = limits;
    pv->mask = UINT32_MAX;
    pv->rdma.polling.sleep_ns = config->poll_wait_us * 1000LL;
    pv->rdma.polling.slow_doorbells = config->slow_doorbells;
    pv->rdma.faults.hostile_timing = config->hostile_timing;
    pv->rdma.checks_buffers = config->check_buffers;
    pv->rdma.backend = backend;
    rdma_diag_init(&pv->rdma);
    *error = pvrdma_add_rules(pv, config->faults);
    pvrdma_polled_init(pv, config->polled_doorbells);
    failure = *error ? 0 : rdma_device_init(&pv->rdma, backend);
    pv->own_limits = pv->rdma.limits;
    if (failure) {
        *error = g_strdup_printf("cannot start the device's thread: %s",
                                 g_strerror(failure));
    }
    if (*error) {
        rdma_diag_destroy(&pv->rdma);
        backend->ops->destroy(backend);
        g_clear_pointer(&pv, g_free);
    }
    return pv;
}

void pvrdma_free(Pvrdma *pv)
{
    rdma_device_lock(&pv->rdma);
    pvrdma_reset(pv);
    rdma_device_unlock(&pv->rdma);
    rdma_device_destroy(&pv->rdma);
    rdma_diag_destroy(&pv->rdma);
    g_free(pv);
}

void pvrdma_wait(Pvrdma *pv)
{
    rdma_device_wait(&pv->rdma);
}

void pvrdma_run(Pvrdma *pv)
{
    rdma_device_run(&pv->rdma);
}

void pvrdma_poll_sleep(Pvrdma *pv, bool may_sleep)
{
    rdma_polling_sleep(&pv->rdma, may_sleep);
}

bool pvrdma_is_concurrent(const Pvrdma *pv)
{
    return pv->rdma.backend->ops->concurrent;
}

void pvrdma_set_ram(Pvrdma *pv, const RdmaRamRange *ranges, size_t count,
                    bool logged)
{
    rdma_dma_set_ram(&pv->rdma, ranges, count, logged);
}

void pvrdma_lose_ram(Pvrdma *pv)
{
    RDMA_STORE(pv->rdma.ram.lost, true);
}

void pvrdma_set_rewrites(Pvrdma *pv, bool enabled)
{
    pv->rdma.rewrites.enabled = enabled;
}

size_t pvrdma_next_rewrites(Pvrdma *pv, RdmaDmaSpan *spans, size_t most)
{
    return rdma_rewrites_next(&pv->rdma, spans, most);
}

void pvrdma_set_vm_stopped(Pvrdma *pv, bool stopped)
{
    if (stopped) {
        pvrdma_polled_settle(pv);
    }
    /* An adapter's last interrupts may have come too late to be saved. */
    if (!stopped && pv->rdma.quiesced && pv->rdma.active) {
        pvrdma_interrupt(pv, PVRDMA_VECTOR_EVENT);
        pvrdma_interrupt(pv, PVRDMA_VECTOR_CQ);
    }
    rdma_device_set_paused(&pv->rdma, stopped);
    pvrdma_polled_follow_objects(pv);
}

bool pvrdma_is_suspended(const Pvrdma *pv)
{
    return pv->rdma.suspended;
}

bool pvrdma_port_receive(Pvrdma *pv, const uint8_t *packet, size_t header_bytes,
                         size_t len)
{
    return RDMA_BACKEND_TRY(&pv->rdma, port.receive, pv->rdma.backend, packet,
                            header_bytes, len);
}

bool pvrdma_port_transmit(Pvrdma *pv, const struct iovec *iov, int count,
                          size_t header_bytes)
{
    return RDMA_BACKEND_TRY(&pv->rdma, port.transmit, pv->rdma.backend, iov,
                            count, header_bytes);
}

bool pvrdma_port_attach(Pvrdma *pv, const RdmaSocketConfig *config)
{
    return RDMA_BACKEND_TRY(&pv->rdma, port.attach, pv->rdma.backend, config);
}

GBytes *pvrdma_port_detach(Pvrdma *pv, bool force)
{
    return pv->rdma.backend->ops->port.detach(pv->rdma.backend, force);
}

void pvrdma_link_changed(Pvrdma *pv, bool carrier_changed)
{
    if (carrier_changed) {
        rdma_port_link_changed(&pv->rdma);
    } else {
        RDMA_BACKEND_CALL(&pv->rdma, state_changed, pv->rdma.backend);
    }
}

void pvrdma_set_mux(Pvrdma *pv, int fd)
{
    pv->rdma.backend->ops->set_mux(pv->rdma.backend, fd);
}

void pvrdma_report(Pvrdma *pv, PvrdmaHostEvent event, uint64_t value)
{
    switch (event) {
    case PVRDMA_BAR_REENTERED:
        rdma_stats_guest_error(
            &pv->rdma, RDMA_STAT_bad_reentries,
            "the device's own work reached its BAR, at 0x%" PRIx64, value);
        break;
    case PVRDMA_REGISTER_WRITTEN_BY_DMA:
        rdma_stats_guest_error(&pv->rdma, RDMA_STAT_bad_registers,
                               "with ibdev=, only a CPU may write registers");
        break;
    case PVRDMA_ETHERNET_DROPPED:
        rdma_stats_note(&pv->rdma, RDMA_STAT_rx_drop_ethernet, 0, value);
        break;
    case PVRDMA_IOEVENTFD_ADDED:
        rdma_stats_note(&pv->rdma, RDMA_STAT_doorbells_muted, 0, value);
        break;
    }
}

void pvrdma_describe(Pvrdma *pv, RdmaDeviceSummary *summary)
{
    RdmaDevice *dev = &pv->rdma;

    *summary = (RdmaDeviceSummary){
        .active = dev->active,
        .link = rdma_port_link(dev),
        .active_mtu = rdma_port_active_mtu(dev),
        .contexts = dev->contexts.count,
        .pds = dev->pds.count,
        .mrs = dev->mrs.count,
        .cqs = dev->cqs.count,
        .srqs = dev->srqs.count,
        .qps = dev->qps.count,
    };
    memcpy(summary->gids, dev->gids, sizeof(dev->gids));
}

void pvrdma_foreach_qp(Pvrdma *pv,
                       void (*visit)(const RdmaQpSummary *qp, void *opaque),
                       void *opaque)
{
    RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &pv->rdma.qps) {
        /* With an adapter, a job may still be creating the QP. */
        if (qp->backend) {
            RdmaQpSummary summary = { qp->number,
                                      qp->type,
                                      qp->attr,
                                      qp->last_error,
                                      pv->rdma.backend->ops->describe_qp(qp),
                                      "" };

            rdma_explain_wait(qp, summary.waits_for);
            visit(&summary, opaque);
        }
    }
}

void pvrdma_foreach_failure(Pvrdma *pv,
                            void (*visit)(const RdmaFailure *failure,
                                          void *opaque),
                            void *opaque)
{
    for (uint32_t i = 0; i < pv->rdma.failures->count; i++) {
        visit(&pv->rdma.failures->latest[i], opaque);
    }
}

void pvrdma_foreach_stat(Pvrdma *pv,
                         void (*visit)(const char *name, uint64_t value,
                                       void *opaque),
                         void *opaque)
{
    rdma_stats_foreach(&pv->rdma, visit, opaque);
}
