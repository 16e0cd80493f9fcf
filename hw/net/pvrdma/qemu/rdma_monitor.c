/*
 * The monitor's commands for any RDMA device. Targets that lack the device have
 * these too.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/pci/pci_device.h"
#include "monitor/monitor.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-rdma.h"
#include "qapi/qapi-visit-rdma.h"
#include "qapi/qobject-output-visitor.h"
#include "qapi/type-helpers.h"
#include "qobject/qdict.h"
#include "qobject/qjson.h"
#include "qobject/qstring.h"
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

static Object *find_device(const RdmaInfoList *devices, const char *id,
                           Error **errp)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (const RdmaInfoList *each = devices; each; each = each->next) {
        const RdmaInfo *info = each->value;

        if (!g_strcmp0(info->id, id) || g_str_equal(info->path, id)) {
            return object_resolve_path(info->path, NULL);
        }
        g_string_append_printf(names, " %s", info->id ?: info->path);
    }
    error_set(errp, ERROR_CLASS_DEVICE_NOT_FOUND,
              "'%s' is no RDMA device; there are:%s", id,
              devices ? names->str : " none");
    return NULL;
}

static char *word_for(const QDictEntry *entry)
{
    QString *text = qobject_to(QString, qdict_entry_value(entry));
    g_autoptr(GString) json = qobject_to_json(qdict_entry_value(entry));

    return g_strconcat(qdict_entry_key(entry), "=",
                       text ? qstring_get_str(text) : json->str, NULL);
}

RdmaFaultNumber *qmp_rdma_inject(RdmaFaultRequest *request, Error **errp)
{
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(RdmaInfoList) devices = qmp_query_rdma(true, false, errp);
    Object *device = find_device(devices, request->id, errp);
    g_autoptr(QDict) members = NULL;
    RdmaFaultNumber added;
    QObject *written;
    Visitor *visitor;

    if (!device) {
        return NULL;
    }
    visitor = qobject_output_visitor_new(&written);
    visit_type_RdmaFaultRequest(visitor, NULL, &request, &error_abort);
    visit_complete(visitor, &written);
    visit_free(visitor);
    members = qobject_to(QDict, written);
    qdict_del(members, "id");
    qdict_del(members, "fault");
    g_ptr_array_add(words, g_strdup(request->fault));
    for (const QDictEntry *entry = qdict_first(members); entry;
         entry = qdict_next(members, entry)) {
        g_ptr_array_add(words, word_for(entry));
    }
    g_ptr_array_add(words, NULL);
    added.rule = RDMA_ADAPTER_GET_CLASS(device)->inject(
        device, (const char *const *)words->pdata, errp);
    return added.rule ? g_memdup2(&added, sizeof(added)) : NULL;
}

void qmp_rdma_clear_faults(const char *id, bool has_rule, uint32_t rule,
                           Error **errp)
{
    g_autoptr(RdmaInfoList) devices = qmp_query_rdma(true, false, errp);
    Object *named = id ? find_device(devices, id, errp) : NULL;
    bool found = !has_rule;

    if (id && !named) {
        return;
    }
    for (const RdmaInfoList *each = devices; each; each = each->next) {
        Object *device = object_resolve_path(each->value->path, NULL);

        if ((!named || device == named) && (rule || !has_rule)) {
            found |= RDMA_ADAPTER_GET_CLASS(device)->clear_faults(device, rule);
        }
    }
    if (!found) {
        error_setg(errp, "there is no rule %u: see query-rdma-faults", rule);
    }
}

RdmaFaultInfoList *qmp_query_rdma_faults(const char *id, Error **errp)
{
    g_autoptr(RdmaInfoList) devices = qmp_query_rdma(true, false, errp);
    Object *named = id ? find_device(devices, id, errp) : NULL;
    RdmaFaultInfoList *rules = NULL, **end = &rules;

    for (const RdmaInfoList *each = devices; each; each = each->next) {
        Object *device = object_resolve_path(each->value->path, NULL);

        if (!id || device == named) {
            *end = RDMA_ADAPTER_GET_CLASS(device)->query_faults(device);
        }
        while (*end) {
            end = &(*end)->next;
        }
    }
    return rules;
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
