/*
 * VMware's paravirtual RDMA device, as a PCI function.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/core/qdev-properties.h"
#include "hw/pci/msix.h"
#include "hw/pci/pci_bus.h"
#include "hw/rdma/soft/soft_backend.h"
#include "migration/vmstate.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qemu/error-report.h"
#include "qemu/guest-random.h"
#include "qemu/log.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "system/system.h"
#include "pvrdma_pci.h"

#define MAX_POLL_WAIT_US 1000

bool pvrdma_pci_enter(PvrdmaPci *s)
{
    if (s->busy || !s->core) {
        return false;
    }
    s->busy = true;
    return true;
}

/* A message goes where the guest chose, so none is sent from inside the core.
 */
void pvrdma_pci_leave(PvrdmaPci *s)
{
    pvrdma_pci_link_flush(s);
    while (s->raised_vectors) {
        unsigned vector = ctz32(s->raised_vectors);

        s->raised_vectors &= ~BIT(vector);
        if (msix_enabled(PCI_DEVICE(s))) {
            msix_notify(PCI_DEVICE(s), vector);
        }
    }
    if (s->reset_due) {
        s->reset_due = false;
        pvrdma_reset(s->core);
    }
    pvrdma_pci_poll_wake(&s->poll_rest, pvrdma_rdma(s->core));
    s->busy = false;
}

static void *host_dma_map(void *host, uint64_t addr, size_t *len, bool write)
{
    return pvrdma_pci_dma_map(((PvrdmaPci *)host)->dma, addr, len, write);
}

static void host_dma_dirty(void *host, size_t len)
{
    pvrdma_pci_dma_dirty(((PvrdmaPci *)host)->dma, len);
}

static void host_raise_vector(void *host, unsigned vector)
{
    ((PvrdmaPci *)host)->raised_vectors |= BIT(vector);
}

static void host_cancel_vectors(void *host)
{
    ((PvrdmaPci *)host)->raised_vectors = 0;
    for (int vector = 0; vector < PVRDMA_VECTOR_COUNT; vector++) {
        msix_clr_pending(host, vector);
    }
}

static int64_t host_now_ns(void *host G_GNUC_UNUSED)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static void host_set_timer(void *host, int64_t deadline_ns)
{
    PvrdmaPci *s = host;

    if (deadline_ns == RDMA_NEVER) {
        timer_del(s->timer);
    } else {
        timer_mod(s->timer, deadline_ns);
    }
}

static void host_schedule(void *host)
{
    qemu_bh_schedule(((PvrdmaPci *)host)->bh);
}

static uint32_t host_random(void *host G_GNUC_UNUSED)
{
    uint32_t value;

    qemu_guest_getrandom_nofail(&value, sizeof(value));
    return value;
}

static void host_log(void *host, RdmaLogKind kind, const char *message)
{
    const char *name = DEVICE(host)->id ?: TYPE_PVRDMA;

    if (kind == RDMA_LOG_WARNING) {
        warn_report("%s: %s", name, message);
    } else {
        qemu_log_mask(LOG_GUEST_ERROR, "%s: %s\n", name, message);
    }
}

static const RdmaHostOps host_ops = {
    .dma_map = host_dma_map,
    .dma_dirty = host_dma_dirty,
    .raise_vector = host_raise_vector,
    .cancel_vectors = host_cancel_vectors,
    .now_ns = host_now_ns,
    .set_timer = host_set_timer,
    .schedule = host_schedule,
    .link_state = pvrdma_pci_link_state,
    .send_frame = pvrdma_pci_link_send,
    .random = host_random,
    .log = host_log,
};

static void run(void *opaque)
{
    PvrdmaPci *s = opaque;

    if (pvrdma_pci_enter(s)) {
        rdma_device_run(pvrdma_rdma(s->core));
        pvrdma_pci_leave(s);
    }
}

static void run_state_changed(void *opaque, bool running,
                              RunState state G_GNUC_UNUSED)
{
    PvrdmaPci *s = opaque;

    rdma_device_set_paused(pvrdma_rdma(s->core), !running);
}

static uint64_t registers_read(void *opaque, hwaddr offset, unsigned size)
{
    PvrdmaPci *s = opaque;
    uint64_t value = 0;

    if (pvrdma_pci_enter(s)) {
        value = pvrdma_register_read(s->core, offset, size);
        pvrdma_pci_leave(s);
    }
    return value;
}

