/*
 * Sockets that wait for connections, in the main loop.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "listener.h"

#include <errno.h>
#include <glib-unix.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)
#define SHORTAGE_MS 250

struct Listener {
    Address address;
    int fd;
    unsigned source;
    ListenerAccept *accept;
    void *opaque;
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

void listener_remove_dead_socket(const char *path)
{
    struct stat status;
    Address address;
    int fd;

    if (!address_of_path(path, &address) || lstat(path, &status) ||
        !S_ISSOCK(status.st_mode)) {
        return;
    }
    fd = address_connect(&address);
    if (fd >= 0) {
        close(fd);
    } else if (errno == ECONNREFUSED) {
        unlink(path);
    }
}

static gboolean start_accepting(void *opaque);

static gboolean readable(int fd, GIOCondition condition G_GNUC_UNUSED,
                         void *opaque)
{
    Listener *listener = opaque;
    int connection = accept4(fd, NULL, NULL, SOCKET_FLAGS);

    if (connection >= 0) {
        listener->accept(listener->opaque, connection);
    } else if (errno != EAGAIN) {
        /* The connection stays queued, and trying again at once would spin. */
        listener->source =
            g_timeout_add(SHORTAGE_MS, start_accepting, listener);
        return G_SOURCE_REMOVE;
    }
    return G_SOURCE_CONTINUE;
}

static gboolean start_accepting(void *opaque)
{
    Listener *listener = opaque;

    listener->source = g_unix_fd_add(listener->fd, G_IO_IN, readable, listener);
    return G_SOURCE_REMOVE;
}

Listener *listener_new(const Address *address, ListenerAccept *accept,
                       void *opaque)
{
    int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    const char *path = path_of(address);
    Listener *listener;

    if (path) {
        listener_remove_dead_socket(path);
    }
    if (fd < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
        bind(fd, (const struct sockaddr *)&address->storage, address->len) ||
        listen(fd, SOMAXCONN)) {
        close_keeping_errno(fd);
        return NULL;
    }
    listener = g_new(Listener, 1);
    *listener = (Listener){ *address, fd, 0, accept, opaque };
    start_accepting(listener);
    return listener;
}

void listener_free(Listener *listener)
{
    const char *path = path_of(&listener->address);

    if (path) {
        unlink(path);
    }
    g_source_remove(listener->source);
    close(listener->fd);
    g_free(listener);
}

bool socket_has_ended(int fd)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, 0) > 0;
}
