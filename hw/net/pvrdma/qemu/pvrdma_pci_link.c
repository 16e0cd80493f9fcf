/*
 * Sharing the link of the vmxnet3 in function 0.
 *
 * A net filter on the vmxnet3's netdev takes RoCE frames on their way to the
 * guest, and the device sends as the NIC does. When the NIC or the netdev is
 * removed, the filter is unparented and the port goes down.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/net/vmxnet3_defs.h"
#include "hw/rdma/roce/roce_offload.h"
#include "net/eth.h"
#include "net/filter.h"
#include "net/tap.h"
#include "net/vhost_net.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "qemu/iov.h"
#include "qemu/main-loop.h"
#include "qom/object_interfaces.h"
#include "standard-headers/linux/virtio_net.h"
#include "pvrdma_pci_hooks.h"
#include "pvrdma_pci_link.h"
#include "pvrdma_pci_lock.h"
#include "pvrdma_pci_netdev.h"

/* Ethernet frames that wait for a stopped guest. More are dropped. */
#define MAX_FRAMES_HELD 256

#define TYPE_PVRDMA_LINK "pvrdma-link"
DECLARE_INSTANCE_CHECKER(PvrdmaLink, PVRDMA_LINK, TYPE_PVRDMA_LINK)

struct PvrdmaLink {
    NetFilterState parent_obj;

    PvrdmaPci *owner; /* NULL once detached */
    VMXNET3State *vmxnet3;
    NetClientState *nic;
    Notifier nic_changed;
    Notifier nic_offloads_set;
    Notifier nic_unplugged;
    bool carrier;
    bool sending; /* a frame of ours, which passes the filter too */
    unsigned queued; /* frames of ours that the netdev holds */
};

static const struct virtio_net_hdr_v1_hash no_offloads;

void pvrdma_pci_link_state(void *host, RdmaLinkState *state)
{
    *state = ((PvrdmaPci *)host)->link_state;
}

static RdmaLinkState state_of(const PvrdmaLink *link)
{
    RdmaLinkState state = { .mtu = ETH_MTU };

    if (link) {
        const VMXNET3State *vmxnet3 = link->vmxnet3;

        state.up = link->carrier && vmxnet3->device_active;
        state.full = link->queued;
        state.mtu = vmxnet3->mtu ?: ETH_MTU;
        memcpy(state.mac, vmxnet3->conf.macaddr.a, sizeof(state.mac));
        /* Peers know a VM by the MAC on its command line. */
        state.frames_only =
            memcmp(state.mac, vmxnet3->perm_mac.a, sizeof(state.mac)) != 0;
    }
    return state;
}

void pvrdma_pci_link_refresh(PvrdmaPci *s)
{
    pvrdma_pci_lock(s);
    s->link_state = state_of(s->link);
    pvrdma_pci_unlock(s);
}

/* If our own interrupt message led here, the bottom half tells the core. */
static void report_state(PvrdmaLink *link, bool carrier_changed)
{
    PvrdmaPci *s = link->owner;

    pvrdma_pci_lock(s);
    s->carrier_changed |= carrier_changed;
    s->link_changed = true;
    s->link_state = state_of(link);
    pvrdma_pci_unlock(s);
    if (pvrdma_pci_enter(s)) {
        pvrdma_pci_link_report(s);
        pvrdma_pci_leave(s);
    } else {
        qemu_bh_schedule(s->bh);
    }
}

static void set_carrier(PvrdmaLink *link, bool carrier)
{
    bool changed = link->carrier != carrier;

    link->carrier = carrier;
    report_state(link, changed);
}

static void nic_changed(Notifier *notifier, void *vmxnet3)
{
    PvrdmaLink *link = container_of(notifier, PvrdmaLink, nic_changed);

    if (vmxnet3 == link->vmxnet3) {
        set_carrier(link, !link->nic->link_down);
    }
}

static void nic_offloads_set(Notifier *notifier, void *data)
{
    PvrdmaLink *link = container_of(notifier, PvrdmaLink, nic_offloads_set);
    const Vmxnet3Offloads *offloads = data;

    if (offloads->vmxnet3 == link->vmxnet3) {
        pvrdma_pci_netdev_follow_offloads(link->owner->netdev,
                                          offloads->checksums,
                                          link->vmxnet3->lro_supported);
    }
}

