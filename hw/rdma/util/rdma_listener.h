/*
 * Stream sockets of a daemon: their addresses, and accepting connections in
 * GLib's default main context. No descriptor from here blocks.
 *
 * The main threads of pvrdma-server and rdmacm-mux call it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_LISTENER_H
#define RDMA_LISTENER_H

#include <stdbool.h>
#include <sys/socket.h>

typedef struct RdmaSocketAddress {
    struct sockaddr_storage storage;
    socklen_t len;
} RdmaSocketAddress;

/* Returns false if the path is too long. */
bool rdma_address_of_path(const char *path, RdmaSocketAddress *address);
/* Returns NULL unless the address is a UNIX socket's. */
const char *rdma_address_path(const RdmaSocketAddress *address);
/* Returns a socket, or -1 with errno set. */
int rdma_address_connect(const RdmaSocketAddress *address);

/* Takes the connection. */
typedef void RdmaAccept(void *opaque, int fd);

typedef struct RdmaListener {
    RdmaSocketAddress address;
    int fd;
    RdmaAccept *accepted;
    void *opaque;
    void (*failed)(
        int error); /* the owner may set it, to log accept's errors */
    unsigned source;
} RdmaListener;

/* Returns NULL with errno set. Nobody can connect until it is started. */
RdmaListener *rdma_listener_bind(const RdmaSocketAddress *address);
bool rdma_listener_start(RdmaListener *listener, RdmaAccept *accepted,
                         void *opaque);
/* Binds and starts. */
RdmaListener *rdma_listener_new(const RdmaSocketAddress *address,
                                RdmaAccept *accepted, void *opaque);
/* Also removes the socket's file. */
void rdma_listener_free(RdmaListener *listener);

/* Removes a socket file on which nothing listens. Binding does this too. */
void rdma_remove_dead_socket(const char *path);
/*
 * Whether the other end has closed the socket, even if some bytes are unread.
 */
bool rdma_peer_has_closed(int fd);

#endif
