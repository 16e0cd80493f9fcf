/*
 * Sending on the descriptors of the switch's ports, and the frames that wait
 * for each descriptor.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "switch_wire.h"

#include <glib-unix.h>

#include "hw/rdma/roce/roce_offload.h"

static gboolean writable(int fd G_GNUC_UNUSED,
                         GIOCondition condition G_GNUC_UNUSED, void *opaque)
{
    Wire *wire = opaque;

    rdma_socket_flush(&wire->socket);
    if (!rdma_socket_unsent(&wire->socket)) {
        wire->writing = 0;
    }
    return wire->writing != 0;
}

void wire_queue(Wire *wire, const uint8_t *header, const uint8_t *frame,
                size_t len)
{
    SwitchPortSummary *summary = &wire->port->summary;
    uint8_t *place;

    if (!wire->open) {
        return;
    }
    place = rdma_socket_next_frame(&wire->socket);
    if (!place) {
        summary->tx_drop_full++;
        return;
    }
    memcpy(place, frame, len);
    rdma_socket_queue(&wire->socket, len);
    if (header) {
        memcpy(place - SWITCH_HEADER_BYTES, header, ROCE_VIRTIO_HEADER_BYTES);
    }
    summary->tx_frames++;
    if (!wire->unflushed && !wire->writing) {
        wire->unflushed = true;
        g_ptr_array_add(wire->port->sw->unflushed, wire);
    }
}

void switch_flush(Switch *sw)
{
    for (unsigned i = 0; i < sw->unflushed->len; i++) {
        Wire *wire = sw->unflushed->pdata[i];

        wire->unflushed = false;
        rdma_socket_flush(&wire->socket);
        if (rdma_socket_unsent(&wire->socket)) {
            wire->writing =
                g_unix_fd_add(wire->socket.config.fd, G_IO_OUT, writable, wire);
        }
    }
    g_ptr_array_set_size(sw->unflushed, 0);
}

void wire_close(Wire *wire)
{
    if (!wire->open) {
        return;
    }
    wire->open = false;
    g_clear_handle_id(&wire->reading, g_source_remove);
    g_clear_handle_id(&wire->writing, g_source_remove);
    /* Otherwise rdma_socket_destroy would wait for a reader. */
    shutdown(wire->socket.config.fd, SHUT_RDWR);
    rdma_socket_flush(&wire->socket);
    rdma_socket_destroy(&wire->socket);
    close(wire->socket.config.fd);
}

bool switch_is_roce(const uint8_t *frame, size_t len)
{
    RocePacket pkt;

    return roce_recognise(frame, len, &pkt);
}

Wire *wire_for(SwitchPort *to, const uint8_t *frame, size_t len)
{
    return to->device.open && switch_is_roce(frame, len) ? &to->device :
                                                           &to->cable;
}

void switch_send(SwitchPort *to, const uint8_t *frame, size_t len)
{
    wire_queue(wire_for(to, frame, len), NULL, frame, len);
}