static PvrdmaLink *link_of(NetClientState *nic)
{
    NetFilterState *filter;

    if (nic->peer) {
        QTAILQ_FOREACH(filter, &nic->peer->filters, next)
        {
            if (object_dynamic_cast(OBJECT(filter), TYPE_PVRDMA_LINK)) {
                return PVRDMA_LINK(filter);
            }
        }
    }
    return NULL;
}

static void frame_left_queue(NetClientState *nic, ssize_t len G_GNUC_UNUSED)
{
    PvrdmaLink *link = link_of(nic);

    if (link && link->owner && link->queued && --link->queued == 0) {
        report_state(link, false);
    }
}

bool pvrdma_pci_link_may_send(void *host)
{
    PvrdmaPci *s = host;

    if (runstate_check(RUN_STATE_FINISH_MIGRATE) ||
        runstate_check(RUN_STATE_POSTMIGRATE) ||
        runstate_check(RUN_STATE_INMIGRATE)) {
        return false;
    }
    if (bql_locked() ||
        (s->netdev && pvrdma_pci_netdev_is_attached(s->netdev))) {
        return true;
    }
    qatomic_set(&s->frames_due, true);
    return false;
}

/* The net layer would queue the frame until the VM runs. */
static void send_while_stopped(NetClientState *netdev, const uint8_t *frame,
                               size_t len)
{
    g_autofree uint8_t *packet = NULL;

    if (netdev->link_down || netdev->receive_disabled ||
        !netdev->info->receive) {
        return;
    }
    packet = g_malloc0(netdev->vnet_hdr_len + len);
    memcpy(packet + netdev->vnet_hdr_len, frame, len);
    /* A full netdev clears this flag when it has room again. */
    netdev->receive_disabled =
        !netdev->info->receive(netdev, packet, netdev->vnet_hdr_len + len);
}

void pvrdma_pci_link_send(void *host, const uint8_t *frame, size_t len)
{
    PvrdmaPci *s = host;
    PvrdmaLink *link = s->link;
    struct iovec iov[] = {
        { (void *)&no_offloads, link->nic->peer->vnet_hdr_len },
        { (void *)frame, len },
    };
    bool bare = !iov[0].iov_len;

    if (!runstate_is_running()) {
        send_while_stopped(link->nic->peer, frame, len);
        return;
    }
    pvrdma_pci_netdev_attach_soon(s->netdev);
    link->sending = true;
    link->queued += !qemu_sendv_packet_async(link->nic, iov + bare, 2 - bare,
                                             frame_left_queue);
    link->sending = false;
    s->link_state.full = link->queued;
}

/* Returns true if the core has taken the NIC's packet. */
static bool transmit(PvrdmaPci *s, const struct iovec *iov, int count,
                     size_t header_bytes)
{
    bool shared = rdma_share(&s->sharing), taken;

    if (!shared) {
        pvrdma_pci_lock(s);
    }
    taken = pvrdma_port_transmit(s->core, iov, count, header_bytes);
    if (shared) {
        rdma_unshare(&s->sharing);
    } else {
        pvrdma_pci_unlock(s);
    }
    return taken;
}

/*
 * The exclusive lock would stall every doorbell, so ordinary Ethernet does
 * without it. The NIC cannot take a UDP GSO frame, so the core splits one, as
 * its engine would. Returns false if the frame needs the exclusive lock.
 */
static bool receive_ethernet(PvrdmaPci *s, const uint8_t *packet,
                             size_t header_bytes, size_t len, bool *taken)
{
    RocePacket pkt;

    *taken = false;
    if (roce_recognise(packet + header_bytes, len - header_bytes, &pkt)) {
        return false;
    }
    if (!roce_is_gso_frame(packet, header_bytes)) {
        return true;
    }
    if (!rdma_share(&s->sharing)) {
        return false;
    }
    *taken = pvrdma_port_receive(s->core, packet, header_bytes, len);
    rdma_unshare(&s->sharing);
    return true;
}

