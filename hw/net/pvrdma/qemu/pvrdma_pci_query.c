/*
 * The device's state, counters and rules, for the monitor.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qapi/qapi-visit-rdma.h"
#include "qapi/qobject-input-visitor.h"
#include "qobject/qbool.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "qobject/qnum.h"
#include "qobject/qstring.h"
#include "pvrdma_pci_lock.h"
#include "pvrdma_pci_query.h"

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

static void *add(void *parent, const char *name, void *value)
{
    if (name) {
        qdict_put_obj(parent, name, value);
    } else {
        qlist_append_obj(parent, value);
    }
    return value;
}

static void *add_object(void *parent, const char *name)
{
    return add(parent, name, qdict_new());
}

static void *add_list(void *parent, const char *name)
{
    return add(parent, name, qlist_new());
}

static void add_text(void *parent, const char *name, const char *value)
{
    add(parent, name, qstring_from_str(value));
}

static void add_number(void *parent, const char *name, uint64_t value)
{
    add(parent, name, qnum_from_uint(value));
}

static void add_flag(void *parent, const char *name, bool value)
{
    add(parent, name, qbool_from_bool(value));
}

static const PvrdmaWriter writer = { add_object, add_list, add_text, add_number,
                                     add_flag };

/* The visitor checks the answer, which all hosts share, against the schema. */
RdmaInfo *pvrdma_pci_query(Object *object, bool with_qps)
{
    PvrdmaPci *s = PVRDMA(object);
    g_autofree char *path = object_get_canonical_path(object);
    g_autoptr(QDict) members = qdict_new();
    Visitor *visitor;
    RdmaInfo *info;

    add_text(members, "path", path);
    if (DEVICE(s)->id) {
        add_text(members, "id", DEVICE(s)->id);
    }
    pvrdma_pci_lock(s);
    pvrdma_query(s->core, &s->props, with_qps, &writer, members);
    pvrdma_pci_unlock(s);
    visitor = qobject_input_visitor_new(QOBJECT(members));
    visit_type_RdmaInfo(visitor, NULL, &info, &error_abort);
    visit_free(visitor);
    return info;
}

void pvrdma_pci_print(Object *object, GString *text)
{
    PvrdmaPci *s = PVRDMA(object);

    pvrdma_pci_lock(s);
    pvrdma_print(s->core, &s->props, text);
    pvrdma_pci_unlock(s);
}

/* A rule can act at once, and leaving sends the interrupts that it raises. */
uint32_t pvrdma_pci_inject(Object *object, const char *const *words,
                           Error **errp)
{
    PvrdmaPci *s = PVRDMA(object);
    g_autofree char *message = NULL;
    uint32_t rule = 0;

    if (pvrdma_pci_enter(s)) {
        rule = pvrdma_inject(s->core, words, &message);
        pvrdma_pci_leave(s);
    }
    if (!rule) {
        error_setg(errp, "%s", message ?: "the device is being removed");
    }
    return rule;
}

bool pvrdma_pci_clear_faults(Object *object, uint32_t rule)
{
    PvrdmaPci *s = PVRDMA(object);
    bool found;

    pvrdma_pci_lock(s);
    found = pvrdma_clear_faults(s->core, rule);
    pvrdma_pci_unlock(s);
    return found;
}

RdmaFaultInfoList *pvrdma_pci_query_faults(Object *object)
{
    PvrdmaPci *s = PVRDMA(object);
    g_autofree char *path = object_get_canonical_path(object);
    g_autoptr(QList) members = qlist_new();
    RdmaFaultInfoList *rules;
    Visitor *visitor;

    pvrdma_pci_lock(s);
    pvrdma_query_faults(s->core, path, DEVICE(s)->id, &writer, members);
    pvrdma_pci_unlock(s);
    visitor = qobject_input_visitor_new(QOBJECT(members));
    visit_type_RdmaFaultInfoList(visitor, NULL, &rules, &error_abort);
    visit_free(visitor);
    return rules;
}
