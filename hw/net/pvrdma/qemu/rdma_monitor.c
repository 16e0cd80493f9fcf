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

static HumanReadableText *info_rdma(Error **errp)
{
    g_autoptr(RdmaInfoList) devices = qmp_query_rdma(true, false, errp);
    g_autoptr(GString) text = g_string_new(devices ? "" : "No RDMA devices\n");

    for (const RdmaInfoList *each = devices; each; each = each->next) {
        Object *device = object_resolve_path(each->value->path, NULL);

        g_string_append(text, each->value->id ?: each->value->path);
        RDMA_ADAPTER_GET_CLASS(device)->print(device, text);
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
