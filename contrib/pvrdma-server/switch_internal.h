/*
 * The switch's state.
 *
 * Only the switch's own files use it, in the main thread.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_SWITCH_INTERNAL_H
#define SERVER_SWITCH_INTERNAL_H

#include "switch.h"

/* One descriptor of a port. */
typedef struct Wire {
    SwitchPort *port;
    bool open;
    RdmaSocket socket;
    unsigned reading;
    unsigned writing;
    bool unflushed;
} Wire;

struct SwitchPort {
    Switch *sw;
    SwitchPortSummary summary;
    bool owns_mac;
    bool warned;
    const SwitchPortOps *ops;
    void *opaque;
    Wire cable;
    Wire device;
};

typedef struct Links Links;

struct Switch {
    GPtrArray *ports;
    GHashTable *ports_by_mac;
    GPtrArray *unflushed; /* of wires */
    Links *links;
    GPtrArray *captures;
    uint64_t capture_drops;
    bool watched;
    void (*on_watched)(void *opaque, bool watched);
    void *opaque;
};

/* switch.c */
/* The packet starts with a virtio-net header of that length. */
void switch_receive(SwitchPort *from, uint8_t *packet, size_t header_bytes,
                    size_t len);
/* A frame leaves by the port, for its NIC or its device. */
void switch_send(SwitchPort *to, const uint8_t *frame, size_t len);
void switch_forget(SwitchPort *port, bool even_its_own);
/* After a capture or an impairment has come or gone. */
void switch_update_watched(Switch *sw);
bool switch_is_roce(const uint8_t *frame, size_t len);

/* switch_port.c */
/* The header may be NULL. Nothing leaves before switch_flush. */
void wire_queue(Wire *wire, const uint8_t *header, const uint8_t *frame,
                size_t len);
void switch_flush(Switch *sw);

/* switch_links.c */
Links *links_new(Switch *sw);
void links_free(Links *links);
bool links_are_impaired(const Links *links);
/* Sends it now, later or never. */
void links_carry(Links *links, const SwitchPort *from, SwitchPort *to,
                 const uint8_t *frame, size_t len);
void links_forget(Links *links, const SwitchPort *port);

/* switch_capture.c */
void captures_add(Switch *sw, const uint8_t *frame, size_t len);
void capture_free(void *capture);

#endif
