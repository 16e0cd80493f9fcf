/*
 * VMware's paravirtual RDMA device as a PCI function: its properties, realize,
 * reset and unplug.
 *
 * QEMU calls it with the BQL.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "hw/pci/pci_bus.h"
#include "net/eth.h"
#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "system/system.h"
#include "pvrdma_pci_dma.h"
#include "pvrdma_pci_doorbells.h"
#include "pvrdma_pci_guest.h"
#include "pvrdma_pci_host.h"
#include "pvrdma_pci_ioeventfd.h"
#include "pvrdma_pci_link.h"
#include "pvrdma_pci_lock.h"
#include "pvrdma_pci_migration.h"
#include "pvrdma_pci_query.h"
#include "pvrdma_pci_vectors.h"
#include "pvrdma_pci_verbs.h"

#define RELEASE_MS 1

static void run_state_changed(void *opaque, bool running,
                              RunState state G_GNUC_UNUSED)
{
    PvrdmaPci *s = opaque;

    pvrdma_pci_ioeventfds_remove_all(s->ioeventfds);
    pvrdma_pci_link_refresh(s);
    pvrdma_pci_use_irqfds(s, running);
    /* Leaving sends the pending vectors, which saved state would not hold. */
    if (pvrdma_pci_enter(s)) {
        pvrdma_set_vm_stopped(s->core, !running);
        s->frames_held = 0;
        pvrdma_pci_leave(s);
    }
}

static bool attach(PvrdmaPci *s, Error **errp)
{
    return (!s->props.verbs.device ||
            pvrdma_pci_verbs_check_machine(s, errp)) &&
           pvrdma_pci_link_attach(s, errp);
}

static void attach_when_machine_done(Notifier *notifier,
                                     void *data G_GNUC_UNUSED)
{
    attach(container_of(notifier, PvrdmaPci, machine_done), &error_fatal);
}

/* Hot-plugging adds function 0 last, and a listener cannot refuse it. */
static void attach_when_plugged(DeviceListener *listener, DeviceState *dev)
{
    PvrdmaPci *s = container_of(listener, PvrdmaPci, plugging);
    Error *error = NULL;

    if (dev == DEVICE(pvrdma_pci_first_function(s)) && !s->link &&
        !attach(s, &error)) {
        warn_reportf_err(error, "%s has no link: ", pvrdma_pci_name(s));
    }
}

static bool attach_now_or_later(PvrdmaPci *s, Error **errp)
{
    bool follows_a_nic = PCI_FUNC(PCI_DEVICE(s)->devfn);

    if (follows_a_nic && !phase_check(PHASE_MACHINE_READY)) {
        /* On the command line, the vmxnet3 or an IOMMU may come after us. */
        s->machine_done.notify = attach_when_machine_done;
        qemu_add_machine_init_done_notifier(&s->machine_done);
    } else if (follows_a_nic && !pvrdma_pci_first_function(s)) {
        s->plugging.realize = attach_when_plugged;
        device_listener_register(&s->plugging);
    } else {
        return attach(s, errp);
    }
    return true;
}

/* vCPUs can be in a BAR's handler without the BQL, even after the unmap. */
static void free_core(PvrdmaPci *s)
{
    pvrdma_pci_lock(s);
    s->unplugged = true;
    pvrdma_pci_unlock(s);
    g_rw_lock_writer_lock(&s->waiters);
    if (s->core) {
        pvrdma_free(s->core);
        s->core = NULL;
    }
    g_rw_lock_writer_unlock(&s->waiters);
}

/* Also undoes a realize that failed half-way. */
static void undo_realize(PCIDevice *pdev)
{
    PvrdmaPci *s = PVRDMA(pdev);

    if (s->machine_done.notify) {
        qemu_remove_machine_init_done_notifier(&s->machine_done);
    }
    if (s->plugging.realize) {
        device_listener_unregister(&s->plugging);
    }
    pvrdma_pci_reset_device(s);
    pvrdma_pci_link_detach(s);
    pvrdma_pci_verbs_stop(s);
    pvrdma_pci_use_irqfds(s, false);
    free_core(s);
    g_clear_pointer(&s->ioeventfds, pvrdma_pci_ioeventfds_free);
    pvrdma_pci_migration_stop(s);
    g_clear_pointer(&s->run_state, qemu_del_vm_change_state_handler);
    g_clear_pointer(&s->bh, qemu_bh_delete);
    g_clear_pointer(&s->dma, pvrdma_pci_dma_free);
    msix_uninit_exclusive_bar(pdev);
}

