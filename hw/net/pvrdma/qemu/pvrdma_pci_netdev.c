/*
 * Attaching the netdev's descriptor to the engine while RDMA uses it, as
 * vhost-net takes a tap's.
 *
 * The net layer makes a system call for each frame, in the main loop, which
 * costs more than all the rest of the transport. The engine passes frames that
 * are not RDMA's back to the net layer. A netdev with a filter of the user's is
 * never attached, so that the filter sees every frame.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "net/eth.h"
#include "net/filter.h"
#include "net/tap.h"
#include "qemu/lockable.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "pvrdma_pci_hooks.h"
#include "pvrdma_pci_lock.h"
#include "pvrdma_pci_netdev.h"

/*
 * The descriptor is detached once RDMA has not used it for this long, because
 * the guest's TCP is slower while each of its frames crosses the engine.
 */
#define IDLE_MS 1000
#define MAX_PASSED_BYTES (4U << 20)

struct PvrdmaNetdev {
    PvrdmaPci *owner;
    NetClientState *nc;
    QEMUBH *bh;
    QEMUTimer *idle_timer;
    Notifier filter_added;
    bool wanted;
    bool attached;
    bool nic_takes_checksums; /* as the NIC has asked of a tap */
    bool nic_takes_tcp_segments;
    bool offloads_overridden;

    QemuMutex lock; /* for the rest */
    GQueue passed; /* of GBytes, for the NIC */
    size_t passed_bytes;
    bool ended;
};

bool pvrdma_pci_netdev_is_attached(const PvrdmaNetdev *netdev)
{
    return netdev->attached;
}

static bool is_of_type(const PvrdmaNetdev *netdev, NetClientDriver type)
{
    return netdev->nc->info->type == type;
}

/* Returns whether the tap now gives UDP GSO frames, and so takes them. */
static bool set_offloads(const PvrdmaNetdev *netdev, bool udp)
{
    NetClientState *nc = netdev->nc;

    if (!is_of_type(netdev, NET_CLIENT_DRIVER_TAP) || !nc->vnet_hdr_len ||
        !qemu_has_uso(nc)) {
        return false;
    }
    pvrdma_pci_set_offloads(
        nc, netdev->nic_takes_checksums || udp,
        netdev->nic_takes_checksums && netdev->nic_takes_tcp_segments, udp);
    return udp;
}

void pvrdma_pci_netdev_follow_offloads(PvrdmaNetdev *netdev, bool checksums,
                                       bool tcp_segments)
{
    netdev->nic_takes_checksums = checksums;
    netdev->nic_takes_tcp_segments = tcp_segments;
    netdev->offloads_overridden = true;
    qemu_bh_schedule(netdev->bh);
}

static bool take_descriptor(const PvrdmaNetdev *netdev,
                            RdmaSocketConfig *config)
{
    NetClientState *nc = netdev->nc;

    if (is_of_type(netdev, NET_CLIENT_DRIVER_STREAM)) {
        config->kind = RDMA_SOCKET_STREAM;
        config->fd = net_stream_take_fd(nc);
    } else if (is_of_type(netdev, NET_CLIENT_DRIVER_DGRAM)) {
        config->kind = RDMA_SOCKET_DATAGRAM;
        config->fd = net_dgram_take_fd(nc, &config->peer, &config->peer_len);
    } else {
        config->kind = RDMA_SOCKET_TAP;
        config->fd = tap_get_fd(nc);
        config->header_bytes = nc->vnet_hdr_len;
        config->takes_gso = set_offloads(netdev, true);
        nc->info->poll(nc, false);
    }
    return config->fd >= 0;
}

static void return_descriptor(const PvrdmaNetdev *netdev, const uint8_t *unread,
                              size_t len)
{
    if (is_of_type(netdev, NET_CLIENT_DRIVER_STREAM)) {
        net_stream_return_fd(netdev->nc, unread, len);
    } else if (is_of_type(netdev, NET_CLIENT_DRIVER_DGRAM)) {
        net_dgram_return_fd(netdev->nc);
    } else {
        set_offloads(netdev, false);
        netdev->nc->info->poll(netdev->nc, true);
    }
}

static bool can_attach(const PvrdmaNetdev *netdev)
{
    NetClientState *nc = netdev->nc;

    return !netdev->attached && runstate_is_running() &&
           !nc->receive_disabled && !netdev->owner->behind_iommu &&
           QTAILQ_FIRST(&nc->filters) == QTAILQ_LAST(&nc->filters) &&
           (is_of_type(netdev, NET_CLIENT_DRIVER_STREAM) ||
            is_of_type(netdev, NET_CLIENT_DRIVER_DGRAM) ||
            is_of_type(netdev, NET_CLIENT_DRIVER_TAP));
}

void pvrdma_pci_netdev_attach_soon(PvrdmaNetdev *netdev)
{
    if (!netdev->wanted && can_attach(netdev)) {
        netdev->wanted = true;
        qemu_bh_schedule(netdev->bh);
    }
}

