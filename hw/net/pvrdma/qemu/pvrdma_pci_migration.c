/*
 * Migration and snapshots: QEMU's stream carries the core's state as one blob.
 * With an adapter, a short blob goes ahead of RAM, so that an unfit destination
 * refuses while the source still has its connections.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"

#include "hw/pci/msix.h"
#include "migration/blocker.h"
#include "migration/misc.h"
#include "migration/options.h"
#include "migration/qemu-file-types.h"
#include "migration/vmstate.h"
#include "qapi/error.h"

#include "pvrdma_pci_guest.h"
#include "pvrdma_pci_link.h"
#include "pvrdma_pci_lock.h"
#include "pvrdma_pci_migration.h"

/* The stream's length field is not trusted with an allocation. */
#define CHUNK_BYTES (4U << 20)

static const VMStateDescription needs_vmstate;

static PvrdmaStatePart part_of(const VMStateField *field)
{
    return field == needs_vmstate.fields ? PVRDMA_STATE_NEEDS :
                                           PVRDMA_STATE_WHOLE;
}

static bool save_core(QEMUFile *file, void *opaque, size_t size G_GNUC_UNUSED,
                      const VMStateField *field,
                      JSONWriter *description G_GNUC_UNUSED, Error **errp)
{
    PvrdmaPci *s = opaque;
    g_autoptr(GBytes) state = NULL;
    g_autofree char *message = NULL;

    pvrdma_pci_lock(s);
    state = pvrdma_save(s->core, part_of(field), &message);
    pvrdma_pci_unlock(s);
    if (!state) {
        error_setg(errp, "%s: cannot save: %s", pvrdma_pci_name(s), message);
        return false;
    }
    qemu_put_be32(file, g_bytes_get_size(state));
    qemu_put_buffer(file, g_bytes_get_data(state, NULL),
                    g_bytes_get_size(state));
    return true;
}

static GByteArray *read_state(QEMUFile *file)
{
    uint32_t len = qemu_get_be32(file);
    GByteArray *state = g_byte_array_sized_new(1);

    for (size_t got = 1; state->len < len && got;) {
        uint32_t before = state->len, part = MIN(len - before, CHUNK_BYTES);

        g_byte_array_set_size(state, before + part);
        got = qemu_get_buffer(file, state->data + before, part);
        g_byte_array_set_size(state, before + got);
    }
    return state;
}

static bool load_core(QEMUFile *file, void *opaque, size_t size G_GNUC_UNUSED,
                      const VMStateField *field, Error **errp)
{
    PvrdmaPci *s = opaque;
    g_autoptr(GByteArray) state = read_state(file);
    bool rolling_back =
        runstate_check(RUN_STATE_RESTORE_VM) && !s->loadvm_keeps_connections;
    g_autofree char *message = NULL;

    pvrdma_pci_link_refresh(s);
    pvrdma_pci_lock(s);
    message = pvrdma_load(s->core, part_of(field), state->data, state->len,
                          rolling_back);
    pvrdma_pci_unlock(s);
    if (message) {
        pvrdma_wait(s->core);
        error_setg(errp, "%s: cannot load its state: %s", pvrdma_pci_name(s),
                   message);
    }
    return !message;
}

/* Before loading, as a later reset would clear the loaded pending vectors. */
static int reset_before_load(void *opaque)
{
    pvrdma_pci_reset_device(opaque);
    return 0;
}

static int follow_loaded_config(void *opaque, int version G_GNUC_UNUSED)
{
    pvrdma_pci_follow_bus_master(opaque);
    return 0;
}

PVRDMA_VMSTATE_INFO(core_info, "pvrdma core", load_core, save_core);

