/*
 * A learning Ethernet switch. A VM's port leads to its NIC and to its device.
 *
 * The main thread runs all of it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_SWITCH_H
#define SERVER_SWITCH_H

#include "switch_state.h"

/* The handler hears whether anything needs to see or change every frame. */
Switch *switch_new(void (*watched)(void *opaque, bool watched), void *opaque);
/* Once its ports have gone. */
void switch_free(Switch *sw);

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

void switch_foreach_port(Switch *sw,
                         void (*visit)(const SwitchPortSummary *port,
                                       void *opaque),
                         void *opaque);

#endif
