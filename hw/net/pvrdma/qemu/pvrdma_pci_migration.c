/*
 * Migration and snapshots: QEMU's stream carries the core's state as one blob.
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

static bool save_core(QEMUFile *file, void *opaque, size_t size G_GNUC_UNUSED,
                      const VMStateField *field G_GNUC_UNUSED,
                      JSONWriter *description G_GNUC_UNUSED, Error **errp)
{
    PvrdmaPci *s = opaque;
    g_autoptr(GBytes) state = NULL;
    g_autofree char *message = NULL;

    pvrdma_pci_lock(s);
    state = pvrdma_save(s->core, &message);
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
                      const VMStateField *field G_GNUC_UNUSED, Error **errp)
{
    PvrdmaPci *s = opaque;
    g_autoptr(GByteArray) state = read_state(file);
    bool rolling_back =
        runstate_check(RUN_STATE_RESTORE_VM) && !s->loadvm_keeps_connections;
    g_autofree char *message = NULL;

    pvrdma_pci_link_refresh(s);
    pvrdma_pci_lock(s);
    message = pvrdma_load(s->core, state->data, state->len, rolling_back);
    pvrdma_pci_unlock(s);
    if (message) {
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

static int refuse_postcopy(NotifierWithReturn *notifier, MigrationEvent *event,
                           Error **errp)
{
    if (event->type == MIG_EVENT_SETUP && migrate_postcopy_ram()) {
        error_setg(errp,
                   "%s: post-copy would stall every RDMA connection for each "
                   "missing page: turn postcopy-ram off",
                   pvrdma_pci_name(
                       container_of(notifier, PvrdmaPci, migration_events)));
        return -ENOTSUP;
    }
    return 0;
}

bool pvrdma_pci_migration_start(PvrdmaPci *s, Error **errp)
{
    if (!s->props.verbs.device) {
        migration_add_notifier(&s->migration_events, refuse_postcopy);
        return true;
    }
    error_setg(&s->migration_blocker,
               "%s: with ibdev=, the guest's connections are in the host's "
               "adapter and cannot be saved or moved",
               pvrdma_pci_name(s));
    return !migrate_add_blocker(&s->migration_blocker, errp);
}

void pvrdma_pci_migration_stop(PvrdmaPci *s)
{
    migration_remove_notifier(&s->migration_events);
    migrate_del_blocker(&s->migration_blocker);
}
