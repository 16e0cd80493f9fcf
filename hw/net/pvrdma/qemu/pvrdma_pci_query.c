/*
 * The device's state and counters, for the monitor.
 *
 * The monitor calls it with the BQL. It takes the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "net/net.h"
#include "qapi/visitor.h"
#include "pvrdma_pci.h"

static void visit_stat(const char *name, uint64_t value, void *visitor)
{
    visit_type_uint64(visitor, name, &value, &error_abort);
}

void pvrdma_pci_get_stats(Object *object, Visitor *visitor, const char *name,
                          void *opaque G_GNUC_UNUSED, Error **errp)
{
    PvrdmaPci *s = PVRDMA(object);

    if (!visit_start_struct(visitor, name, NULL, 0, errp)) {
        return;
    }
    if (s->core) {
        pvrdma_pci_lock(s);
        pvrdma_foreach_stat(s->core, visit_stat, visitor);
        pvrdma_pci_unlock(s);
    }
    visit_end_struct(visitor, NULL);
}

#define COPY(Type, ...) \
    ((Type *)g_memdup2((&(Type){ __VA_ARGS__ }), sizeof(Type)))

/* NULL if there has been none. */
static const char *error_text(RdmaQpError error)
{
    static const char *const statuses[] = {
        [RDMA_STATUS_LOCAL_LENGTH] = "local length error",
        [RDMA_STATUS_LOCAL_QP_OP] = "local QP operation error",
        [RDMA_STATUS_LOCAL_PROTECTION] = "local protection error",
        [RDMA_STATUS_MEMORY_MANAGEMENT] = "memory management error",
        [RDMA_STATUS_BAD_RESPONSE] = "bad response",
        [RDMA_STATUS_LOCAL_ACCESS] = "local access error",
        [RDMA_STATUS_REMOTE_INVALID_REQUEST] = "remote invalid request error",
        [RDMA_STATUS_REMOTE_ACCESS] = "remote access error",
        [RDMA_STATUS_REMOTE_OP] = "remote operation error",
        [RDMA_STATUS_RETRY_EXCEEDED] = "transport retries exceeded",
        [RDMA_STATUS_RNR_RETRY_EXCEEDED] = "RNR retries exceeded",
    };

    switch (error.event) {
    case RDMA_EVENT_NONE:
        return statuses[error.status];
    case RDMA_EVENT_QP_REQUEST_ERROR:
        return "the peer sent an invalid request";
    case RDMA_EVENT_QP_ACCESS_ERROR:
        return "the peer's key did not allow its request";
    default:
        return "fatal error";
    }
}

static void append_qp(const RdmaQpSummary *qp, void *opaque)
{
    /* The schema lists these in the core's order. */
    QEMU_BUILD_BUG_ON((int)RDMA_QUEUE_PAIR_TYPE_GSI != RDMA_QP_GSI ||
                      (int)RDMA_QUEUE_PAIR_STATE_ERROR != RDMA_QP_ERROR ||
                      RDMA_QUEUE_PAIR_LINK_ADAPTER != RDMA_LINK_ADAPTER - 1);
    RdmaQueuePairInfoList ***tail = opaque;
    RdmaQpTransportInfo transport = qp->transport;
    RdmaQueuePairInfo *info = COPY(
        RdmaQueuePairInfo, .number = qp->number,
        .type = (RdmaQueuePairType)qp->type,
        .state = (RdmaQueuePairState)qp->attr.state, .has_link = transport.link,
        .link = transport.link ? transport.link - 1 : 0,
        .last_error = g_strdup(error_text(qp->last_error)));

    if (qp->attr.mtu) {
        info->peer =
            COPY(RdmaPeerInfo,
                 .gid = g_strdup(rdma_gid_text(&qp->attr.route.dgid).text),
                 .number = qp->attr.dest_qpn, .mtu = qp->attr.mtu);
    }
    if (transport.has_psns) {
        info->psns = COPY(RdmaPsnInfo, .send = transport.send_psn,
                          .unacknowledged = transport.unacked_psn,
                          .receive = transport.receive_psn);
    }
    QAPI_LIST_APPEND(*tail, info);
}

static RdmaGidInfoList *query_gids(const RdmaDeviceSummary *dev)
{
    RdmaGidInfoList *gids = NULL, **tail = &gids;

    for (int index = 0; index < RDMA_GID_TABLE_LEN; index++) {
        const RdmaGid *gid = &dev->gids[index];

        if (!rdma_gid_equal(gid, &(RdmaGid){ 0 })) {
            QAPI_LIST_APPEND(
                tail, COPY(RdmaGidInfo, .index = index,
                           .address = g_strdup(rdma_gid_text(gid).text)));
        }
    }
    return gids;
}

RdmaInfo *pvrdma_pci_query(Object *object, bool with_qps)
{
    PvrdmaPci *s = PVRDMA(object);
    RdmaInfo *info = COPY(RdmaInfo,
                          .backend = s->verbs.device ? RDMA_BACKEND_TYPE_VERBS :
                                                       RDMA_BACKEND_TYPE_SOFT,
                          .ibdev = g_strdup(s->verbs.device),
                          .fabric = g_strdup(s->fabric), .has_qps = with_qps);
    RdmaQueuePairInfoList **tail = &info->qps;
    RdmaDeviceSummary dev;

    pvrdma_pci_lock(s);
    pvrdma_describe(s->core, &dev);
    if (with_qps) {
        pvrdma_foreach_qp(s->core, append_qp, &tail);
    }
    pvrdma_pci_unlock(s);
    info->driver_active = dev.active;
    info->port = COPY(RdmaPortInfo, .up = dev.link.up, .mtu = dev.active_mtu,
                      .mac = qemu_mac_strdup_printf(dev.link.mac));
    info->gids = query_gids(&dev);
    info->objects =
        COPY(RdmaObjectCounts, .contexts = dev.contexts, .pds = dev.pds,
             .mrs = dev.mrs, .cqs = dev.cqs, .srqs = dev.srqs, .qps = dev.qps);
    return info;
}
