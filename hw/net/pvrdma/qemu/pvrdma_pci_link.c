/*
 * Sharing the link of the vmxnet3 in function 0.
 *
 * A net filter on its netdev takes our frames on their way to the guest, and we
 * send as the NIC does. The filter is unparented, and the port goes down, when
 * the NIC or the netdev is removed.
 *
 * QEMU's net layer calls it with the BQL. The core sends with both locks, and
 * reads the link's state with only the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/net/vmxnet3_defs.h"
#include "net/eth.h"
#include "net/filter.h"
#include "net/vhost_net.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "qemu/iov.h"
#include "qemu/main-loop.h"
#include "standard-headers/linux/virtio_net.h"
#include "pvrdma_pci.h"
#include "pvrdma_pci_batch.h"

/* Ethernet frames that wait for a stopped guest. More are dropped. */
#define MAX_FRAMES_HELD 256

#define TYPE_PVRDMA_LINK "pvrdma-link"
DECLARE_INSTANCE_CHECKER(PvrdmaLink, PVRDMA_LINK, TYPE_PVRDMA_LINK)

struct PvrdmaLink {
    NetFilterState parent_obj;

    PvrdmaPci *owner; /* NULL once detached */
    VMXNET3State *vmxnet3;
    NetClientState *nic;
    /* Nothing tells a filter of link changes, so we stand in for these. */
    NetClientInfo *nic_info;
    NetClientInfo our_info;
    bool carrier;
    unsigned queued; /* frames of ours that the netdev holds */
    PvrdmaBatch batch; /* empty outside the core */
};

static const struct virtio_net_hdr_v1_hash no_offloads;

static void report_room(PvrdmaPci *s)
{
    pvrdma_pci_lock(s);
    pvrdma_link_ready(s->core);
    pvrdma_pci_unlock(s);
}

static void set_link(PvrdmaPci *s, PvrdmaLink *link)
{
    pvrdma_pci_lock(s);
    s->link = link;
    pvrdma_pci_unlock(s);
}

void pvrdma_pci_link_state(void *host, RdmaLinkState *state)
{
    const PvrdmaLink *link = ((PvrdmaPci *)host)->link;

    *state = (RdmaLinkState){ .mtu = ETH_MTU };
    if (link) {
        state->up = link->carrier && link->vmxnet3->device_active;
        state->mtu = link->vmxnet3->mtu ?: ETH_MTU;
        memcpy(state->mac, link->vmxnet3->conf.macaddr.a, sizeof(state->mac));
        state->mac_changed = memcmp(state->mac, link->vmxnet3->perm_mac.a,
                                    sizeof(state->mac)) != 0;
    }
}

static void set_carrier(PvrdmaLink *link, bool carrier)
{
    if (link->carrier == carrier) {
        return;
    }
    link->carrier = carrier;
    if (pvrdma_pci_enter(link->owner)) {
        pvrdma_link_changed(link->owner->core);
        pvrdma_pci_leave(link->owner);
    }
}

static void link_status_changed(NetClientState *nic)
{
    PvrdmaLink *link = container_of(nic->info, PvrdmaLink, our_info);

    link->nic_info->link_status_changed(nic);
    set_carrier(link, !nic->link_down);
}

static void frame_left_queue(NetClientState *nic, ssize_t len G_GNUC_UNUSED)
{
    PvrdmaLink *link;

    if (nic->info->link_status_changed != link_status_changed) {
        return;
    }
    link = container_of(nic->info, PvrdmaLink, our_info);
    if (link->queued && --link->queued == 0) {
        report_room(link->owner);
    }
}

void pvrdma_pci_link_flush(PvrdmaPci *s)
{
    PvrdmaLink *link = s->link;

    if (link) {
        link->queued +=
            pvrdma_pci_batch_flush(&link->batch, link->nic, frame_left_queue);
    }
}

bool pvrdma_pci_link_send(void *host, const uint8_t *frame, size_t len)
{
    PvrdmaLink *link = ((PvrdmaPci *)host)->link;
    struct iovec iov[] = {
        { (void *)&no_offloads, link->nic->peer->vnet_hdr_len },
        { (void *)frame, len },
    };
    bool bare = !iov[0].iov_len;

    pvrdma_pci_throttle_frame(&((PvrdmaPci *)host)->throttle, len);
    if (!pvrdma_pci_batch_has_room(&link->batch, len)) {
        pvrdma_pci_link_flush(host);
    }
    if (link->batch.used || pvrdma_pci_batch_possible(link->nic)) {
        pvrdma_pci_batch_add(&link->batch, frame, len);
    } else if (!qemu_sendv_packet_async(link->nic, iov + bare, 2 - bare,
                                        frame_left_queue)) {
        link->queued++;
    }
    return !link->queued;
}

