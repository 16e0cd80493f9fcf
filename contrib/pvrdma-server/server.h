/*
 * The server: its folder, its switch, its monitor and its VMs.
 *
 * The main thread calls it, unless a function says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_H
#define SERVER_H

#include "state.h"

/* On failure, these set *error to a message that the caller frees. */
Server *server_new(const char *path, char **error);
/* Runs the main loop until it is quitting, and its VMs have gone. */
void server_run(Server *server);
/* Once it has run, or if it has no VM. */
void server_free(Server *server);

#endif
