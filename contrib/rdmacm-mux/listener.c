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
#include <sys/un.h>
#include <unistd.h>

#include "hw/rdma/util/rdma_listener.h"
#include "mux.h"

struct MuxListener {
    RdmaListener socket;
    char *path; /* set once the socket is ours to remove */
};

typedef struct Rights {
    uid_t user;
    gid_t group;
    mode_t mode;
} Rights;

static bool parse_id(const char *text, unsigned *id)
{
    guint64 value;
    bool valid =
        g_ascii_string_to_unsigned(text, 10, 0, UINT_MAX - 1, &value, NULL);

    *id = valid ? value : *id;
    return valid;
}

static char *parse_rights(const char *owner, const char *mode, Rights *rights)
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
    *rights = (Rights){ (uid_t)-1, (gid_t)-1, bits };
    if (user && *user && (user_entry = getpwnam(user))) {
        rights->user = user_entry->pw_uid;
    } else if (user && *user && !parse_id(user, &rights->user)) {
        return g_strdup_printf("--owner: there is no user '%s'", user);
    }
    if (group && (group_entry = getgrnam(group))) {
        rights->group = group_entry->gr_gid;
    } else if (group && !parse_id(group, &rights->group)) {
        return g_strdup_printf("--owner: there is no group '%s'", group);
    }
    return NULL;
}

static void log_failure(int error)
{
    mux_log("cannot accept a client: %s", g_strerror(error));
}

/* Nobody can connect before listen, by when the rights are set. */
char *mux_listener_open(MuxListener **opened, const char *path,
                        const char *owner, const char *mode,
                        void (*accepted)(void *opaque, int fd), void *opaque)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    MuxListener *listener;
    Rights rights = { 0 };
    char *error = parse_rights(owner, mode, &rights);
    int fd;

    if (error) {
        return error;
    }
    if (g_strlcpy(address.sun_path, path, sizeof(address.sun_path)) >=
        sizeof(address.sun_path)) {
        return g_strdup_printf("%s is too long for a socket: give -s a "
                               "shorter path",
                               path);
    }
    rdma_remove_dead_socket(path);
    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    *opened = listener = g_new(MuxListener, 1);
    *listener = (MuxListener){ .socket = { fd, SOCK_CLOEXEC, accepted,
                                           log_failure, .opaque = opaque } };
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address))) {
        return g_strdup_printf("cannot make %s: %s; choose the place with -s",
                               path, g_strerror(errno));
    }
    listener->path = g_strdup(path);
    if (lchown(path, rights.user, rights.group) ||
        fchmodat(AT_FDCWD, path, rights.mode, 0) || listen(fd, SOMAXCONN)) {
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
