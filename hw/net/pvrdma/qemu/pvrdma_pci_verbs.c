/*
 * What the verbs backend needs of QEMU: suitable RAM, and a socket to
 * rdmacm-mux.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "chardev/char-socket.h"
#include "qapi/error.h"
#include "qapi/qapi-events-rdma.h"
#include "qemu/error-report.h"
#include "system/hostmem.h"
#include "system/tcg.h"
#include "pvrdma_pci_lock.h"
#include "pvrdma_pci_verbs.h"

#define RECONNECT_MS 500

static int check_ram_block(RAMBlock *block, void *errp)
{
    Object *owner = memory_region_owner(block->mr);

    if (!object_dynamic_cast(owner, TYPE_MEMORY_BACKEND)) {
        return 0;
    }
    if (qemu_ram_pagesize(block) != RDMA_PAGE_BYTES) {
        error_setg(errp,
                   "ibdev= needs guest RAM in 4 KiB pages, and '%s' is not: "
                   "use memory-backend-memfd, without hugetlb=on or hugetlbfs",
                   object_get_canonical_path_component(owner));
        return 1;
    }
    if (!qemu_ram_is_shared(block)) {
        error_setg(errp,
                   "ibdev= needs shared guest RAM, and '%s' is private: use "
                   "-object memory-backend-memfd,id=ram,size=SIZE,share=on "
                   "-machine memory-backend=ram",
                   object_get_canonical_path_component(owner));
        return 1;
    }
    return 0;
}

bool pvrdma_pci_verbs_check_machine(PvrdmaPci *s, Error **errp)
{
    if (pci_device_iommu_address_space(PCI_DEVICE(s)) !=
        &address_space_memory) {
        error_setg(errp,
                   "ibdev= cannot work behind an IOMMU: remove it, or put "
                   "the device on a bus with bypass_iommu=on");
        return false;
    }
    return !qemu_ram_foreach_block(check_ram_block, errp);
}

static SocketChardev *mux_socket(PvrdmaPci *s)
{
    return (SocketChardev *)object_dynamic_cast(
        OBJECT(qemu_chr_fe_get_driver(&s->mad_chardev)), TYPE_CHARDEV_SOCKET);
}

/* The chardev connects and reconnects. The MAD thread reads and writes. */
static void mux_event(void *opaque, QEMUChrEvent event)
{
    PvrdmaPci *s = opaque;

    if (event == CHR_EVENT_OPENED || event == CHR_EVENT_CLOSED) {
        pvrdma_pci_lock(s);
        pvrdma_set_mux(s->core, event == CHR_EVENT_OPENED ?
                                    qemu_dup(mux_socket(s)->sioc->fd) :
                                    -1);
        pvrdma_pci_unlock(s);
    }
}

bool pvrdma_pci_verbs_check(PvrdmaPci *s, Error **errp)
{
    const SocketChardev *mux = mux_socket(s);

    if (s->props.verbs.has_mux &&
        (!mux || mux->tls_creds || mux->is_telnet || mux->is_websock)) {
        error_setg(errp, "mad-chardev= needs a plain socket: use -chardev "
                         "socket,id=ID,path=/var/run/rdmacm-mux-DEVICE-PORT");
        return false;
    }
    return pvrdma_pci_verbs_check_machine(s, errp);
}

bool pvrdma_pci_verbs_start(PvrdmaPci *s, Error **errp)
{
    SocketChardev *mux = mux_socket(s);

    /* The adapter would go on using the pages that a balloon had given up. */
    if (ram_block_discard_disable(true)) {
        error_setg(errp, "ibdev= pins guest RAM, which another device needs to "
                         "discard: remove virtio-mem");
        return false;
    }
    s->pins_ram = true;
    if (tcg_enabled()) {
        warn_report("%s: TCG does not see the adapter's writes, so code that "
                    "arrives by RDMA may run stale; use -accel kvm",
                    pvrdma_pci_name(s));
    }
    if (!mux) {
        warn_report("%s: without mad-chardev=, only programs that do not use "
                    "the RDMA connection manager will work",
                    pvrdma_pci_name(s));
        return true;
    }
    if (!mux->is_listen && !mux->reconnect_time_ms &&
        mux->addr->type != SOCKET_ADDRESS_TYPE_FD) {
        mux->reconnect_time_ms = RECONNECT_MS;
    }
    qemu_chr_fe_set_handlers(&s->mad_chardev, NULL, NULL, mux_event, NULL, s,
                             NULL, true);
    return true;
}

void pvrdma_pci_verbs_stop(PvrdmaPci *s)
{
    qemu_chr_fe_deinit(&s->mad_chardev, false);
    if (s->pins_ram) {
        ram_block_discard_disable(false);
        s->pins_ram = false;
    }
}

/* The halves are the GID's bytes as they lie in memory; libvirt copies them. */
void pvrdma_pci_verbs_announce(void *host G_GNUC_UNUSED, const char *interface,
                               const RdmaGid *gid, bool bound)
{
    qapi_event_send_rdma_gid_status_changed(
        interface, bound, ldq_he_p(gid->raw), ldq_he_p(gid->raw + 8));
}