/* Returns 0 to let the frame go on to the guest. */
static ssize_t link_receive(NetFilterState *nf, NetClientState *sender,
                            unsigned flags, const struct iovec *iov, int iovcnt,
                            NetPacketSent *sent_cb G_GNUC_UNUSED)
{
    PvrdmaPci *s = container_of(nf, PvrdmaLink, parent_obj)->owner;
    size_t skip =
        flags & QEMU_NET_PACKET_FLAG_RAW ? 0 : nf->netdev->vnet_hdr_len;
    size_t len = iov_size(iov, iovcnt);
    g_autofree uint8_t *joined = NULL;
    const uint8_t *frame;
    bool taken;

    if (s && sender != nf->netdev) {
        taken = !s->link->sending && !nf->netdev->link_down &&
                transmit(s, iov, iovcnt, skip);
        return taken ? len : 0;
    }
    /* While the descriptor is attached, the core has seen each frame. */
    if (!s || len <= skip ||
        (pvrdma_pci_netdev_is_attached(s->netdev) && runstate_is_running())) {
        return 0;
    }
    if (iovcnt == 1) {
        frame = iov->iov_base;
    } else {
        frame = joined = g_malloc(len);
        iov_to_buf(iov, iovcnt, 0, joined, len);
    }
    /* A stopped VM's frames need the lock, to be counted as they are held. */
    if (runstate_is_running() &&
        receive_ethernet(s, frame, skip, len, &taken)) {
        return taken ? len : 0;
    }
    if (!pvrdma_pci_enter(s)) {
        return 0;
    }
    taken = pvrdma_port_receive(s->core, frame, skip, len);
    if (taken) {
        pvrdma_pci_netdev_attach_soon(s->netdev);
    }
    if (!taken && !runstate_is_running() && s->frames_held == MAX_FRAMES_HELD) {
        pvrdma_report(s->core, PVRDMA_ETHERNET_DROPPED, len);
        taken = true;
    }
    pvrdma_pci_leave(s);
    if (taken || runstate_is_running()) {
        return taken ? len : 0;
    }
    /* A netdev stops reading at the first frame that it has to queue itself. */
    s->frames_held++;
    qemu_netfilter_pass_to_next(sender, flags, iov, iovcnt, nf);
    return len;
}

static void set_link(PvrdmaPci *s, PvrdmaLink *link, PvrdmaNetdev *netdev)
{
    pvrdma_pci_lock(s);
    s->link = link;
    s->netdev = netdev;
    s->link_state = state_of(link);
    pvrdma_pci_unlock(s);
}

/* Runs before the NIC or the netdev is freed, and when we leave them. */
static void link_unparent(Object *object)
{
    PvrdmaLink *link = PVRDMA_LINK(object);
    PvrdmaPci *s = link->owner;

    if (!s) {
        return;
    }
    notifier_remove(&link->nic_changed);
    notifier_remove(&link->nic_offloads_set);
    notifier_remove(&link->nic_unplugged);
    link->queued = 0;
    set_carrier(link, false);
    pvrdma_pci_netdev_free(s->netdev);
    link->owner = NULL;
    set_link(s, NULL, NULL);
}

/* Unplugging destroys function 0 first. */
static void nic_unplugged(Notifier *notifier, void *vmxnet3)
{
    PvrdmaLink *link = container_of(notifier, PvrdmaLink, nic_unplugged);

    if (vmxnet3 == link->vmxnet3) {
        object_unparent(OBJECT(link));
    }
}

static VMXNET3State *find_vmxnet3(PCIDevice *pdev, Error **errp)
{
    int slot = PCI_SLOT(pdev->devfn);
    PCIDevice *first = pvrdma_pci_first_function(PVRDMA(pdev));

    if (first == pdev) {
        error_setg(errp,
                   "pvrdma cannot be function 0: put it at addr=%x.1, beside "
                   "-device vmxnet3,netdev=ID,addr=%x.0,multifunction=on",
                   slot, slot);
        return NULL;
    }
    if (!object_dynamic_cast(OBJECT(first), TYPE_VMXNET3)) {
        error_setg(errp,
                   "pvrdma needs a vmxnet3 in function 0 of its slot: use "
                   "-device vmxnet3,netdev=ID,addr=%x.0,multifunction=on",
                   slot);
        return NULL;
    }
    return VMXNET3(first);
}