const VMStateDescription pvrdma_pci_vmstate = {
    .name = TYPE_PVRDMA,
    .version_id = 1,
    .minimum_version_id = 1,
    .pre_load = reset_before_load,
    .post_load = follow_loaded_config,
    .fields =
        (const VMStateField[]){
            VMSTATE_PCI_DEVICE(parent_obj, PvrdmaPci),
            VMSTATE_MSIX(parent_obj, PvrdmaPci),
            { .name = "core", .info = &core_info, .flags = VMS_SINGLE },
            VMSTATE_END_OF_LIST(),
        },
};

/* A running VM's adapter goes on until the last pass. */
static void quiesce(PvrdmaPci *s)
{
    if (!runstate_is_running() && pvrdma_pci_enter(s)) {
        pvrdma_pci_leave_and_wait(s, pvrdma_quiesce(s->core));
    }
}

/* savevm reads RAM only once. */
static int quiesce_before_ram(void *opaque)
{
    quiesce(opaque);
    return 0;
}

static void quiesce_before_last_pass(MemoryListener *listener, bool last_stage)
{
    if (last_stage) {
        quiesce(container_of(listener, PvrdmaPci, last_pass));
    }
}

static bool has_adapter(void *opaque)
{
    return ((PvrdmaPci *)opaque)->props.verbs.device;
}

static const VMStateDescription needs_vmstate = {
    .name = TYPE_PVRDMA "-adapter",
    .version_id = 1,
    .minimum_version_id = 1,
    .early_setup = true,
    .needed = has_adapter,
    .pre_save = quiesce_before_ram,
    .pre_load = reset_before_load,
    .fields =
        (const VMStateField[]){
            { .name = "needs", .info = &core_info, .flags = VMS_SINGLE },
            VMSTATE_END_OF_LIST(),
        },
};

static int check_capabilities(NotifierWithReturn *notifier,
                              MigrationEvent *event, Error **errp)
{
    PvrdmaPci *s = container_of(notifier, PvrdmaPci, migration_events);

    if (event->type == MIG_EVENT_SETUP && migrate_postcopy_ram()) {
        error_setg(errp,
                   "%s: post-copy would stall every RDMA connection for each "
                   "missing page: turn postcopy-ram off",
                   pvrdma_pci_name(s));
        return -ENOTSUP;
    }
    if (event->type == MIG_EVENT_SETUP && migrate_background_snapshot() &&
        has_adapter(s)) {
        error_setg(errp,
                   "%s: QEMU cannot protect RAM from an adapter's writes: turn "
                   "background-snapshot off",
                   pvrdma_pci_name(s));
        return -ENOTSUP;
    }
    return 0;
}

bool pvrdma_pci_migration_start(PvrdmaPci *s, Error **errp)
{
    bool reconnects = pvrdma_reconnects(&s->props);

    if (reconnects && s->loadvm_keeps_connections) {
        error_setg(errp, "an adapter's connections cannot be saved: remove "
                         "loadvm-keeps-connections=on");
        return false;
    }
    /* Every device reads the section, so that it can say why it refuses. */
    vmstate_register_any(VMSTATE_IF(s), &needs_vmstate, s);
    if (has_adapter(s) && !reconnects) {
        error_setg(&s->migration_blocker,
                   "%s: with ibdev=, the guest's connections are in the host's "
                   "adapter and cannot be saved or moved; migration=reconnect "
                   "accepts that they fail",
                   pvrdma_pci_name(s));
        return !migrate_add_blocker(&s->migration_blocker, errp);
    }
    migration_add_notifier(&s->migration_events, check_capabilities);
    if (reconnects) {
        s->last_pass = (MemoryListener){
            .name = "pvrdma-adapter",
            .log_sync_global = quiesce_before_last_pass,
        };
        memory_listener_register(&s->last_pass, &address_space_memory);
    }
    return true;
}

void pvrdma_pci_migration_stop(PvrdmaPci *s)
{
    memory_listener_unregister(&s->last_pass);
    vmstate_unregister(VMSTATE_IF(s), &needs_vmstate, s);
    migration_remove_notifier(&s->migration_events);
    migrate_del_blocker(&s->migration_blocker);
}
