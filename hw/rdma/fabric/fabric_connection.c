/*
 * The socket between two VMs on the same-host link.
 *
 * Each end sends one hello message, with the memfd of the ring that it will
 * write. After that a byte wakes the peer, and closing the socket ends the
 * link.
 *
 * The fabric's thread runs all of it, and takes the device lock around its
 * calls up.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "fabric_internal.h"

#define VERSION 1
#define LAST_RECEIVE_US 100000

/* A later version may be longer, and must also speak this one. */
typedef struct Hello {
    char magic[8];
    uint16_t version;
    uint8_t mac[RDMA_MAC_BYTES];
} Hello;

static const Hello our_hello = { "pvrdma", VERSION, { 0 } };

typedef struct Connection {
    Fabric *fabric;
    GSource *source;
    bool outgoing;
    uint8_t own_mac[RDMA_MAC_BYTES];
    bool established; /* the owner knows of the peer */
    FabricPeer peer; /* its MAC is zero until we know it */
} Connection;

typedef union OneDescriptor {
    struct cmsghdr header;
    uint8_t bytes[CMSG_SPACE(sizeof(int))];
} OneDescriptor;

static FabricMemory *map_ring(int fd)
{
    void *memory = mmap(NULL, sizeof(FabricMemory), PROT_READ | PROT_WRITE,
                        MAP_SHARED, fd, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

static void unmap_ring(FabricMemory *memory)
{
    munmap(memory, sizeof(*memory));
}

/* Touching memory that can shrink, or run out of huge pages, can kill us. */
static bool is_safe_to_map(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat file;

    return seals >= 0 && seals & F_SEAL_SHRINK && !fstatfs(fd, &system) &&
           system.f_type == TMPFS_MAGIC && !fstat(fd, &file) &&
           (size_t)file.st_size >= sizeof(FabricMemory);
}

/* What the peer wrote before it left still counts: its last ACKs, say. */
static void drain_peer(Fabric *fabric, FabricPeer *peer)
{
    int64_t deadline = g_get_monotonic_time() + LAST_RECEIVE_US;

    while (rdma_fabric_delegate(fabric)) {
        if (!rdma_fabric_is_ready(fabric, peer) ||
            g_get_monotonic_time() > deadline) {
            return;
        }
        rdma_fabric_unlock(fabric);
        g_usleep(G_TIME_SPAN_MILLISECOND);
        rdma_fabric_lock(fabric);
    }
    fabric->ops->drain(peer);
}

static void close_connection(Connection *connection)
{
    Fabric *fabric = connection->fabric;

    if (connection->established) {
        rdma_fabric_lock(fabric);
        drain_peer(fabric, &connection->peer);
        g_ptr_array_remove_fast(fabric->peers, &connection->peer);
        fabric->ops->remove_peer(&connection->peer);
        rdma_fabric_unlock(fabric);
        rdma_fabric_retry_later(fabric);
    }
    g_queue_remove(&fabric->connections, connection);
    g_clear_pointer(&connection->source, g_source_destroy);
    g_clear_pointer(&connection->peer.writer.memory, unmap_ring);
    g_clear_pointer(&connection->peer.reader.memory, unmap_ring);
    close(connection->peer.notify_fd);
    g_free(connection);
}

static void refuse(Fabric *fabric, const char *reason)
{
    rdma_fabric_lock(fabric);
    fabric->ops->peer_refused(fabric->owner, reason);
    rdma_fabric_unlock(fabric);
}

/* Returns false. The peer does not know why we close, so we connect again. */
static bool out_of_resources(Fabric *fabric)
{
    refuse(fabric, "QEMU is short of memory or descriptors");
    rdma_fabric_retry_later(fabric);
    return false;
}

static bool send_hello(Connection *connection)
{
    Hello hello = our_hello;
    OneDescriptor control = {
        .header = { .cmsg_len = CMSG_LEN(sizeof(int)),
                    .cmsg_level = SOL_SOCKET,
                    .cmsg_type = SCM_RIGHTS },
    };
    struct msghdr message = {
        .msg_iov = &(struct iovec){ &hello, sizeof(hello) },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof(control),
    };
    int ring = memfd_create("pvrdma-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool made, sent;

    if (ring < 0) {
        return out_of_resources(connection->fabric);
    }
    memcpy(hello.mac, connection->own_mac, sizeof(hello.mac));
    memcpy(CMSG_DATA(&control.header), &ring, sizeof(ring));
    made =
        !ftruncate(ring, sizeof(FabricMemory)) &&
        !fcntl(ring, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) &&
        (connection->peer.writer.memory = map_ring(ring));
    sent =
        made && sendmsg(connection->peer.notify_fd, &message, MSG_NOSIGNAL) > 0;
    close(ring);
    return made ? sent : out_of_resources(connection->fabric);
}

/* The buffer's padding has room for a second one, which must not leak. */
static int take_descriptor(struct msghdr *message)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    int fds[sizeof(OneDescriptor) / sizeof(int)];
    size_t count;

    if (!header || header->cmsg_level != SOL_SOCKET ||
        header->cmsg_type != SCM_RIGHTS) {
        return -1;
    }
    count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(fds, CMSG_DATA(header), count * sizeof(int));
    for (size_t i = 1; i < count; i++) {
        close(fds[i]);
    }
    return count ? fds[0] : -1;
}

static bool receive_hello(Connection *connection)
{
    Hello hello;
    OneDescriptor control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){ &hello, sizeof(hello) },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof(control),
    };
    ssize_t got =
        recvmsg(connection->peer.notify_fd, &message, MSG_CMSG_CLOEXEC);
    int ring = got >= 0 ? take_descriptor(&message) : -1;

    if (got == sizeof(hello) && ring >= 0 && hello.version >= VERSION &&
        !memcmp(hello.magic, our_hello.magic, sizeof(hello.magic)) &&
        memcmp(hello.mac, connection->own_mac, RDMA_MAC_BYTES) != 0 &&
        (!connection->outgoing ||
         !memcmp(hello.mac, connection->peer.mac, RDMA_MAC_BYTES)) &&
        is_safe_to_map(ring)) {
        memcpy(connection->peer.mac, hello.mac, RDMA_MAC_BYTES);
        connection->peer.reader.memory = map_ring(ring);
        if (!connection->peer.reader.memory) {
            out_of_resources(connection->fabric);
        }
    } else if (got > 0) {
        refuse(connection->fabric, "it is not a pvrdma device");
    }
    if (ring >= 0) {
        close(ring);
    }
    return connection->peer.reader.memory;
}