static void start_idle_timer(PvrdmaNetdev *netdev)
{
    timer_mod(netdev->idle_timer,
              qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL) + IDLE_MS);
}

static void attach(PvrdmaNetdev *netdev)
{
    RdmaSocketConfig config = { 0 };

    if (!can_attach(netdev) || !take_descriptor(netdev, &config)) {
        return;
    }
    pvrdma_pci_lock(netdev->owner);
    netdev->ended = false;
    netdev->attached = pvrdma_port_attach(netdev->owner->core, &config);
    pvrdma_pci_unlock(netdev->owner);
    if (netdev->attached) {
        start_idle_timer(netdev);
    } else {
        return_descriptor(netdev, NULL, 0);
    }
}

static void send_to_nic(const PvrdmaNetdev *netdev, GBytes *frame)
{
    uint8_t padded[ETH_ZLEN];
    size_t len, padded_len = sizeof(padded);
    const uint8_t *data = g_bytes_get_data(frame, &len);

    /* The net layer would queue thousands for a NIC that is down. */
    if (runstate_is_running() && !qemu_can_send_packet(netdev->nc)) {
        return;
    }
    if (is_of_type(netdev, NET_CLIENT_DRIVER_TAP) &&
        eth_pad_short_frame(padded, &padded_len, data, len)) {
        data = padded;
        len = padded_len;
    }
    qemu_send_packet(netdev->nc, data, len);
}

/* Returns whether the socket has ended. */
static bool deliver_passed(PvrdmaNetdev *netdev)
{
    GQueue frames;
    bool ended;

    WITH_QEMU_LOCK_GUARD(&netdev->lock)
    {
        frames = netdev->passed;
        ended = netdev->ended;
        g_queue_init(&netdev->passed);
        netdev->passed_bytes = 0;
    }
    while (frames.length) {
        g_autoptr(GBytes) frame = g_queue_pop_head(&frames);

        send_to_nic(netdev, frame);
    }
    return ended;
}

static void detach(PvrdmaNetdev *netdev, bool force)
{
    g_autoptr(GBytes) unread = NULL;

    if (!netdev->attached) {
        return;
    }
    pvrdma_pci_lock(netdev->owner);
    unread = pvrdma_port_detach(netdev->owner->core, force);
    netdev->attached = !unread;
    pvrdma_pci_unlock(netdev->owner);
    if (netdev->attached) {
        start_idle_timer(netdev);
        return;
    }
    timer_del(netdev->idle_timer);
    return_descriptor(netdev, g_bytes_get_data(unread, NULL),
                      g_bytes_get_size(unread));
}

static void run(void *opaque)
{
    PvrdmaNetdev *netdev = opaque;

    if (deliver_passed(netdev)) {
        detach(netdev, true);
    }
    if (netdev->offloads_overridden && netdev->attached) {
        set_offloads(netdev, true);
    }
    netdev->offloads_overridden = false;
    if (netdev->wanted) {
        netdev->wanted = false;
        attach(netdev);
    }
}

static void detach_if_idle(void *opaque)
{
    deliver_passed(opaque);
    detach(opaque, false);
}

static void filter_added(Notifier *notifier, void *filter)
{
    PvrdmaNetdev *netdev = container_of(notifier, PvrdmaNetdev, filter_added);

    if (((NetFilterState *)filter)->netdev == netdev->nc) {
        detach(netdev, true);
    }
}

bool pvrdma_pci_pass_frame(void *host, const uint8_t *frame, size_t len)
{
    PvrdmaNetdev *netdev = ((PvrdmaPci *)host)->netdev;

    QEMU_LOCK_GUARD(&netdev->lock);
    if (!frame) {
        netdev->ended = true;
    } else if (netdev->passed_bytes < MAX_PASSED_BYTES) {
        netdev->passed_bytes += MAX(len, ETH_MTU);
        g_queue_push_tail(&netdev->passed, g_bytes_new(frame, len));
    } else {
        return false;
    }
    qemu_bh_schedule(netdev->bh);
    return true;
}

PvrdmaNetdev *pvrdma_pci_netdev_new(PvrdmaPci *s, NetClientState *nc)
{
    PvrdmaNetdev *netdev = g_new0(PvrdmaNetdev, 1);

    netdev->owner = s;
    netdev->nc = nc;
    netdev->bh = qemu_bh_new(run, netdev);
    netdev->idle_timer =
        timer_new_ms(QEMU_CLOCK_VIRTUAL, detach_if_idle, netdev);
    netdev->filter_added.notify = filter_added;
    notifier_list_add(&netfilter_add_notifiers, &netdev->filter_added);
    qemu_mutex_init(&netdev->lock);
    return netdev;
}

void pvrdma_pci_netdev_free(PvrdmaNetdev *netdev)
{
    detach(netdev, true);
    notifier_remove(&netdev->filter_added);
    qemu_bh_delete(netdev->bh);
    timer_free(netdev->idle_timer);
    g_queue_clear_full(&netdev->passed, (GDestroyNotify)g_bytes_unref);
    qemu_mutex_destroy(&netdev->lock);
    g_free(netdev);
}
