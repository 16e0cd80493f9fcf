/*
 * The server: starting and ending its folder, switch, monitor and VMs.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_H
#define SERVER_H

#include "state.h"

/* On failure, sets *error to a message that the caller frees. */
Server *server_new(const char *path, char **error);
/* Runs the main loop until the server is quitting and its VMs have gone. */
void server_run(Server *server);
/* After server_run, or while the server has no VM. */
void server_free(Server *server);

#endif