static gboolean release_if_unused(void *object)
{
    if (qatomic_read(&OBJECT(object)->ref) > 1) {
        return G_SOURCE_CONTINUE;
    }
    object_unref(object);
    return G_SOURCE_REMOVE;
}

/*
 * An I/O thread that has mapped a BAR holds a reference to the device. The main
 * loop keeps another until that one is gone, as finalising needs the BQL.
 */
static void pvrdma_pci_exit(PCIDevice *pdev)
{
    undo_realize(pdev);
    g_timeout_add(RELEASE_MS, release_if_unused, object_ref(pdev));
}

static bool start_core(PvrdmaPci *s, Error **errp)
{
    g_autofree char *message = NULL;
    RdmaBackend *backend;

    if (s->props.verbs.device && !pvrdma_pci_verbs_check(s, errp)) {
        return false;
    }
    backend = pvrdma_backend_new(&s->props, false, &message);
    if (!backend) {
        error_setg(errp, "%s", message);
        return false;
    }
    /* The device's threads wait here until there is a core to call. */
    pvrdma_pci_lock(s);
    s->core = pvrdma_new(&s->props.config, backend, &pvrdma_pci_host_ops, s,
                         &message);
    pvrdma_pci_unlock(s);
    if (!s->core) {
        error_setg(errp, "%s", message);
        return false;
    }
    pvrdma_pci_dma_publish(s->dma);
    s->run_state = qemu_add_vm_change_state_handler(run_state_changed, s);
    run_state_changed(s, runstate_is_running(), runstate_get());
    return !s->props.verbs.device || pvrdma_pci_verbs_start(s, errp);
}

static void pvrdma_pci_realize(PCIDevice *pdev, Error **errp)
{
    PvrdmaPci *s = PVRDMA(pdev);
    g_autofree char *message = NULL;

    s->props.verbs.has_mux = qemu_chr_fe_backend_connected(&s->mad_chardev);
    message = pvrdma_check_properties(&s->props);
    if (message) {
        error_setg(errp, "%s", message);
        return;
    }
    if (msix_init_exclusive_bar(pdev, PVRDMA_VECTOR_COUNT, PVRDMA_BAR_MSIX,
                                errp)) {
        return;
    }
    for (int vector = 0; vector < PVRDMA_VECTOR_COUNT; vector++) {
        msix_vector_use(pdev, vector);
    }
    pvrdma_pci_add_registers(s);
    s->bh = qemu_bh_new_guarded(pvrdma_pci_run, s,
                                &DEVICE(s)->mem_reentrancy_guard);
    s->dma = pvrdma_pci_dma_new(pci_get_address_space(pdev), s);
    s->link_state.mtu = ETH_MTU;

    if (!pvrdma_pci_add_doorbells(s, errp) || !start_core(s, errp) ||
        !pvrdma_pci_migration_start(s, errp) || !attach_now_or_later(s, errp)) {
        undo_realize(pdev);
    }
}

/* The driver has no resume, so the device outlasts the guest's sleep. */
static void pvrdma_pci_reset(Object *object, ResetType type)
{
    PvrdmaPci *s = PVRDMA(object);

    if (type != RESET_TYPE_WAKEUP) {
        pvrdma_pci_reset_device(s);
    } else if (pvrdma_pci_enter(s)) {
        /* The bus is about to clear the command register. */
        pvrdma_pci_leave_and_wait(s, pvrdma_set_bus_master(s->core, false));
    }
}

static void pvrdma_pci_init(Object *object)
{
    qemu_rec_mutex_init(&PVRDMA(object)->lock);
    g_rw_lock_init(&PVRDMA(object)->waiters);
}

static void pvrdma_pci_finalize(Object *object)
{
    qemu_rec_mutex_destroy(&PVRDMA(object)->lock);
    g_rw_lock_clear(&PVRDMA(object)->waiters);
}

#define LIMIT_PROPERTY(name, field, fallback, ...) \
    DEFINE_PROP_SIZE(name, PvrdmaPci, props.config.field, fallback),

