/*
 * The UNIX socket that devices connect to.
 *
 * main.c opens it, and it accepts in the main loop. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "mux.h"

#define RETRY_SECONDS 1

struct MuxListener {
    int fd;
    unsigned source;
    char *path; /* set once the socket is ours to remove */
    void (*accepted)(void *opaque, int fd);
    void *opaque;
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

static gboolean accept_one(int fd, GIOCondition condition, void *opaque);

static gboolean watch(void *opaque)
{
    MuxListener *listener = opaque;

    listener->source =
        g_unix_fd_add(listener->fd, G_IO_IN, accept_one, listener);
    return G_SOURCE_REMOVE;
}

static gboolean accept_one(int fd, GIOCondition condition G_GNUC_UNUSED,
                           void *opaque)
{
    MuxListener *listener = opaque;
    int client = accept4(fd, NULL, NULL, SOCK_CLOEXEC);

    if (client >= 0) {
        listener->accepted(listener->opaque, client);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        /* The connection stays queued, and trying at once would spin. */
        mux_log("cannot accept a client: %s", g_strerror(errno));
        listener->source =
            g_timeout_add_seconds(RETRY_SECONDS, watch, listener);
        return G_SOURCE_REMOVE;
    }
    return G_SOURCE_CONTINUE;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* What a daemon that was killed left behind, and nothing else. */
static void remove_dead_socket(const struct sockaddr_un *address)
{
    int fd = new_socket();
    struct stat status;

    if (fd < 0) {
        return;
    }
    if (!lstat(address->sun_path, &status) && S_ISSOCK(status.st_mode) &&
        connect(fd, (const struct sockaddr *)address, sizeof(*address)) &&
        errno == ECONNREFUSED) {
        unlink(address->sun_path);
    }
    close(fd);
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

    if (error) {
        return error;
    }
    if (g_strlcpy(address.sun_path, path, sizeof(address.sun_path)) >=
        sizeof(address.sun_path)) {
        return g_strdup_printf("%s is too long for a socket: give -s a "
                               "shorter path",
                               path);
    }
    remove_dead_socket(&address);
    *opened = listener = g_new(MuxListener, 1);
    *listener = (MuxListener){ new_socket(), 0, NULL, accepted, opaque };
    if (listener->fd < 0 ||
        bind(listener->fd, (struct sockaddr *)&address, sizeof(address))) {
        return g_strdup_printf("cannot make %s: %s; choose the place with -s",
                               path, g_strerror(errno));
    }
    listener->path = g_strdup(path);
    if (lchown(path, rights.user, rights.group) ||
        fchmodat(AT_FDCWD, path, rights.mode, 0) ||
        listen(listener->fd, SOMAXCONN)) {
        return g_strdup_printf("cannot give %s its owner and mode: %s", path,
                               g_strerror(errno));
    }
    watch(listener);
    return NULL;
}

void mux_listener_close(MuxListener *listener)
{
    g_clear_handle_id(&listener->source, g_source_remove);
    if (listener->path) {
        unlink(listener->path);
    }
    if (listener->fd >= 0) {
        close(listener->fd);
    }
    g_free(listener->path);
    g_free(listener);
}
