/*
 * Sockets that wait for connections, in the main loop.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_LISTENER_H
#define SERVER_LISTENER_H

#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>

typedef struct Address {
    struct sockaddr_storage storage;
    socklen_t len;
} Address;

/* Returns false if the path is too long. */
bool address_of_path(const char *path, Address *address);
/* Returns a socket that does not block, or -1 with errno set. */
int address_connect(const Address *address);

typedef struct Listener Listener;
/* Takes the connection, which does not block. */
typedef void ListenerAccept(void *opaque, int fd);

/* Replaces a socket file that nothing listens on. Sets errno if it fails. */
Listener *listener_new(const Address *address, ListenerAccept *accept,
                       void *opaque);
void listener_free(Listener *listener);

/* Whether the other end has closed it, even if some bytes are unread. */
bool socket_has_ended(int fd);

#endif
