/*
 * The path, owner and mode of the socket that devices connect to.
 *
 * main.c calls it, in the main thread. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mux.h"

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
    *wanted = (MuxSocket){ .user = -1, .group = -1, .mode = bits };
    if (!rdma_address_of_path(path, &wanted->address)) {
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

/* Nobody can connect before the listener starts, by when the rights are set. */
char *mux_socket_listen(RdmaListener **listener, const MuxSocket *wanted,
                        RdmaAccept *accepted, void *opaque)
{
    const char *path = rdma_address_path(&wanted->address);

    *listener = rdma_listener_bind(&wanted->address);
    if (!*listener) {
        return g_strdup_printf("cannot make %s: %s; choose the place with -s",
                               path, g_strerror(errno));
    }
    (*listener)->failed = log_failure;
    if (lchown(path, wanted->user, wanted->group) ||
        fchmodat(AT_FDCWD, path, wanted->mode, 0) ||
        !rdma_listener_start(*listener, accepted, opaque)) {
        return g_strdup_printf("cannot give %s its owner and mode: %s", path,
                               g_strerror(errno));
    }
    return NULL;
}