static void registers_write(void *opaque, hwaddr offset, uint64_t value,
                            unsigned size)
{
    PvrdmaPci *s = opaque;

    if (pvrdma_pci_enter(s)) {
        pvrdma_register_write(s->core, offset, value, size);
        pvrdma_pci_leave(s);
    }
}

static uint64_t doorbells_read(void *opaque, hwaddr offset,
                               unsigned size G_GNUC_UNUSED)
{
    PvrdmaPci *s = opaque;
    uint64_t value = 0;

    if (pvrdma_pci_enter(s)) {
        value = pvrdma_doorbell_read(s->core, offset);
        pvrdma_pci_leave(s);
    }
    return value;
}

static void doorbells_write(void *opaque, hwaddr offset, uint64_t value,
                            unsigned size)
{
    PvrdmaPci *s = opaque;

    if (pvrdma_pci_enter(s)) {
        bool empty_poll = pvrdma_doorbell_write(s->core, offset, value, size);

        pvrdma_pci_leave(s);
        pvrdma_pci_poll_doorbell(&s->poll_rest, pvrdma_rdma(s->core),
                                 empty_poll);
    }
}

/* The core sees every access as it was made, and counts the wrong ones. */
#define ANY_ACCESS \
    { \
        .min_access_size = 1, .max_access_size = 8, .unaligned = true \
    }

static const MemoryRegionOps register_ops = {
    .read = registers_read,
    .write = registers_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = ANY_ACCESS,
    .impl = ANY_ACCESS,
};

static const MemoryRegionOps doorbell_ops = {
    .read = doorbells_read,
    .write = doorbells_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = ANY_ACCESS,
    .impl = ANY_ACCESS,
};

static void visit_stat(const char *name, uint64_t value, void *visitor)
{
    visit_type_uint64(visitor, name, &value, &error_abort);
}

static void get_stats(Object *object, Visitor *visitor, const char *name,
                      void *opaque G_GNUC_UNUSED, Error **errp)
{
    PvrdmaPci *s = PVRDMA(object);

    if (!visit_start_struct(visitor, name, NULL, 0, errp)) {
        return;
    }
    if (s->core) {
        rdma_stats_foreach(pvrdma_rdma(s->core), visit_stat, visitor);
    }
    visit_end_struct(visitor, NULL);
}

static void attach_when_machine_done(Notifier *notifier,
                                     void *data G_GNUC_UNUSED)
{
    pvrdma_pci_link_attach(container_of(notifier, PvrdmaPci, machine_done),
                           &error_fatal);
}

/* Also undoes a realize that failed half-way. */
static void pvrdma_pci_exit(PCIDevice *pdev)
{
    PvrdmaPci *s = PVRDMA(pdev);

    if (s->machine_done.notify) {
        qemu_remove_machine_init_done_notifier(&s->machine_done);
    }
    if (s->core) {
        pvrdma_reset(s->core);
    }
    pvrdma_pci_link_detach(s);
    g_clear_pointer(&s->core, pvrdma_free);
    g_clear_pointer(&s->run_state, qemu_del_vm_change_state_handler);
    g_clear_pointer(&s->timer, timer_free);
    g_clear_pointer(&s->bh, qemu_bh_delete);
    g_clear_pointer(&s->dma, pvrdma_pci_dma_free);
    msix_uninit_exclusive_bar(pdev);
}

static void add_bars(PvrdmaPci *s)
{
    PCIDevice *pdev = PCI_DEVICE(s);

    memory_region_init_io(&s->registers, OBJECT(s), &register_ops, s,
                          "pvrdma-registers", PVRDMA_REGISTER_BAR_BYTES);
    pci_register_bar(pdev, PVRDMA_BAR_REGISTERS, PCI_BASE_ADDRESS_SPACE_MEMORY,
                     &s->registers);
    memory_region_init_io(&s->doorbells, OBJECT(s), &doorbell_ops, s,
                          "pvrdma-doorbells", PVRDMA_DOORBELL_BAR_BYTES);
    /* Other vCPUs ring while one rests. pvrdma_pci_enter is the guard. */
    s->doorbells.disable_reentrancy_guard = true;
    pci_register_bar(pdev, PVRDMA_BAR_DOORBELLS, PCI_BASE_ADDRESS_MEM_TYPE_64,
                     &s->doorbells);
}

