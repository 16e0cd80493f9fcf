/*
 * Lending the netdev's descriptor to the engine while RDMA uses it, as vhost-
 * net takes a tap's.
 *
 * The net layer makes a system call for each frame, in the main loop, which
 * costs more than all the rest of the transport. Frames that are not RDMA's
 * come back to it from here. A netdev with a filter of the user's is never
 * lent, so that the filter sees everything.
 *
 * The main loop calls it with the BQL, and the device lock guards `lent` too.
 * The engine and vCPUs pass frames with that lock, which may be shared.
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

/* It goes back once RDMA has left it alone for this long. */
#define LEASE_MS 1000
#define MAX_PASSED_BYTES (4U << 20)

struct PvrdmaLoan {
    PvrdmaPci *owner;
    NetClientState *netdev;
    QEMUBH *bh;
    QEMUTimer *lease;
    Notifier filter_added;
    bool wanted;
    bool lent;
    bool nic_takes_checksums; /* the offloads that it has asked a tap for */
    bool nic_takes_tcp_segments;
    bool offloads_overridden;

    QemuMutex lock; /* for the rest */
    GQueue passed; /* of GBytes, for the NIC */
    size_t passed_bytes;
    bool ended;
};

bool pvrdma_pci_is_lent(const PvrdmaLoan *loan)
{
    return loan->lent;
}

static bool is_of_type(const PvrdmaLoan *loan, NetClientDriver type)
{
    return loan->netdev->info->type == type;
}

/* Returns whether the tap now gives UDP super-packets, and so takes them. */
static bool set_offloads(const PvrdmaLoan *loan, bool udp)
{
    NetClientState *netdev = loan->netdev;

    if (!is_of_type(loan, NET_CLIENT_DRIVER_TAP) || !netdev->vnet_hdr_len ||
        !qemu_has_uso(netdev)) {
        return false;
    }
    pvrdma_pci_set_offloads(
        netdev, loan->nic_takes_checksums || udp,
        loan->nic_takes_checksums && loan->nic_takes_tcp_segments, udp);
    return udp;
}

void pvrdma_pci_loan_follow_offloads(PvrdmaLoan *loan, bool checksums,
                                     bool tcp_segments)
{
    loan->nic_takes_checksums = checksums;
    loan->nic_takes_tcp_segments = tcp_segments;
    loan->offloads_overridden = true;
    qemu_bh_schedule(loan->bh);
}

static bool take_descriptor(const PvrdmaLoan *loan, RdmaSocketConfig *config)
{
    NetClientState *netdev = loan->netdev;

    if (is_of_type(loan, NET_CLIENT_DRIVER_STREAM)) {
        config->kind = RDMA_SOCKET_STREAM;
        config->fd = net_stream_lend(netdev);
    } else if (is_of_type(loan, NET_CLIENT_DRIVER_DGRAM)) {
        config->kind = RDMA_SOCKET_DATAGRAM;
        config->fd = net_dgram_lend(netdev, &config->peer, &config->peer_len);
    } else {
        config->kind = RDMA_SOCKET_TAP;
        config->fd = tap_get_fd(netdev);
        config->header_bytes = netdev->vnet_hdr_len;
        config->takes_gso = set_offloads(loan, true);
        netdev->info->poll(netdev, false);
    }
    return config->fd >= 0;
}

static void return_descriptor(const PvrdmaLoan *loan, const uint8_t *unread,
                              size_t len)
{
    if (is_of_type(loan, NET_CLIENT_DRIVER_STREAM)) {
        net_stream_reclaim(loan->netdev, unread, len);
    } else if (is_of_type(loan, NET_CLIENT_DRIVER_DGRAM)) {
        net_dgram_reclaim(loan->netdev);
    } else {
        set_offloads(loan, false);
        loan->netdev->info->poll(loan->netdev, true);
    }
}

static bool is_lendable(const PvrdmaLoan *loan)
{
    NetClientState *netdev = loan->netdev;

    return !loan->lent && runstate_is_running() && !netdev->receive_disabled &&
           !loan->owner->behind_iommu &&
           QTAILQ_FIRST(&netdev->filters) == QTAILQ_LAST(&netdev->filters) &&
           (is_of_type(loan, NET_CLIENT_DRIVER_STREAM) ||
            is_of_type(loan, NET_CLIENT_DRIVER_DGRAM) ||
            is_of_type(loan, NET_CLIENT_DRIVER_TAP));
}

void pvrdma_pci_lend_soon(PvrdmaLoan *loan)
{
    if (!loan->wanted && is_lendable(loan)) {
        loan->wanted = true;
        qemu_bh_schedule(loan->bh);
    }
}

static void renew_lease(PvrdmaLoan *loan)
{
    timer_mod(loan->lease, qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL) + LEASE_MS);
}

