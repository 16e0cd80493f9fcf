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

/* The handler is told whether a capture or an impairment needs every frame. */
Switch *switch_new(void (*watched)(void *opaque, bool watched), void *opaque);
/* The ports must have been freed. */
void switch_free(Switch *sw);

/*
 * No other port may send from `mac`, which may be NULL. Returns NULL if the
 * switch is full.
 */
SwitchPort *switch_port_new(Switch *sw, const char *name, const uint8_t *mac,
                            const SwitchPortOps *ops, void *opaque);
void switch_port_free(SwitchPort *port);
/* These take the descriptor, and return false for lack of memory. */
bool switch_port_connect(SwitchPort *port, const RdmaSocketConfig *cable);
/* From then on the port's RoCE frames go to the device. */
bool switch_port_add_device(SwitchPort *port, const RdmaSocketConfig *device);
/* The cable's descriptor, or -1. */
int switch_port_cable(const SwitchPort *port);
/* Acts as if the cable's far end had gone. */
void switch_port_end(SwitchPort *port);

void switch_foreach_port(Switch *sw,
                         void (*visit)(const SwitchPortSummary *port,
                                       void *opaque),
                         void *opaque);

#endif
