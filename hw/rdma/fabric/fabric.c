/*
 * Joining and leaving the same-host link, and finding the other VMs on it.
 *
 * Each VM listens on a socket that is named by its MAC, and connects to all the
 * others when it joins.
 *
 * The engine runs the callbacks without the device lock. The soft backend calls
 * the rest, as fabric.h says.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fabric.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "fabric_connection.h"
#include "fabric_group.h"

/* The source of a migration may take a moment to give the name up. */
#define SILENT_JOIN_FAILURES 4

/* By descriptor, as the directory's path may be too long for a socket. */
static struct sockaddr_un address_of(const Fabric *fabric, const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    g_snprintf(address.sun_path, sizeof(address.sun_path),
               "/proc/self/fd/%d/%s", fabric->directory, name);
    return address;
}

/* Returns a socket, or a negative errno. */
static int connect_to(const Fabric *fabric, const uint8_t *mac)
{
    struct sockaddr_un address = address_of(fabric, rdma_mac_text(mac).text);
    int fd = socket(AF_UNIX, FABRIC_SOCKET_TYPE, 0), error;

    if (fd >= 0 && !connect(fd, (struct sockaddr *)&address, sizeof(address))) {
        return fd;
    }
    error = errno;
    if (fd >= 0) {
        close(fd);
    }
    return -error;
}

static bool is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM ||
           error == ENOBUFS;
}

static void connect_to_all(Fabric *fabric, const uint8_t *own)
{
    g_autoptr(GDir) entries =
        g_dir_open(address_of(fabric, ".").sun_path, 0, NULL);
    uint8_t mac[RDMA_MAC_BYTES];
    const char *name;

    while (entries && (name = g_dir_read_name(entries))) {
        if (rdma_mac_parse(name, mac) && memcmp(mac, own, sizeof(mac)) != 0 &&
            !rdma_fabric_find(fabric, mac, NULL) &&
            !rdma_fabric_group_has(fabric, mac)) {
            int fd = connect_to(fabric, mac);

            if (fd >= 0) {
                rdma_fabric_connect(fabric, fd, mac, false);
            } else if (is_shortage(-fd)) {
                rdma_fabric_retry_later(fabric);
            }
        }
    }
}

static void accept_peer(void *opaque)
{
    Fabric *fabric = opaque;
    int fd =
        accept4(fabric->listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd >= 0) {
        rdma_fabric_connect(fabric, fd, NULL, false);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        /* The connection stays queued, and trying again at once would spin. */
        rdma_epoll_close(fabric->epoll, &fabric->listener);
        rdma_fabric_retry_later(fabric);
    }
}

/* Removes only a socket that a killed QEMU has left behind. */
static void remove_dead_socket(const Fabric *fabric, const char *name)
{
    int fd = connect_to(fabric, fabric->mac);
    struct stat status;

    if (fd >= 0) {
        close(fd);
    } else if (fd == -ECONNREFUSED &&
               !fstatat(fabric->directory, name, &status,
                        AT_SYMLINK_NOFOLLOW) &&
               S_ISSOCK(status.st_mode)) {
        unlinkat(fabric->directory, name, 0);
    }
}

static void report_failure(Fabric *fabric, int error)
{
    if (++fabric->failed_joins == SILENT_JOIN_FAILURES) {
        fabric->ops->join_failed(
            fabric->owner, fabric->path,
            error == EADDRINUSE ? "another VM there has this MAC address; give "
                                  "each VM's vmxnet3 its own mac=" :
                                  g_strerror(error));
    }
}

/* With the lock, so that no socket appears once the VM has stopped. */
static bool start_listening(Fabric *fabric)
{
    RdmaMacText name = rdma_mac_text(fabric->mac);
    struct sockaddr_un address = address_of(fabric, name.text);

    remove_dead_socket(fabric, name.text);
    fabric->listener.fd = socket(AF_UNIX, FABRIC_SOCKET_TYPE, 0);
    fabric->bound = fabric->listener.fd >= 0 &&
                    !bind(fabric->listener.fd, (struct sockaddr *)&address,
                          sizeof(address));
    /* The directory's rights say who joins; a server's socket is private. */
    if (!fabric->bound || listen(fabric->listener.fd, FABRIC_MAX_PEERS) ||
        (!fabric->in_group &&
         fchmodat(fabric->directory, name.text, 0666, 0)) ||
        !rdma_epoll_control(fabric->epoll, EPOLL_CTL_ADD, &fabric->listener,
                            EPOLLIN)) {
        report_failure(fabric, errno);
        rdma_epoll_close(fabric->epoll, &fabric->listener);
        return false;
    }
    return true;
}

static void connect_to_group(Fabric *fabric)
{
    g_autoptr(GArray) sent = rdma_fabric_group_invite(fabric);

    for (unsigned i = 0; i < sent->len; i++) {
        const Invitation *each = &g_array_index(sent, Invitation, i);

        rdma_fabric_connect(fabric, each->fd, each->mac, true);
    }
}