/* The net layer would queue it until the VM runs, so this goes around that. */
bool pvrdma_pci_link_send_paused(void *host, const uint8_t *frame, size_t len)
{
    NetClientState *nic = ((PvrdmaPci *)host)->link->nic, *netdev = nic->peer;
    g_autofree uint8_t *packet = NULL;

    /* From FINISH_MIGRATE on, the guest may be running somewhere else. */
    if (runstate_check(RUN_STATE_FINISH_MIGRATE) ||
        runstate_check(RUN_STATE_POSTMIGRATE) ||
        runstate_check(RUN_STATE_INMIGRATE) || netdev->link_down ||
        netdev->receive_disabled || !netdev->info->receive ||
        pvrdma_pci_batch_is_mid_frame(nic)) {
        return false;
    }
    packet = g_malloc0(netdev->vnet_hdr_len + len);
    memcpy(packet + netdev->vnet_hdr_len, frame, len);
    /* If it is full, the netdev clears this when it has room. */
    netdev->receive_disabled =
        !netdev->info->receive(netdev, packet, netdev->vnet_hdr_len + len);
    return !netdev->receive_disabled;
}

bool pvrdma_pci_link_busy_poll(PvrdmaPci *s, PvrdmaVcpuWait wait)
{
    bool arrived;

    if (!qatomic_read(&s->busy_poll.nic) && (!wait.deadline_us || wait.bulk)) {
        return false;
    }
    BQL_LOCK_GUARD();
    /* Bulk data is faster with a thread to itself. */
    if (wait.bulk) {
        pvrdma_pci_busy_poll_stop(&s->busy_poll);
    }
    if (wait.bulk || !s->link ||
        !pvrdma_pci_busy_poll_start(&s->busy_poll, s->link->nic)) {
        return false;
    }
    s->busy_polling = true;
    arrived = pvrdma_pci_busy_poll(&s->busy_poll);
    s->busy_polling = false;
    if (arrived) {
        pvrdma_pci_run(s);
    }
    return true;
}

/* Returns 0 to let the frame go on to the guest. */
static ssize_t link_receive(NetFilterState *nf, NetClientState *sender,
                            unsigned flags, const struct iovec *iov, int iovcnt,
                            NetPacketSent *sent_cb G_GNUC_UNUSED)
{
    PvrdmaPci *s = container_of(nf, PvrdmaLink, parent_obj)->owner;
    size_t skip = flags & QEMU_NET_PACKET_FLAG_RAW ? 0 : sender->vnet_hdr_len;
    size_t len = iov_size(iov, iovcnt);
    g_autofree uint8_t *joined = NULL;
    const uint8_t *frame;
    bool taken;

    if (!s || len <= skip || !pvrdma_pci_enter(s)) {
        return 0;
    }
    if (iovcnt == 1) {
        frame = iov->iov_base;
    } else {
        frame = joined = g_malloc(len);
        iov_to_buf(iov, iovcnt, 0, joined, len);
    }
    taken = pvrdma_receive_frame(s->core, frame + skip, len - skip);
    if (taken) {
        pvrdma_pci_throttle_frame(&s->throttle, len - skip);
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

/* Runs before the NIC or the netdev is freed, and when we leave them. */
static void link_unparent(Object *object)
{
    PvrdmaLink *link = PVRDMA_LINK(object);
    PvrdmaPci *s = link->owner;

    if (!s) {
        return;
    }
    pvrdma_pci_busy_poll_stop(&s->busy_poll);
    set_carrier(link, false);
    link->nic->info = link->nic_info;
    link->owner = NULL;
    set_link(s, NULL);
    report_room(s);
}

/* Unplugging destroys function 0 first. */
static void nic_cleanup(NetClientState *nic)
{
    object_unparent(OBJECT(container_of(nic->info, PvrdmaLink, our_info)));
    if (nic->info->cleanup) {
        nic->info->cleanup(nic);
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
    } else if (vmxnet3->conf.peers.queues > 1) {
        error_setg(errp,
                   "pvrdma cannot share a multiqueue netdev: remove "
                   "queues= from netdev '%s'",
                   nic->peer->name);
    } else if (get_vhost_net(nic->peer)) {
        error_setg(errp,
                   "pvrdma cannot share a vhost netdev: give netdev '%s' "
                   "vhost=off",
                   nic->peer->name);
    } else if (nic->info->link_status_changed == link_status_changed) {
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
    filter =
        object_new_with_props(TYPE_PVRDMA_LINK, OBJECT(s), "link", errp,
                              "netdev", nic->peer->name, "queue", "tx", NULL);
    if (!filter) {
        return false;
    }
    link = PVRDMA_LINK(filter);
    link->owner = s;
    link->vmxnet3 = vmxnet3;
    link->nic = nic;
    link->nic_info = nic->info;
    link->our_info = *nic->info;
    link->our_info.link_status_changed = link_status_changed;
    link->our_info.cleanup = nic_cleanup;
    nic->info = &link->our_info;
    set_link(s, link);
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
    NETFILTER_CLASS(klass)->receive_iov = link_receive;
}

static const TypeInfo link_types[] = { {
    .name = TYPE_PVRDMA_LINK,
    .parent = TYPE_NETFILTER,
    .instance_size = sizeof(PvrdmaLink),
    .class_init = link_class_init,
} };

DEFINE_TYPES(link_types)
