/*
 * Stream sockets of a daemon. See rdma_listener.h.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_listener.h"

#include <errno.h>
#include <glib-unix.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)
#define SHORTAGE_SECONDS 1

bool rdma_address_of_path(const char *path, RdmaSocketAddress *address)
{
    struct sockaddr_un *local = (struct sockaddr_un *)&address->storage;

    *address = (RdmaSocketAddress){ .storage.ss_family = AF_UNIX,
                                    .len = sizeof(*local) };
    return g_strlcpy(local->sun_path, path, sizeof(local->sun_path)) <
           sizeof(local->sun_path);
}

const char *rdma_address_path(const RdmaSocketAddress *address)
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

int rdma_address_connect(const RdmaSocketAddress *address)
{
    int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCKET_FLAGS, 0);

    return fd >= 0 && (!connect(fd, (const struct sockaddr *)&address->storage,
                                address->len) ||
                       errno == EINPROGRESS) ?
               fd :
               close_keeping_errno(fd);
}

void rdma_remove_dead_socket(const char *path)
{
    RdmaSocketAddress address;
    struct stat status;
    int fd;

    if (!rdma_address_of_path(path, &address) || lstat(path, &status) ||
        !S_ISSOCK(status.st_mode)) {
        return;
    }
    fd = rdma_address_connect(&address);
    if (fd >= 0) {
        close(fd);
    } else if (errno == ECONNREFUSED) {
        unlink(path);
    }
}

static gboolean watch(void *opaque);

static gboolean accept_one(int fd, GIOCondition condition G_GNUC_UNUSED,
                           void *opaque)
{
    RdmaListener *listener = opaque;
    int connection = accept4(fd, NULL, NULL, SOCKET_FLAGS);

    if (connection >= 0) {
        listener->accepted(listener->opaque, connection);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        if (listener->failed) {
            listener->failed(errno);
        }
        /* The connection stays queued, and trying again at once would spin. */
        listener->source =
            g_timeout_add_seconds(SHORTAGE_SECONDS, watch, listener);
        return G_SOURCE_REMOVE;
    }
    return G_SOURCE_CONTINUE;
}

static gboolean watch(void *opaque)
{
    RdmaListener *listener = opaque;

    listener->source =
        g_unix_fd_add(listener->fd, G_IO_IN, accept_one, listener);
    return G_SOURCE_REMOVE;
}

RdmaListener *rdma_listener_bind(const RdmaSocketAddress *address)
{
    int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCKET_FLAGS, 0);
    const char *path = rdma_address_path(address);
    RdmaListener listener = { .address = *address, .fd = fd };

    if (path) {
        rdma_remove_dead_socket(path);
    }
    if (fd < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
        bind(fd, (const struct sockaddr *)&address->storage, address->len)) {
        close_keeping_errno(fd);
        return NULL;
    }
    return g_memdup2(&listener, sizeof(listener));
}

bool rdma_listener_start(RdmaListener *listener, RdmaAccept *accepted,
                         void *opaque)
{
    if (listen(listener->fd, SOMAXCONN)) {
        return false;
    }
    listener->accepted = accepted;
    listener->opaque = opaque;
    watch(listener);
    return true;
}

RdmaListener *rdma_listener_new(const RdmaSocketAddress *address,
                                RdmaAccept *accepted, void *opaque)
{
    RdmaListener *listener = rdma_listener_bind(address);

    if (listener && !rdma_listener_start(listener, accepted, opaque)) {
        g_clear_pointer(&listener, rdma_listener_free);
    }
    return listener;
}

void rdma_listener_free(RdmaListener *listener)
{
    const char *path = rdma_address_path(&listener->address);

    if (path) {
        unlink(path);
    }
    g_clear_handle_id(&listener->source, g_source_remove);
    close(listener->fd);
    g_free(listener);
}

bool rdma_peer_has_closed(int fd)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, 0) > 0;
}