static Connection *find(const Fabric *fabric, const uint8_t *mac,
                        const Connection *except)
{
    for (GList *link = fabric->connections.head; link; link = link->next) {
        Connection *connection = link->data;

        if (!memcmp(connection->peer.mac, mac, RDMA_MAC_BYTES) &&
            connection != except) {
            return connection;
        }
    }
    return NULL;
}

bool rdma_fabric_is_connected(const Fabric *fabric, const uint8_t *mac)
{
    return find(fabric, mac, NULL);
}

/* If two VMs connect to each other at once, both keep the lower MAC's. */
static bool started_by_lower_mac(const Connection *connection)
{
    return connection->outgoing ==
           (memcmp(connection->own_mac, connection->peer.mac, RDMA_MAC_BYTES) <
            0);
}

static bool establish(Connection *connection)
{
    Fabric *fabric = connection->fabric;
    Connection *other = find(fabric, connection->peer.mac, connection);

    if ((other && started_by_lower_mac(other) &&
         !started_by_lower_mac(connection)) ||
        (!connection->outgoing && !send_hello(connection))) {
        return false;
    }
    if (other) {
        close_connection(other);
    }
    rdma_fabric_lock(fabric);
    connection->established =
        fabric->ops->add_peer(fabric->owner, &connection->peer);
    if (connection->established) {
        g_ptr_array_add(fabric->peers, &connection->peer);
    }
    rdma_fabric_unlock(fabric);
    return connection->established || out_of_resources(fabric);
}

/* Returns false at the end of the stream. */
static bool read_notification(int fd)
{
    char notify_fd;
    ssize_t got = recv(fd, &notify_fd, sizeof(notify_fd), 0);

    return got > 0 || (got < 0 && errno == EAGAIN);
}

static gboolean readable(int fd, GIOCondition condition G_GNUC_UNUSED,
                         void *opaque)
{
    Connection *connection = opaque;
    Fabric *fabric = connection->fabric;
    bool alive = connection->established ?
                     read_notification(fd) :
                     receive_hello(connection) && establish(connection);

    if (!alive) {
        close_connection(connection);
    }
    rdma_fabric_work(fabric);
    return G_SOURCE_CONTINUE;
}

void rdma_fabric_connect(Fabric *fabric, int fd, const uint8_t *connected_to)
{
    Connection *connection;

    if (fabric->connections.length == FABRIC_MAX_PEERS) {
        refuse(fabric, "there are too many");
        close(fd);
        return;
    }
    connection = g_try_new0(Connection, 1);
    if (!connection) {
        out_of_resources(fabric);
        close(fd);
        return;
    }
    connection->fabric = fabric;
    connection->peer.notify_fd = fd;
    connection->outgoing = connected_to;
    if (connected_to) {
        memcpy(connection->peer.mac, connected_to, RDMA_MAC_BYTES);
    }
    rdma_fabric_lock(fabric);
    memcpy(connection->own_mac, fabric->mac, RDMA_MAC_BYTES);
    rdma_fabric_unlock(fabric);
    if (connected_to && !send_hello(connection)) {
        close_connection(connection);
        return;
    }
    g_queue_push_tail(&fabric->connections, connection);
    connection->source =
        rdma_loop_watch(&fabric->loop, fd, readable, connection);
}

void rdma_fabric_disconnect(Fabric *fabric, bool all)
{
    for (GList *link = fabric->connections.head, *next; link; link = next) {
        Connection *connection = link->data;
        bool failed;

        next = link->next;
        rdma_fabric_lock(fabric);
        failed = rdma_fabric_peer_has_failed(&connection->peer);
        rdma_fabric_unlock(fabric);
        if (all || failed) {
            close_connection(connection);
        }
    }
}