static bool check_netdev(VMXNET3State *vmxnet3, Error **errp)
{
    NetClientState *nic = qemu_get_queue(vmxnet3->nic);

    if (!nic->peer || vmxnet3->nic->peer_deleted) {
        error_setg(errp, "pvrdma's vmxnet3 has no network: add a -netdev (tap, "
                         "dgram or stream) and give the vmxnet3 netdev=ID");
    } else if (vmxnet3->conf.peers.queues > 1 &&
               nic->peer->info->type != NET_CLIENT_DRIVER_TAP) {
        error_setg(errp,
                   "pvrdma can share a multiqueue netdev only if it is a tap: "
                   "remove queues= from netdev '%s'",
                   nic->peer->name);
    } else if (get_vhost_net(nic->peer)) {
        error_setg(errp,
                   "pvrdma cannot share a vhost netdev: give netdev '%s' "
                   "vhost=off",
                   nic->peer->name);
    } else if (link_of(nic)) {
        error_setg(errp, "this slot already has a pvrdma: give each one its "
                         "own slot and vmxnet3");
    } else {
        return true;
    }
    return false;
}

bool pvrdma_pci_link_attach(PvrdmaPci *s, Error **errp)
{
    VMXNET3State *vmxnet3 = find_vmxnet3(PCI_DEVICE(s), errp);
    NetClientState *nic;
    PvrdmaLink *link;
    Object *filter;

    if (!vmxnet3 || !check_netdev(vmxnet3, errp)) {
        return false;
    }
    nic = qemu_get_queue(vmxnet3->nic);
    if (nic->peer->info->type == NET_CLIENT_DRIVER_USER) {
        warn_report("%s: -netdev user cannot carry RoCE, so RDMA works only "
                    "within the guest: make '%s' a tap, stream or dgram netdev",
                    pvrdma_pci_name(s), nic->peer->name);
    }
    /* The vmxnet3 sends on the first queue, and sets no other up to receive. */
    for (int i = 1; i < vmxnet3->conf.peers.queues; i++) {
        if (tap_disable(vmxnet3->conf.peers.ncs[i])) {
            error_setg(errp, "cannot detach the other queues of netdev '%s'",
                       nic->peer->name);
            return false;
        }
    }
    filter = object_new_with_props(TYPE_PVRDMA_LINK, OBJECT(s), "link", errp,
                                   "netdev", nic->peer->name, NULL);
    if (!filter) {
        return false;
    }
    link = PVRDMA_LINK(filter);
    link->parent_obj.netdev = nic->peer;
    QTAILQ_INSERT_TAIL(&nic->peer->filters, &link->parent_obj, next);
    link->owner = s;
    link->vmxnet3 = vmxnet3;
    link->nic = nic;
    link->nic_changed.notify = nic_changed;
    link->nic_offloads_set.notify = nic_offloads_set;
    link->nic_unplugged.notify = nic_unplugged;
    notifier_list_add(&vmxnet3_change_notifiers, &link->nic_changed);
    notifier_list_add(&vmxnet3_offload_notifiers, &link->nic_offloads_set);
    notifier_list_add(&vmxnet3_unplug_notifiers, &link->nic_unplugged);
    set_link(s, link, pvrdma_pci_netdev_new(s, nic->peer));
    set_carrier(link, !nic->link_down);
    return true;
}

void pvrdma_pci_link_detach(PvrdmaPci *s)
{
    if (s->link) {
        object_unparent(OBJECT(s->link));
    }
}

static void link_class_init(ObjectClass *klass,
                            PVRDMA_QOM_CONST void *data G_GNUC_UNUSED)
{
    klass->unparent = link_unparent;
    /*
     * The base class refuses a multiqueue netdev, so attaching adds the filter
     * to the netdev itself.
     */
    USER_CREATABLE_CLASS(klass)->complete = NULL;
    NETFILTER_CLASS(klass)->receive_iov = link_receive;
}

static const TypeInfo link_types[] = { {
    .name = TYPE_PVRDMA_LINK,
    .parent = TYPE_NETFILTER,
    .instance_size = sizeof(PvrdmaLink),
    .class_init = link_class_init,
} };

DEFINE_TYPES(link_types)