static void pvrdma_pci_realize(PCIDevice *pdev, Error **errp)
{
    PvrdmaPci *s = PVRDMA(pdev);
    g_autofree char *message = NULL;

    if (s->poll_rest.limit_us > MAX_POLL_WAIT_US) {
        error_setg(errp, "poll-wait-us=%u is out of range: use 0 to %u",
                   s->poll_rest.limit_us, MAX_POLL_WAIT_US);
        return;
    }
    if (msix_init_exclusive_bar(pdev, PVRDMA_VECTOR_COUNT, PVRDMA_BAR_MSIX,
                                errp)) {
        return;
    }
    s->core = pvrdma_new(&s->config, rdma_soft_new, &host_ops, s, &message);
    if (!s->core) {
        error_setg(errp, "%s", message);
        pvrdma_pci_exit(pdev);
        return;
    }
    for (int vector = 0; vector < PVRDMA_VECTOR_COUNT; vector++) {
        msix_vector_use(pdev, vector);
    }
    add_bars(s);
    s->dma = pvrdma_pci_dma_new(pci_get_address_space(pdev));
    s->bh = qemu_bh_new_guarded(run, s, &DEVICE(s)->mem_reentrancy_guard);
    s->timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, run, s);
    s->run_state = qemu_add_vm_change_state_handler(run_state_changed, s);
    run_state_changed(s, runstate_is_running(), runstate_get());

    /* On the command line, the vmxnet3 may come after us. */
    if (PCI_FUNC(pdev->devfn) && !pci_get_function_0(pdev)) {
        s->machine_done.notify = attach_when_machine_done;
        qemu_add_machine_init_done_notifier(&s->machine_done);
    } else if (!pvrdma_pci_link_attach(s, errp)) {
        pvrdma_pci_exit(pdev);
    }
}

static void pvrdma_pci_reset(Object *object, ResetType type G_GNUC_UNUSED)
{
    PvrdmaPci *s = PVRDMA(object);

    /* An IOMMU's fault message can reset our bus in the middle of our DMA. */
    s->reset_due = true;
    if (pvrdma_pci_enter(s)) {
        pvrdma_pci_leave(s);
    }
}

static void pvrdma_pci_init(Object *object)
{
    pvrdma_pci_poll_init(&PVRDMA(object)->poll_rest);
}

static void pvrdma_pci_finalize(Object *object)
{
    pvrdma_pci_poll_destroy(&PVRDMA(object)->poll_rest);
}

#define LIMIT_PROPERTY(name, field, fallback, ...) \
    DEFINE_PROP_SIZE(name, PvrdmaPci, config.field, fallback),

static const Property pvrdma_pci_properties[] = {
    DEFINE_PROP_UINT32("poll-wait-us", PvrdmaPci, poll_rest.limit_us, 100),
    PVRDMA_LIMIT_PROPERTIES(LIMIT_PROPERTY)
};

/* Refusing is honest: the device's state is not saved. */
static const VMStateDescription pvrdma_pci_vmstate = {
    .name = TYPE_PVRDMA,
    .unmigratable = true,
};

static void pvrdma_pci_class_init(ObjectClass *klass,
                                  const void *data G_GNUC_UNUSED)
{
    DeviceClass *dc = DEVICE_CLASS(klass);
    PCIDeviceClass *pc = PCI_DEVICE_CLASS(klass);

    pc->realize = pvrdma_pci_realize;
    pc->exit = pvrdma_pci_exit;
    pc->vendor_id = PVRDMA_PCI_VENDOR;
    pc->device_id = PVRDMA_PCI_DEVICE;
    pc->subsystem_vendor_id = PVRDMA_PCI_VENDOR;
    pc->subsystem_id = PVRDMA_PCI_DEVICE;
    pc->revision = 1;
    pc->class_id = PCI_CLASS_NETWORK_OTHER;

    dc->desc = "VMware paravirtual RDMA device";
    dc->vmsd = &pvrdma_pci_vmstate;
    dc->hotpluggable = false;
    RESETTABLE_CLASS(klass)->phases.hold = pvrdma_pci_reset;
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
    device_class_set_props(dc, pvrdma_pci_properties);
    object_class_property_add(klass, "stats", "any", get_stats, NULL, NULL,
                              NULL);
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
        (const InterfaceInfo[]){
            { INTERFACE_CONVENTIONAL_PCI_DEVICE },
            {},
        },
} };

DEFINE_TYPES(pvrdma_pci_types)
