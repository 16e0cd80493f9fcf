/*
 * The switch's state.
 *
 * Only the switch's own files use it, in the main thread.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_SWITCH_STATE_H
#define SERVER_SWITCH_STATE_H

#include "hw/rdma/address/rdma_mac.h"
#include "hw/rdma/netio/rdma_socket.h"

#define SWITCH_MAX_PORTS 256
/* A virtio-net header with `num_buffers`, which no tap looks at. */
#define SWITCH_HEADER_BYTES 12
/* A device sets this byte of the header in a frame that is for its NIC. */
#define SWITCH_GIVEN_BACK 10

typedef struct Switch Switch;
typedef struct SwitchPort SwitchPort;

/* Either operation may be NULL. */
typedef struct SwitchPortOps {
    /* Each frame from the cable, before it is forwarded. */
    void (*received)(void *opaque, const uint8_t *frame, size_t len);
    /* The cable's far end has gone. The handler may free the port. */
    void (*ended)(void *opaque);
} SwitchPortOps;

typedef struct SwitchPortSummary {
    const char *name;
    bool connected;
    bool has_mac;
    uint8_t mac[RDMA_MAC_BYTES]; /* its own, or its first source address */
    uint64_t rx_frames;
    uint64_t rx_refused; /* malformed, or from another port's own MAC */
    uint64_t tx_frames;
    uint64_t tx_drop_full;
    uint64_t tx_drop_impaired;
} SwitchPortSummary;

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
    bool impaired; /* on any link */
    bool watched;
    void (*on_watched)(void *opaque, bool watched);
    void *opaque;
};

/* After a capture or an impairment has come or gone. */
static inline void switch_update_watched(Switch *sw)
{
    bool watched = sw->captures->len || sw->impaired;

    if (watched != sw->watched) {
        sw->watched = watched;
        sw->on_watched(sw->opaque, watched);
    }
}

#endif
