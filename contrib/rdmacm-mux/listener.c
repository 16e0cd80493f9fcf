/*
 * The UNIX socket that devices connect to.
 *
 * main.c opens it, and it accepts in the main loop. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hw/rdma/util/rdma_listener.h"
#include "mux.h"

struct MuxListener {
    RdmaListener socket;
    char *path; /* set once the socket is ours to remove */
};

static bool parse_id(const char *text, unsigned *id)
{
    guint64 value;
    bool valid =
        g_ascii_string_to_unsigned(text, 10, 0, UINT_MAX - 1, &value, NULL);

    *id = valid ? value : *id;
    return valid;
}

char *mux_socket_parse(MuxSocket *wanted, const char *path, const char *owner,
                       const char *mode)
{
    g_auto(GStrv) parts = g_strsplit(owner ?: "", ":", 2);
    const char *user = parts[0], *group = user ? parts[1] : NULL;
    const struct passwd *user_entry;
    const struct group *group_entry;
    guint64 bits;

    if (!g_ascii_string_to_unsigned(mode, 8, 0, 0777, &bits, NULL)) {
        return g_strdup_printf("--mode=%s is not an octal mode such as 660",
                               mode);
    }
    *wanted = (MuxSocket){ { AF_UNIX, "" }, (uid_t)-1, (gid_t)-1, bits };
    if (g_strlcpy(wanted->address.sun_path, path,
                  sizeof(wanted->address.sun_path)) >=
        sizeof(wanted->address.sun_path)) {
        return g_strdup_printf("%s is too long for a socket: give -s a "
                               "shorter path",
                               path);
    }
    if (user && *user && (user_entry = getpwnam(user))) {
        wanted->user = user_entry->pw_uid;
    } else if (user && *user && !parse_id(user, &wanted->user)) {
        return g_strdup_printf("--owner: there is no user '%s'", user);
    }
    if (group && (group_entry = getgrnam(group))) {
        wanted->group = group_entry->gr_gid;
    } else if (group && !parse_id(group, &wanted->group)) {
        return g_strdup_printf("--owner: there is no group '%s'", group);
    }
    return NULL;
}

static void log_failure(int error)
{
    mux_log("cannot accept a client: %s", g_strerror(error));
}

/* Nobody can connect before listen, by when the rights are set. */
char *mux_listener_open(MuxListener **opened, const MuxSocket *wanted,
                        void (*accepted)(void *opaque, int fd), void *opaque)
{
    const char *path = wanted->address.sun_path;
    MuxListener *listener;
    int fd;

    rdma_remove_dead_socket(path);
    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    *opened = listener = g_new(MuxListener, 1);
    *listener = (MuxListener){ .socket = { fd, SOCK_CLOEXEC, accepted,
                                           log_failure, .opaque = opaque } };
    if (fd < 0 || bind(fd, (const struct sockaddr *)&wanted->address,
                       sizeof(wanted->address))) {
        return g_strdup_printf("cannot make %s: %s; choose the place with -s",
                               path, g_strerror(errno));
    }
    listener->path = g_strdup(path);
    if (lchown(path, wanted->user, wanted->group) ||
        fchmodat(AT_FDCWD, path, wanted->mode, 0) || listen(fd, SOMAXCONN)) {
        return g_strdup_printf("cannot give %s its owner and mode: %s", path,
                               g_strerror(errno));
    }
    rdma_listener_start(&listener->socket);
    return NULL;
}

void mux_listener_close(MuxListener *listener)
{
    if (listener->path) {
        unlink(listener->path);
    }
    rdma_listener_close(&listener->socket);
    g_free(listener->path);
    g_free(listener);
}
