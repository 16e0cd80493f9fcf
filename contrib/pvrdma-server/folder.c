/*
 * The server's folder, and the sockets in it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

char *folder_open(Server *server)
{
    struct stat status;

    if (g_mkdir_with_parents(server->path, 0700) ||
        (server->folder =
             open(server->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fstat(server->folder, &status) || access(server->path, W_OK)) {
        return g_strdup_printf("--dir %s must be a folder that this user can "
                               "write to: %s",
                               server->path, g_strerror(errno));
    }
    if (status.st_mode & S_IWOTH) {
        return g_strdup_printf("anyone could replace the sockets in %s, and be "
                               "handed a guest's RAM: give --dir a folder of "
                               "its own",
                               server->path);
    }
    if (flock(server->folder, LOCK_EX | LOCK_NB)) {
        return g_strdup_printf(
            "another server uses %s: give each its own --dir", server->path);
    }
    return NULL;
}

char *folder_path_to(const Server *server, const char *name)
{
    return g_strdup_printf("/proc/self/fd/%d/%s", server->folder, name);
}

RdmaListener *folder_listen(Server *server, const char *name,
                            RdmaAccept *accept, void *opaque, char **error)
{
    g_autofree char *path = folder_path_to(server, name);
    RdmaListener *listener;
    RdmaSocketAddress address;

    rdma_address_of_path(path, &address);
    listener = rdma_listener_new(&address, accept, opaque);
    if (!listener) {
        *error = g_strdup_printf("cannot listen on %s/%s: %s", server->path,
                                 name, g_strerror(errno));
    }
    return listener;
}
