/*
 * The server's folder, and the sockets in it.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_FOLDER_H
#define SERVER_FOLDER_H

#include "state.h"

/* Returns NULL, or a message that the caller frees. */
char *folder_open(Server *server);
/* A short path to a file in the folder. The caller frees the path. */
char *folder_path_to(const Server *server, const char *name);
/* On failure, sets *error to a message that the caller frees. */
RdmaListener *folder_listen(Server *server, const char *name,
                            RdmaAccept *accept, void *opaque, char **error);

#endif
