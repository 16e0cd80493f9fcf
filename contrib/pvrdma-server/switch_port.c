/*
 * A port's descriptors, and the frames that wait for each.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <glib-unix.h>

#include "hw/rdma/roce/roce_offload.h"
#include "switch_internal.h"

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

static void wire_close(Wire *wire)
{
    if (!wire->open) {
        return;
    }
    wire->open = false;
    g_clear_handle_id(&wire->reading, g_source_remove);
    g_clear_handle_id(&wire->writing, g_source_remove);
    /* So that destroying it does not wait for a reader. */
    shutdown(wire->socket.config.fd, SHUT_RDWR);
    rdma_socket_flush(&wire->socket);
    rdma_socket_destroy(&wire->socket);
    close(wire->socket.config.fd);
}

static void handle_frame(void *opaque, uint8_t *packet, size_t len)
{
    Wire *wire = opaque;
    SwitchPort *port = wire->port;
    size_t header_bytes = wire->socket.config.header_bytes;

    if (wire == &port->device && packet[SWITCH_GIVEN_BACK]) {
        wire_queue(&port->cable, NULL, packet + header_bytes,
                   len - header_bytes);
        return;
    }
    if (wire == &port->cable && port->ops->received &&
        len >= header_bytes + ROCE_ETHERNET_BYTES) {
        port->ops->received(port->opaque, packet + header_bytes,
                            len - header_bytes);
    }
    switch_receive(port, packet, header_bytes, len);
}

void switch_port_end(SwitchPort *port)
{
    wire_close(&port->cable);
    switch_forget(port, false);
    if (port->ops->ended) {
        port->ops->ended(port->opaque);
    }
}

static gboolean readable(int fd G_GNUC_UNUSED,
                         GIOCondition condition G_GNUC_UNUSED, void *opaque)
{
    Wire *wire = opaque;
    bool alive = rdma_socket_receive(&wire->socket, handle_frame, wire);

    switch_flush(wire->port->sw);
    if (!alive && wire == &wire->port->cable) {
        switch_port_end(wire->port);
    } else if (!alive) {
        wire_close(wire);
    }
    return alive;
}

static bool wire_open(Wire *wire, const RdmaSocketConfig *config)
{
    wire->open = rdma_socket_init(&wire->socket, config);
    if (wire->open) {
        wire->reading = g_unix_fd_add(config->fd, G_IO_IN, readable, wire);
    } else {
        close(config->fd);
    }
    return wire->open;
}

bool switch_port_connect(SwitchPort *port, const RdmaSocketConfig *cable)
{
    return wire_open(&port->cable, cable);
}

bool switch_port_add_device(SwitchPort *port, const RdmaSocketConfig *device)
{
    return wire_open(&port->device, device);
}

int switch_port_cable(const SwitchPort *port)
{
    return port->cable.open ? port->cable.socket.config.fd : -1;
}

void switch_port_free(SwitchPort *port)
{
    wire_close(&port->cable);
    wire_close(&port->device);
    switch_forget(port, true);
    g_ptr_array_remove(port->sw->ports, port);
    g_free(port);
}
