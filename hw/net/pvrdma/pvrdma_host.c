/*
 * The host's calls that only pass through to the core or the backend.
 *
 * The host calls these with the device lock, except as pvrdma.h says.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/diag/rdma_causes.h"
#include "pvrdma_internal.h"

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
    rdma_device_set_paused(&pv->rdma, stopped);
    pvrdma_polled_follow_objects(pv);
}

bool pvrdma_is_suspended(const Pvrdma *pv)
{
    return pv->rdma.suspended;
}

bool pvrdma_receive_frame(Pvrdma *pv, const uint8_t *frame, size_t len)
{
    return RDMA_BACKEND_TRY(&pv->rdma, receive_frame, pv->rdma.backend, frame,
                            len);
}

void pvrdma_receive_packet(Pvrdma *pv, uint8_t *packet, size_t header_bytes,
                           size_t len)
{
    RDMA_BACKEND_TRY(&pv->rdma, receive_packet, pv->rdma.backend, packet,
                     header_bytes, len);
}

void pvrdma_see_ethernet(Pvrdma *pv, const uint8_t *frame, size_t len)
{
    RDMA_BACKEND_CALL(&pv->rdma, see_ethernet, pv->rdma.backend, frame, len);
}

void pvrdma_link_ready(Pvrdma *pv)
{
    RDMA_BACKEND_CALL(&pv->rdma, link_ready, pv->rdma.backend);
}

void pvrdma_link_changed(Pvrdma *pv)
{
    rdma_port_link_changed(&pv->rdma);
}

void pvrdma_link_configured(Pvrdma *pv)
{
    RDMA_BACKEND_CALL(&pv->rdma, state_changed, pv->rdma.backend);
}

bool pvrdma_attach_socket(Pvrdma *pv, const RdmaSocketConfig *config)
{
    return RDMA_BACKEND_TRY(&pv->rdma, attach_socket, pv->rdma.backend, config);
}

GBytes *pvrdma_detach_socket(Pvrdma *pv, bool force)
{
    return pv->rdma.backend->ops->detach_socket(pv->rdma.backend, force);
}

bool pvrdma_send_ethernet(Pvrdma *pv, const struct iovec *iov, int count)
{
    return pv->rdma.backend->ops->send_ethernet(pv->rdma.backend, iov, count);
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
    case PVRDMA_DOORBELL_MUTED:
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
        /* An adapter may still be making it. */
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
    for (uint32_t i = 0; i < pv->rdma.failures.count; i++) {
        visit(&pv->rdma.failures.latest[i], opaque);
    }
}

void pvrdma_foreach_stat(Pvrdma *pv,
                         void (*visit)(const char *name, uint64_t value,
                                       void *opaque),
                         void *opaque)
{
    rdma_stats_foreach(&pv->rdma, visit, opaque);
}
