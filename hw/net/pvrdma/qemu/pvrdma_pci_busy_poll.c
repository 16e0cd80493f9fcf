/*
 * Busy polling: a vCPU that spins on a CQ reads a stream netdev itself.
 *
 * Waking the main loop for each small message, and then the vCPU, takes far
 * longer than the message does. So while the guest spins, the netdev's watch is
 * removed, as the netdev itself does when its peer is full, and the vCPU calls
 * its reader.
 *
 * That vCPU and a watchdog timer call it, with the BQL.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <sys/ioctl.h>
#include "io/channel-socket.h"
#include "qemu/timer.h"
#include "pvrdma_pci_compat.h"
#include "pvrdma_pci_busy_poll.h"

/* A guest that has not polled for this long has turned to something else. */
#define POLL_TIMEOUT_US 200

/* NULL once the connection that we started on has ended. */
static NetStreamData *stream_of(const PvrdmaBusyPoll *busy_poll)
{
    NetStreamData *stream = pvrdma_pci_stream(busy_poll->nic->peer);

    return stream->ioc == busy_poll->channel ? stream : NULL;
}

/* The end of the stream does not count; that is left to the main loop. */
static bool has_data(const NetStreamData *stream)
{
    int bytes = 0;

    return stream &&
           !ioctl(((QIOChannelSocket *)stream->ioc)->fd, FIONREAD, &bytes) &&
           bytes > 0;
}

static void start_watchdog(PvrdmaBusyPoll *busy_poll)
{
    busy_poll->moved = false;
    timer_mod(busy_poll->timer,
              qemu_clock_get_us(QEMU_CLOCK_REALTIME) + RDMA_POLL_WATCHDOG_US);
}

static void poll_watchdog(void *opaque)
{
    PvrdmaBusyPoll *busy_poll = opaque;
    int64_t now = g_get_monotonic_time();
    bool polling = now - busy_poll->polled_us < POLL_TIMEOUT_US;

    rdma_poll_backoff_update(&busy_poll->backoff,
                             !polling && has_data(stream_of(busy_poll)), now);
    if (polling && busy_poll->moved) {
        start_watchdog(busy_poll);
    } else {
        pvrdma_pci_busy_poll_stop(busy_poll);
    }
}

bool pvrdma_pci_busy_poll_start(PvrdmaBusyPoll *busy_poll, NetClientState *nic)
{
    NetStreamData *stream = pvrdma_pci_stream(nic->peer);

    if (busy_poll->nic) {
        return true;
    }
    if (!stream || !pvrdma_pci_stream_reader(stream) || !stream->ioc_read_tag ||
        !rdma_poll_backoff_is_over(&busy_poll->backoff,
                                   g_get_monotonic_time())) {
        return false;
    }
    busy_poll->channel = QIO_CHANNEL(object_ref(stream->ioc));
    qatomic_set(&busy_poll->nic, nic);
    g_clear_handle_id(&stream->ioc_read_tag, g_source_remove);
    busy_poll->timer =
        timer_new_us(QEMU_CLOCK_REALTIME, poll_watchdog, busy_poll);
    start_watchdog(busy_poll);
    return true;
}

bool pvrdma_pci_busy_poll(PvrdmaBusyPoll *busy_poll)
{
    NetStreamData *stream = stream_of(busy_poll);

    busy_poll->polled_us = g_get_monotonic_time();
    if (!has_data(stream) || !qemu_can_send_packet(&stream->nc)) {
        return false;
    }
    g_clear_handle_id(&stream->ioc_read_tag, g_source_remove);
    busy_poll->moved = true;
    pvrdma_pci_stream_reader(stream)(stream->ioc, G_IO_IN, stream);
    return true;
}

void pvrdma_pci_busy_poll_stop(PvrdmaBusyPoll *busy_poll)
{
    NetStreamData *stream = busy_poll->nic ? stream_of(busy_poll) : NULL;

    if (stream && !stream->ioc_read_tag) {
        stream->ioc_read_tag = qio_channel_add_watch(
            stream->ioc, G_IO_IN, pvrdma_pci_stream_reader(stream), stream,
            NULL);
    }
    g_clear_pointer(&busy_poll->channel, object_unref);
    g_clear_pointer(&busy_poll->timer, timer_free);
    qatomic_set(&busy_poll->nic, NULL);
}
