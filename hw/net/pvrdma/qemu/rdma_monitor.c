/*
 * query-rdma and "info rdma", for any RDMA device. Targets that lack the device
 * have these too.
 *
 * The monitor calls it with the BQL.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/pci/pci_device.h"
#include "monitor/monitor.h"
#include "qapi/qapi-commands-rdma.h"
#include "qapi/type-helpers.h"
#include "rdma_monitor.h"

typedef struct Search {
    RdmaInfoList *found;
    bool with_qps;
} Search;

static int query_object(Object *object, void *opaque)
{
    Search *search = opaque;
    RdmaInfoList **place = &search->found;
    RdmaInfo *info;

    if (!object_dynamic_cast(object, TYPE_RDMA_ADAPTER) ||
        !DEVICE(object)->realized) {
        return 0;
    }
    info = RDMA_ADAPTER_GET_CLASS(object)->query(object, search->with_qps);
    info->path = object_get_canonical_path(object);
    info->id = g_strdup(DEVICE(object)->id);
    while (*place && strcmp((*place)->value->path, info->path) < 0) {
        place = &(*place)->next;
    }
    QAPI_LIST_PREPEND(*place, info);
    return 0;
}

RdmaInfoList *qmp_query_rdma(bool has_qps, bool qps, Error **errp G_GNUC_UNUSED)
{
    Search search = { .with_qps = !has_qps || qps };

    object_child_foreach_recursive(object_get_root(), query_object, &search);
    return search.found;
}

static void print_qp(GString *text, const RdmaQueuePairInfo *qp)
{
    g_string_append_printf(text, "  QP 0x%06x: %s, %s", qp->number,
                           RdmaQueuePairType_str(qp->type),
                           RdmaQueuePairState_str(qp->state));
    if (qp->peer) {
        g_string_append_printf(text, ", peer %s QP 0x%06x, MTU %u",
                               qp->peer->gid, qp->peer->number, qp->peer->mtu);
    }
    if (qp->has_link) {
        g_string_append_printf(text, ", link %s",
                               RdmaQueuePairLink_str(qp->link));
    }
    if (qp->psns) {
        g_string_append_printf(
            text,
            "\n    PSNs: send 0x%06x, unacknowledged 0x%06x, receive 0x%06x",
            qp->psns->send, qp->psns->unacknowledged, qp->psns->receive);
    }
    if (qp->last_error) {
        g_string_append_printf(text, "\n    last error: %s", qp->last_error);
    }
    g_string_append_c(text, '\n');
}

static void print_device(GString *text, const RdmaInfo *info)
{
    const RdmaObjectCounts *objects = info->objects;

    g_string_append_printf(text, "%s: backend %s", info->id ?: info->path,
                           RdmaBackendType_str(info->backend));
    if (info->ibdev) {
        g_string_append_printf(text, ", ibdev %s", info->ibdev);
    }
    if (info->fabric) {
        g_string_append_printf(text, ", fabric %s", info->fabric);
    }
    g_string_append_printf(text, ", driver %s\n  port: %s, MTU %u, MAC %s\n",
                           info->driver_active ? "active" : "not loaded",
                           info->port->up ? "up" : "down", info->port->mtu,
                           info->port->mac);
    for (const RdmaGidInfoList *gid = info->gids; gid; gid = gid->next) {
        g_string_append_printf(text, "  GID %u: %s\n", gid->value->index,
                               gid->value->address);
    }
    g_string_append_printf(
        text,
        "  objects: contexts %u, PDs %u, MRs %u, CQs %u, SRQs %u, QPs %u\n",
        objects->contexts, objects->pds, objects->mrs, objects->cqs,
        objects->srqs, objects->qps);
    for (const RdmaQueuePairInfoList *qp = info->qps; qp; qp = qp->next) {
        print_qp(text, qp->value);
    }
}

static HumanReadableText *info_rdma(Error **errp)
{
    g_autoptr(RdmaInfoList) devices = qmp_query_rdma(false, false, errp);
    g_autoptr(GString) text = g_string_new(devices ? "" : "No RDMA devices\n");

    for (const RdmaInfoList *each = devices; each; each = each->next) {
        print_device(text, each->value);
    }
    return human_readable_text_from_str(text);
}

static void register_rdma_monitor(void)
{
    static const TypeInfo adapter = {
        .name = TYPE_RDMA_ADAPTER,
        .parent = TYPE_INTERFACE,
        .class_size = sizeof(RdmaAdapterClass),
    };

    type_register_static(&adapter);
    monitor_register_hmp_info_hrt("rdma", info_rdma);
}

type_init(register_rdma_monitor)
