/*
 * The device's state and counters, for the monitor.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/rdma/core/rdma_port.h"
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
        rdma_stats_foreach(pvrdma_rdma(s->core), visit_stat, visitor);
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

static RdmaQueuePairInfo *query_qp(const RdmaQp *qp)
{
    /* The schema lists these in the core's order. */
    QEMU_BUILD_BUG_ON((int)RDMA_QUEUE_PAIR_TYPE_GSI != RDMA_QP_GSI ||
                      (int)RDMA_QUEUE_PAIR_STATE_ERROR != RDMA_QP_ERROR ||
                      RDMA_QUEUE_PAIR_LINK_ADAPTER != RDMA_LINK_ADAPTER - 1);
    RdmaQpProgress progress = qp->dev->backend->ops->describe_qp(qp);
    RdmaQueuePairInfo *info = COPY(
        RdmaQueuePairInfo, .number = qp->number,
        .type = (RdmaQueuePairType)qp->type,
        .state = (RdmaQueuePairState)qp->attr.state, .has_link = progress.link,
        .link = progress.link ? progress.link - 1 : 0,
        .last_error = g_strdup(error_text(qp->last_error)));

    if (qp->attr.mtu) {
        info->peer =
            COPY(RdmaPeerInfo,
                 .gid = g_strdup(rdma_gid_text(&qp->attr.route.dgid).text),
                 .number = qp->attr.dest_qpn, .mtu = qp->attr.mtu);
    }
    if (progress.has_psns) {
        info->psns = COPY(RdmaPsnInfo, .send = progress.send_psn,
                          .unacknowledged = progress.unacked_psn,
                          .receive = progress.receive_psn);
    }
    return info;
}

static RdmaQueuePairInfoList *query_qps(const RdmaDevice *dev)
{
    RdmaQueuePairInfoList *qps = NULL, **tail = &qps;
    const RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        /* An adapter may still be making it. */
        if (qp->backend) {
            QAPI_LIST_APPEND(tail, query_qp(qp));
        }
    }
    return qps;
}

static RdmaGidInfoList *query_gids(const RdmaDevice *dev)
{
    RdmaGidInfoList *gids = NULL, **tail = &gids;

    for (int index = 0; index < RDMA_GID_TABLE_LEN; index++) {
        const RdmaGid *gid = &dev->gids[index];

        if (rdma_port_has_gid(dev, gid)) {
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
    RdmaDevice *dev = pvrdma_rdma(s->core);
    RdmaInfo *info = COPY(RdmaInfo,
                          .backend = s->verbs.device ? RDMA_BACKEND_TYPE_VERBS :
                                                       RDMA_BACKEND_TYPE_SOFT,
                          .ibdev = g_strdup(s->verbs.device),
                          .fabric = g_strdup(s->fabric), .has_qps = with_qps);
    RdmaLinkState link;

    pvrdma_pci_lock(s);
    link = rdma_port_link(dev);
    info->driver_active = dev->active;
    info->port =
        COPY(RdmaPortInfo, .up = link.up, .mtu = rdma_port_active_mtu(dev),
             .mac = qemu_mac_strdup_printf(link.mac));
    info->gids = query_gids(dev);
    info->objects = COPY(RdmaObjectCounts, .contexts = dev->contexts.count,
                         .pds = dev->pds.count, .mrs = dev->mrs.count,
                         .cqs = dev->cqs.count, .srqs = dev->srqs.count,
                         .qps = dev->qps.count);
    info->qps = with_qps ? query_qps(dev) : NULL;
    pvrdma_pci_unlock(s);
    return info;
}
