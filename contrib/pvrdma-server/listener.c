/*
 * Sockets that wait for connections, in the main loop.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "listener.h"

#include <errno.h>
#include <poll.h>
#include <sys/un.h>
#include <unistd.h>

#include "hw/rdma/util/rdma_listener.h"

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)

struct Listener {
    Address address;
    RdmaListener socket;
};

bool address_of_path(const char *path, Address *address)
{
    struct sockaddr_un *local = (struct sockaddr_un *)&address->storage;

    *address = (Address){ .storage.ss_family = AF_UNIX, .len = sizeof(*local) };
    return g_strlcpy(local->sun_path, path, sizeof(local->sun_path)) <
           sizeof(local->sun_path);
}

static const char *path_of(const Address *address)
{
    return address->storage.ss_family == AF_UNIX ?
               ((const struct sockaddr_un *)&address->storage)->sun_path :
               NULL;
}

static int close_keeping_errno(int fd)
{
    int error = errno;

    if (fd >= 0) {
        close(fd);
    }
    errno = error;
    return -1;
}

int address_connect(const Address *address)
{
    int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCKET_FLAGS, 0);

    return fd >= 0 && (!connect(fd, (const struct sockaddr *)&address->storage,
                                address->len) ||
                       errno == EINPROGRESS) ?
               fd :
               close_keeping_errno(fd);
}

Listener *listener_new(const Address *address, ListenerAccept *accept,
                       void *opaque)
{
    int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    const char *path = path_of(address);
    Listener *listener;

    if (path) {
        rdma_remove_dead_socket(path);
    }
    if (fd < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
        bind(fd, (const struct sockaddr *)&address->storage, address->len) ||
        listen(fd, SOMAXCONN)) {
        close_keeping_errno(fd);
        return NULL;
    }
    listener = g_new(Listener, 1);
    *listener =
        (Listener){ *address, { fd, SOCKET_FLAGS, accept, .opaque = opaque } };
    rdma_listener_start(&listener->socket);
    return listener;
}

void listener_free(Listener *listener)
{
    const char *path = path_of(&listener->address);

    if (path) {
        unlink(path);
    }
    rdma_listener_close(&listener->socket);
    g_free(listener);
}

bool socket_has_ended(int fd)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, 0) > 0;
}
