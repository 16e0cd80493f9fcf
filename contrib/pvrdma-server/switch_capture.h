/*
 * The switch's frames, as pcap.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_SWITCH_CAPTURE_H
#define SERVER_SWITCH_CAPTURE_H

#include "switch_state.h"

/* Takes the descriptor. The reader of a socket can end the capture. */
void switch_capture(Switch *sw, int fd, bool is_socket);
void captures_add(Switch *sw, const uint8_t *frame, size_t len);
void capture_free(void *capture);

#endif