static void join(Fabric *fabric)
{
    uint8_t mac[RDMA_MAC_BYTES];
    bool wanted, listening;

    rdma_fabric_lock(fabric);
    wanted = fabric->wanted;
    listening = wanted && fabric->path &&
                (fabric->listener.fd >= 0 || start_listening(fabric));
    memcpy(mac, fabric->mac, sizeof(mac));
    rdma_fabric_unlock(fabric);
    if (wanted && fabric->in_group) {
        connect_to_group(fabric);
    }
    if (listening) {
        connect_to_all(fabric, mac);
    } else if (wanted && fabric->path) {
        rdma_fabric_retry_later(fabric);
    }
}

static void retry(void *opaque)
{
    Fabric *fabric = opaque;

    if (fabric->retrying) {
        fabric->retrying = false;
        join(fabric);
    }
}

static void leave(Fabric *fabric)
{
    rdma_epoll_close(fabric->epoll, &fabric->listener);
    rdma_fabric_disconnect(fabric, true);
    fabric->joined = fabric->retrying = false;
}

static void reap(void *opaque)
{
    Fabric *fabric = opaque;
    GQueue invitations;
    bool left, wanted;

    rdma_fabric_lock(fabric);
    left = fabric->left;
    wanted = fabric->wanted;
    fabric->left = false;
    rdma_fabric_unlock(fabric);
    if (left) {
        leave(fabric);
    }
    invitations = rdma_fabric_group_take_invitations(fabric);
    while (invitations.length) {
        rdma_fabric_connect(fabric,
                            GPOINTER_TO_INT(g_queue_pop_head(&invitations)),
                            NULL, true);
    }
    if (wanted && !fabric->joined) {
        fabric->joined = true;
        join(fabric);
    }
    rdma_fabric_disconnect(fabric, false);
}

void rdma_fabric_set_member(Fabric *fabric, const uint8_t *mac)
{
    if (!fabric) {
        return;
    }
    /* Unlink at once, as QEMU may be about to exit. */
    if (fabric->bound) {
        unlinkat(fabric->directory, rdma_mac_text(fabric->mac).text, 0);
        fabric->bound = false;
    }
    if (fabric->in_group) {
        rdma_fabric_group_set_member(fabric, mac);
    }
    fabric->wanted = mac;
    fabric->left |= !mac;
    if (mac) {
        memcpy(fabric->mac, mac, sizeof(fabric->mac));
    }
    rdma_fabric_reap_soon(fabric);
}

static bool open_directory(Fabric *fabric)
{
    return !g_mkdir_with_parents(fabric->path, 0700) &&
           !access(fabric->path, R_OK | W_OK | X_OK) &&
           (fabric->directory =
                open(fabric->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0;
}

Fabric *rdma_fabric_new(const RdmaFabricConfig *config, const FabricOps *ops,
                        void *owner, char **error)
{
    Fabric *fabric = g_new(Fabric, 1);

    *fabric = (Fabric){
        .ops = ops,
        .owner = owner,
        .path = g_strdup(config->directory),
        .copies_once = config->copies_once,
        .in_group = config->in_group,
        .directory = -1,
        .epoll = -1,
        .listener = { -1, accept_peer, fabric },
        .reap = { rdma_alarm_open(), reap, fabric },
        .retry = { rdma_alarm_open(), retry, fabric },
    };
    if (fabric->reap.fd < 0 || fabric->retry.fd < 0) {
        *error = g_strdup_printf("cannot start the same-host link: %s",
                                 g_strerror(errno));
    } else if (fabric->path && !open_directory(fabric)) {
        *error = g_strdup_printf("fabric=%s must be a directory that %s can "
                                 "write to: %s",
                                 fabric->path,
                                 fabric->in_group ? "the server" : "QEMU",
                                 g_strerror(errno));
    } else {
        return fabric;
    }
    rdma_fabric_free(fabric);
    return NULL;
}

void rdma_fabric_start(Fabric *fabric, int epoll)
{
    fabric->epoll = epoll;
    if (!rdma_alarm_watch(epoll, &fabric->reap) ||
        !rdma_alarm_watch(epoll, &fabric->retry)) {
        fabric->ops->join_failed(fabric->owner, fabric->path ?: "this process",
                                 g_strerror(errno));
    }
}

void rdma_fabric_free(Fabric *fabric)
{
    if (!fabric) {
        return;
    }
    rdma_fabric_group_set_member(fabric, NULL);
    leave(fabric);
    rdma_epoll_close(fabric->epoll, &fabric->reap);
    rdma_epoll_close(fabric->epoll, &fabric->retry);
    if (fabric->directory >= 0) {
        close(fabric->directory);
    }
    g_free(fabric->path);
    g_free(fabric);
}

void rdma_fabric_reap_soon(Fabric *fabric)
{
    if (fabric) {
        rdma_alarm_set(&fabric->reap, 0);
    }
}