static void lend(PvrdmaLoan *loan)
{
    RdmaSocketConfig config = { 0 };

    if (!is_lendable(loan) || !take_descriptor(loan, &config)) {
        return;
    }
    pvrdma_pci_lock(loan->owner);
    loan->ended = false;
    loan->lent = pvrdma_attach_socket(loan->owner->core, &config);
    pvrdma_pci_unlock(loan->owner);
    if (loan->lent) {
        renew_lease(loan);
    } else {
        return_descriptor(loan, NULL, 0);
    }
}

static void send_to_nic(const PvrdmaLoan *loan, GBytes *frame)
{
    uint8_t padded[ETH_ZLEN];
    size_t len, padded_len = sizeof(padded);
    const uint8_t *data = g_bytes_get_data(frame, &len);

    /* The net layer would queue thousands for a NIC that is down. */
    if (runstate_is_running() && !qemu_can_send_packet(loan->netdev)) {
        return;
    }
    if (is_of_type(loan, NET_CLIENT_DRIVER_TAP) &&
        eth_pad_short_frame(padded, &padded_len, data, len)) {
        data = padded;
        len = padded_len;
    }
    qemu_send_packet(loan->netdev, data, len);
}

/* Returns whether the socket has ended. */
static bool deliver_passed(PvrdmaLoan *loan)
{
    GQueue frames;
    bool ended;

    WITH_QEMU_LOCK_GUARD(&loan->lock)
    {
        frames = loan->passed;
        ended = loan->ended;
        g_queue_init(&loan->passed);
        loan->passed_bytes = 0;
    }
    while (frames.length) {
        g_autoptr(GBytes) frame = g_queue_pop_head(&frames);

        send_to_nic(loan, frame);
    }
    return ended;
}

static void reclaim(PvrdmaLoan *loan, bool force)
{
    g_autoptr(GBytes) unread = NULL;

    if (!loan->lent) {
        return;
    }
    pvrdma_pci_lock(loan->owner);
    unread = pvrdma_detach_socket(loan->owner->core, force);
    loan->lent = !unread;
    pvrdma_pci_unlock(loan->owner);
    if (loan->lent) {
        renew_lease(loan);
        return;
    }
    timer_del(loan->lease);
    return_descriptor(loan, g_bytes_get_data(unread, NULL),
                      g_bytes_get_size(unread));
}

static void run(void *opaque)
{
    PvrdmaLoan *loan = opaque;

    if (deliver_passed(loan)) {
        reclaim(loan, true);
    }
    if (loan->offloads_overridden && loan->lent) {
        set_offloads(loan, true);
    }
    loan->offloads_overridden = false;
    if (loan->wanted) {
        loan->wanted = false;
        lend(loan);
    }
}

static void lease_expired(void *opaque)
{
    deliver_passed(opaque);
    reclaim(opaque, false);
}

static void filter_added(Notifier *notifier, void *filter)
{
    PvrdmaLoan *loan = container_of(notifier, PvrdmaLoan, filter_added);

    if (((NetFilterState *)filter)->netdev == loan->netdev) {
        reclaim(loan, true);
    }
}

bool pvrdma_pci_pass_frame(void *host, const uint8_t *frame, size_t len)
{
    PvrdmaLoan *loan = ((PvrdmaPci *)host)->loan;

    QEMU_LOCK_GUARD(&loan->lock);
    if (!frame) {
        loan->ended = true;
    } else if (loan->passed_bytes < MAX_PASSED_BYTES) {
        loan->passed_bytes += MAX(len, ETH_MTU);
        g_queue_push_tail(&loan->passed, g_bytes_new(frame, len));
    } else {
        return false;
    }
    qemu_bh_schedule(loan->bh);
    return true;
}

/* Only a stream needs one writer, as its frames may leave in parts. */
bool pvrdma_pci_loan_send(PvrdmaLoan *loan, const struct iovec *iov, int count)
{
    if (!loan->lent || !is_of_type(loan, NET_CLIENT_DRIVER_STREAM) ||
        loan->netdev->link_down) {
        return false;
    }
    pvrdma_send_ethernet(loan->owner->core, iov, count);
    return true;
}

PvrdmaLoan *pvrdma_pci_loan_new(PvrdmaPci *s, NetClientState *netdev)
{
    PvrdmaLoan *loan = g_new0(PvrdmaLoan, 1);

    loan->owner = s;
    loan->netdev = netdev;
    loan->bh = qemu_bh_new(run, loan);
    loan->lease = timer_new_ms(QEMU_CLOCK_VIRTUAL, lease_expired, loan);
    loan->filter_added.notify = filter_added;
    notifier_list_add(&netfilter_add_notifiers, &loan->filter_added);
    qemu_mutex_init(&loan->lock);
    return loan;
}

void pvrdma_pci_loan_free(PvrdmaLoan *loan)
{
    reclaim(loan, true);
    notifier_remove(&loan->filter_added);
    qemu_bh_delete(loan->bh);
    timer_free(loan->lease);
    g_queue_clear_full(&loan->passed, (GDestroyNotify)g_bytes_unref);
    qemu_mutex_destroy(&loan->lock);
    g_free(loan);
}
