/*
 * Waking the main loop for each small message, and then the vCPU, takes far
 * longer than the message does. So the netdev's watch is removed while the
 * guest spins, as the netdev itself does when its peer is full, and the vCPU
 * calls its reader.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <sys/ioctl.h>
#include "io/channel-socket.h"
#include "qemu/timer.h"
#include "pvrdma_pci_compat.h"
#include "pvrdma_pci_pull.h"

/* A guest that has not polled for this long has turned to something else. */
#define ATTENTIVE_US 200

/* NULL once the connection that we started on has ended. */
static NetStreamData *stream_of(const PvrdmaPull *pull)
{
    NetStreamData *stream = pvrdma_pci_stream(pull->nic->peer);

    return stream->ioc == pull->channel ? stream : NULL;
}

/* The end of the stream does not count; that is left to the main loop. */
static bool has_data(const NetStreamData *stream)
{
    int bytes = 0;

    return stream &&
           !ioctl(((QIOChannelSocket *)stream->ioc)->fd, FIONREAD, &bytes) &&
           bytes > 0;
}

static void look_in_later(PvrdmaPull *pull)
{
    pull->moved = false;
    timer_mod(pull->timer,
              qemu_clock_get_us(QEMU_CLOCK_REALTIME) + RDMA_LOOK_IN_US);
}

static void look_in(void *opaque)
{
    PvrdmaPull *pull = opaque;
    int64_t now = g_get_monotonic_time();
    bool attentive = now - pull->polled_us < ATTENTIVE_US;

    rdma_doubt_look_in(&pull->doubt, !attentive && has_data(stream_of(pull)),
                       now);
    if (attentive && pull->moved) {
        look_in_later(pull);
    } else {
        pvrdma_pci_pull_stop(pull);
    }
}

bool pvrdma_pci_pull_start(PvrdmaPull *pull, NetClientState *nic)
{
    NetStreamData *stream = pvrdma_pci_stream(nic->peer);

    if (pull->nic) {
        return true;
    }
    if (!stream || !pvrdma_pci_stream_reader(stream) || !stream->ioc_read_tag ||
        !rdma_doubt_trusts(&pull->doubt, g_get_monotonic_time())) {
        return false;
    }
    pull->channel = QIO_CHANNEL(object_ref(stream->ioc));
    qatomic_set(&pull->nic, nic);
    g_clear_handle_id(&stream->ioc_read_tag, g_source_remove);
    pull->timer = timer_new_us(QEMU_CLOCK_REALTIME, look_in, pull);
    look_in_later(pull);
    return true;
}

bool pvrdma_pci_pull(PvrdmaPull *pull)
{
    NetStreamData *stream = stream_of(pull);

    pull->polled_us = g_get_monotonic_time();
    if (!has_data(stream) || !qemu_can_send_packet(&stream->nc)) {
        return false;
    }
    g_clear_handle_id(&stream->ioc_read_tag, g_source_remove);
    pull->moved = true;
    pvrdma_pci_stream_reader(stream)(stream->ioc, G_IO_IN, stream);
    return true;
}

void pvrdma_pci_pull_stop(PvrdmaPull *pull)
{
    NetStreamData *stream = pull->nic ? stream_of(pull) : NULL;

    if (stream && !stream->ioc_read_tag) {
        stream->ioc_read_tag = qio_channel_add_watch(
            stream->ioc, G_IO_IN, pvrdma_pci_stream_reader(stream), stream,
            NULL);
    }
    g_clear_pointer(&pull->channel, object_unref);
    g_clear_pointer(&pull->timer, timer_free);
    qatomic_set(&pull->nic, NULL);
}
