/*
 * Loss, delay, rate limits and cuts.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_SWITCH_LINKS_H
#define SERVER_SWITCH_LINKS_H

#include "options.h"
#include "switch_state.h"

Links *links_new(Switch *sw);
void links_free(Links *links);
/* Sends the frame now, later or never. */
void links_carry(Links *links, const SwitchPort *from, SwitchPort *to,
                 const uint8_t *frame, size_t len);
void links_forget(Links *links, const SwitchPort *port);
/* Takes the options of QMP's switch-set-link. */
char *switch_set_link(Switch *sw, Options *options);

#endif