static const Property pvrdma_pci_properties[] = {
    DEFINE_PROP_STRING("fabric", PvrdmaPci, props.fabric),
    DEFINE_PROP_UINT8("fabric-copies", PvrdmaPci, props.fabric_copies, 2),
    DEFINE_PROP_STRING("doorbells", PvrdmaPci, props.doorbells),
    DEFINE_PROP_STRING("ibdev", PvrdmaPci, props.verbs.device),
    DEFINE_PROP_UINT8("ibport", PvrdmaPci, props.verbs.port, 1),
    DEFINE_PROP_STRING("netdev", PvrdmaPci, props.verbs.interface),
    DEFINE_PROP_STRING("gid-prefixes", PvrdmaPci, props.verbs.gid_prefixes),
    DEFINE_PROP_UINT8("service-level", PvrdmaPci, props.verbs.service_level, 0),
    DEFINE_PROP_BOOL("trust-guest", PvrdmaPci, props.verbs.trusts_guest, false),
    DEFINE_PROP_STRING("migration", PvrdmaPci, props.migration),
    DEFINE_PROP_SIZE("pin-cache-size", PvrdmaPci, props.verbs.pin_cache_bytes,
                     RDMA_VERBS_DEFAULT_PIN_CACHE),
    DEFINE_PROP_SIZE("max-host-memory", PvrdmaPci, props.config.max_host_memory,
                     PVRDMA_DEFAULT_HOST_MEMORY),
    DEFINE_PROP_CHR("mad-chardev", PvrdmaPci, mad_chardev),
    DEFINE_PROP_UINT32("poll-wait-us", PvrdmaPci, props.config.poll_wait_us,
                       PVRDMA_DEFAULT_POLL_WAIT_US),
    DEFINE_PROP_STRING("faults", PvrdmaPci, props.config.faults),
    DEFINE_PROP_BOOL("hostile-timing", PvrdmaPci, props.config.hostile_timing,
                     false),
    DEFINE_PROP_BOOL("check-buffers", PvrdmaPci, props.config.check_buffers,
                     false),
    DEFINE_PROP_BOOL("loadvm-keeps-connections", PvrdmaPci,
                     loadvm_keeps_connections, false),
    PVRDMA_LIMIT_PROPERTIES(LIMIT_PROPERTY)
};

static void pvrdma_pci_class_init(ObjectClass *klass,
                                  PVRDMA_QOM_CONST void *data G_GNUC_UNUSED)
{
    DeviceClass *dc = DEVICE_CLASS(klass);
    PCIDeviceClass *pc = PCI_DEVICE_CLASS(klass);

    pc->realize = pvrdma_pci_realize;
    pc->exit = pvrdma_pci_exit;
    pc->config_write = pvrdma_pci_write_config;
    pc->vendor_id = PVRDMA_PCI_VENDOR;
    pc->device_id = PVRDMA_PCI_DEVICE;
    pc->subsystem_vendor_id = PVRDMA_PCI_VENDOR;
    pc->subsystem_id = PVRDMA_PCI_DEVICE;
    pc->revision = 1;
    pc->class_id = PCI_CLASS_NETWORK_OTHER;

    dc->desc = "VMware paravirtual RDMA device";
    dc->vmsd = &pvrdma_pci_vmstate;
    RESETTABLE_CLASS(klass)->phases.hold = pvrdma_pci_reset;
    RDMA_ADAPTER_CLASS(klass)->query = pvrdma_pci_query;
    RDMA_ADAPTER_CLASS(klass)->print = pvrdma_pci_print;
    RDMA_ADAPTER_CLASS(klass)->inject = pvrdma_pci_inject;
    RDMA_ADAPTER_CLASS(klass)->clear_faults = pvrdma_pci_clear_faults;
    RDMA_ADAPTER_CLASS(klass)->query_faults = pvrdma_pci_query_faults;
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
    device_class_set_props(dc, pvrdma_pci_properties);
    object_class_property_add(klass, "stats", "any", pvrdma_pci_get_stats, NULL,
                              NULL, NULL);
    object_class_property_set_description(klass, "stats", "Counters, by name");
}

static const TypeInfo pvrdma_pci_types[] = { {
    .name = TYPE_PVRDMA,
    .parent = TYPE_PCI_DEVICE,
    .instance_size = sizeof(PvrdmaPci),
    .instance_init = pvrdma_pci_init,
    .instance_finalize = pvrdma_pci_finalize,
    .class_init = pvrdma_pci_class_init,
    .interfaces =
        (PVRDMA_QOM_CONST InterfaceInfo[]){
            { INTERFACE_CONVENTIONAL_PCI_DEVICE },
            { TYPE_RDMA_ADAPTER },
            {},
        },
} };

DEFINE_TYPES(pvrdma_pci_types)
