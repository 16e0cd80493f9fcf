/*
 * The switch's ways out: a tap, or sockets with QEMU's stream protocol.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_UPLINK_H
#define SERVER_UPLINK_H

#include "switch.h"

typedef struct Uplink Uplink;

/* The text is --uplink's. On failure, sets *error to a message to free. */
Uplink *uplink_new(Switch *sw, const char *text, char **error);
void uplink_free(Uplink *uplink);
/* Whether the uplink will need new TCP sockets. */
bool uplink_calls_by_tcp(const Uplink *uplink);

#endif
