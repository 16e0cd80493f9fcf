/*
 * Sending on the descriptors of the switch's ports.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_SWITCH_WIRE_H
#define SERVER_SWITCH_WIRE_H

#include "switch_state.h"

/* The header may be NULL. Nothing leaves before switch_flush. */
void wire_queue(Wire *wire, const uint8_t *header, const uint8_t *frame,
                size_t len);
void switch_flush(Switch *sw);
void wire_close(Wire *wire);
bool switch_is_roce(const uint8_t *frame, size_t len);
/* RoCE goes to the port's device, if it has one, and the rest to its cable. */
Wire *wire_for(SwitchPort *to, const uint8_t *frame, size_t len);
void switch_send(SwitchPort *to, const uint8_t *frame, size_t len);

#endif
