/*
 * A learning Ethernet switch: its ports, reading their frames, and where each
 * frame goes. A VM's port leads to its NIC and to its device.
 *
 * The main thread runs all of the switch. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "switch.h"

#include <glib-unix.h>

#include "hw/rdma/roce/roce_offload.h"
#include "log.h"
#include "switch_capture.h"
#include "switch_links.h"
#include "switch_wire.h"

/* A guest can make up any number of MACs. */
#define MAX_LEARNT_MACS 4096

static void *key_of(const uint8_t *mac)
{
    uint64_t key = 0;

    memcpy(&key, mac, RDMA_MAC_BYTES);
    return (void *)(uintptr_t)key;
}

G_STATIC_ASSERT(sizeof(void *) >= RDMA_MAC_BYTES);

Switch *switch_new(void (*watched)(void *opaque, bool watched), void *opaque)
{
    Switch *sw = g_new0(Switch, 1);

    sw->ports = g_ptr_array_new();
    sw->ports_by_mac = g_hash_table_new(NULL, NULL);
    sw->unflushed = g_ptr_array_new();
    sw->links = links_new(sw);
    sw->captures = g_ptr_array_new_with_free_func(capture_free);
    sw->on_watched = watched;
    sw->opaque = opaque;
    return sw;
}

void switch_free(Switch *sw)
{
    g_ptr_array_unref(sw->captures);
    links_free(sw->links);
    g_ptr_array_unref(sw->unflushed);
    g_hash_table_unref(sw->ports_by_mac);
    g_ptr_array_unref(sw->ports);
    g_free(sw);
}

SwitchPort *switch_port_new(Switch *sw, const char *name, const uint8_t *mac,
                            const SwitchPortOps *ops, void *opaque)
{
    SwitchPort *port;

    if (sw->ports->len == SWITCH_MAX_PORTS) {
        return NULL;
    }
    port = g_new(SwitchPort, 1);
    *port = (SwitchPort){ .sw = sw,
                          .summary = { .name = name, .has_mac = mac },
                          .owns_mac = mac,
                          .ops = ops,
                          .opaque = opaque,
                          .cable.port = port,
                          .device.port = port };
    if (mac) {
        memcpy(port->summary.mac, mac, RDMA_MAC_BYTES);
        g_hash_table_insert(sw->ports_by_mac, key_of(mac), port);
    }
    g_ptr_array_add(sw->ports, port);
    return port;
}

static bool is_own_mac(const SwitchPort *port, const void *key)
{
    return port->owns_mac && key == key_of(port->summary.mac);
}

/* Matches the MACs learnt from one port, or with NULL, from any port. */
static gboolean is_learnt(void *key, void *port, void *from)
{
    return (!from || port == from) && !is_own_mac(port, key);
}

static void forget(SwitchPort *port, bool even_its_own)
{
    g_hash_table_foreach_remove(port->sw->ports_by_mac, is_learnt, port);
    if (even_its_own && port->owns_mac) {
        g_hash_table_remove(port->sw->ports_by_mac, key_of(port->summary.mac));
    }
    links_forget(port->sw->links, port);
    port->summary.has_mac = port->owns_mac;
    port->warned = false;
}

/* Returns false if the port may not send from the MAC. */
static bool learn(SwitchPort *port, const uint8_t *mac)
{
    GHashTable *table = port->sw->ports_by_mac;
    const SwitchPort *known = g_hash_table_lookup(table, key_of(mac));

    if (known == port) {
        return true;
    }
    if (known && is_own_mac(known, key_of(mac))) {
        if (!port->warned) {
            log_message(port->summary.name,
                        "its frames from %s are dropped, as that is the MAC of "
                        "'%s': give each VM its own mac=",
                        rdma_mac_text(mac).text, known->summary.name);
        }
        port->warned = true;
        return false;
    }
    if (mac[0] & 1) {
        return false;
    }
    if (g_hash_table_size(table) >= MAX_LEARNT_MACS) {
        g_hash_table_foreach_remove(table, is_learnt, NULL);
    }
    g_hash_table_insert(table, key_of(mac), port);
    if (!port->summary.has_mac) {
        port->summary.has_mac = true;
        memcpy(port->summary.mac, mac, RDMA_MAC_BYTES);
    }
    return true;
}

static void forward(SwitchPort *from, SwitchPort *to, uint8_t *packet,
                    size_t header_bytes, size_t len)
{
    const uint8_t *frame = packet + header_bytes;
    Switch *sw = from->sw;

    if (header_bytes) {
        roce_finish_checksum(packet, header_bytes, len);
    }
    len -= header_bytes;
    captures_add(sw, frame, len);
    for (unsigned i = 0; i < (to ? 1 : sw->ports->len); i++) {
        SwitchPort *each = to ?: sw->ports->pdata[i];

        if (each != from && each->cable.open) {
            links_carry(sw->links, from, each, frame, len);
        }
    }
}

static void forward_gso_frame(SwitchPort *from, SwitchPort *to, uint8_t *packet,
                              size_t header_bytes, size_t len)
{
    const uint8_t *frame = packet + header_bytes;
    Wire *wire = to ? wire_for(to, frame, len - header_bytes) : NULL;
    RoceSegments segments;

    if (wire && to != from && wire->socket.config.takes_gso &&
        !from->sw->watched) {
        wire_queue(wire, packet, frame, len - header_bytes);
    } else if (roce_open_gso_frame(&segments, packet, header_bytes, len)) {
        while ((packet = roce_next_segment(&segments, &len))) {
            forward(from, to, packet, header_bytes, len);
        }
    } else {
        from->summary.rx_refused++;
    }
}

/* The packet starts with a virtio-net header of header_bytes. */
static void receive(SwitchPort *from, uint8_t *packet, size_t header_bytes,
                    size_t len)
{
    const uint8_t *frame = packet + header_bytes;
    SwitchPort *to;

    from->summary.rx_frames++;
    if (len < header_bytes + ROCE_ETHERNET_BYTES ||
        !learn(from, frame + RDMA_MAC_BYTES)) {
        from->summary.rx_refused++;
        return;
    }
    to = g_hash_table_lookup(from->sw->ports_by_mac, key_of(frame));
    if (roce_is_gso_frame(packet, header_bytes)) {
        forward_gso_frame(from, to, packet, header_bytes, len);
    } else {
        forward(from, to, packet, header_bytes, len);
    }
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
    receive(port, packet, header_bytes, len);
}

void switch_port_end(SwitchPort *port)
{
    wire_close(&port->cable);
    forget(port, false);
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
    forget(port, true);
    g_ptr_array_remove(port->sw->ports, port);
    g_free(port);
}

void switch_foreach_port(Switch *sw,
                         void (*visit)(const SwitchPortSummary *port,
                                       void *opaque),
                         void *opaque)
{
    for (unsigned i = 0; i < sw->ports->len; i++) {
        SwitchPort *port = sw->ports->pdata[i];

        port->summary.connected = port->cable.open;
        visit(&port->summary, opaque);
    }
}
