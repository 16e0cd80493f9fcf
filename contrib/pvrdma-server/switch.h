/*
 * A learning Ethernet switch. A VM's port leads to its NIC and to its device.
 *
 * The main thread runs all of it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_SWITCH_H
#define SERVER_SWITCH_H

#include "hw/rdma/address/rdma_mac.h"
#include "hw/rdma/netio/rdma_socket.h"
#include "options.h"

#define SWITCH_MAX_PORTS 256
/* A virtio-net header with `num_buffers`, which no tap looks at. */
#define SWITCH_HEADER_BYTES 12
/* A device sets this byte of it in a frame that it gives back for its NIC. */
#define SWITCH_GIVEN_BACK 10

typedef struct Switch Switch;
typedef struct SwitchPort SwitchPort;

/* The handler hears whether anything needs to see or change every frame. */
Switch *switch_new(void (*watched)(void *opaque, bool watched), void *opaque);
/* Once its ports have gone. */
void switch_free(Switch *sw);

/* Either may be NULL. */
typedef struct SwitchPortOps {
    /* Each frame from the cable, before it is forwarded. */
    void (*received)(void *opaque, const uint8_t *frame, size_t len);
    /* The cable's far end has gone. It may free the port. */
    void (*ended)(void *opaque);
} SwitchPortOps;

/* No other port may send from `mac`, if there is one. NULL if it is full. */
SwitchPort *switch_port_new(Switch *sw, const char *name, const uint8_t *mac,
                            const SwitchPortOps *ops, void *opaque);
void switch_port_free(SwitchPort *port);
/* These take the descriptor, and return false for lack of memory. */
bool switch_port_connect(SwitchPort *port, const RdmaSocketConfig *cable);
/* From then on the port's RoCE goes there. */
bool switch_port_add_device(SwitchPort *port, const RdmaSocketConfig *device);
/* The cable's descriptor, or -1. */
int switch_port_cable(const SwitchPort *port);
/* As if the far end had gone. */
void switch_port_end(SwitchPort *port);

typedef struct SwitchPortSummary {
    const char *name;
    bool connected;
    bool has_mac;
    uint8_t mac[RDMA_MAC_BYTES]; /* its own, or the first that it sent from */
    uint64_t rx_frames;
    uint64_t rx_refused; /* malformed, or from another port's own MAC */
    uint64_t tx_frames;
    uint64_t tx_drop_full;
    uint64_t tx_drop_impaired;
} SwitchPortSummary;

void switch_foreach_port(Switch *sw,
                         void (*visit)(const SwitchPortSummary *port,
                                       void *opaque),
                         void *opaque);

/* switch_links.c. Takes the options of QMP's switch-set-link. */
char *switch_set_link(Switch *sw, Options *options);

/* switch_capture.c. Takes the descriptor. A socket's reader can end it. */
void switch_capture(Switch *sw, int fd, bool is_socket);
uint64_t switch_capture_drops(const Switch *sw);

#endif
