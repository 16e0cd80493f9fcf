/*
 * Accepting a daemon's connections in GLib's default main context.
 *
 * The main threads of pvrdma-server and rdmacm-mux call it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_listener.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SHORTAGE_SECONDS 1

static gboolean start_again(void *listener)
{
    rdma_listener_start(listener);
    return G_SOURCE_REMOVE;
}

static gboolean accept_one(int fd, GIOCondition condition G_GNUC_UNUSED,
                           void *opaque)
{
    RdmaListener *listener = opaque;
    int connection = accept4(fd, NULL, NULL, listener->flags);

    if (connection >= 0) {
        listener->accepted(listener->opaque, connection);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        if (listener->failed) {
            listener->failed(errno);
        }
        /* The connection stays queued, and trying again at once would spin. */
        listener->source =
            g_timeout_add_seconds(SHORTAGE_SECONDS, start_again, listener);
        return G_SOURCE_REMOVE;
    }
    return G_SOURCE_CONTINUE;
}

void rdma_listener_start(RdmaListener *listener)
{
    listener->source =
        g_unix_fd_add(listener->fd, G_IO_IN, accept_one, listener);
}

void rdma_listener_close(RdmaListener *listener)
{
    g_clear_handle_id(&listener->source, g_source_remove);
    if (listener->fd >= 0) {
        close(listener->fd);
    }
}

void rdma_remove_dead_socket(const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct stat status;

    if (fd < 0) {
        return;
    }
    if (g_strlcpy(address.sun_path, path, sizeof(address.sun_path)) <
            sizeof(address.sun_path) &&
        !lstat(path, &status) && S_ISSOCK(status.st_mode) &&
        connect(fd, (const struct sockaddr *)&address, sizeof(address)) &&
        errno == ECONNREFUSED) {
        unlink(path);
    }
    close(fd);
}
