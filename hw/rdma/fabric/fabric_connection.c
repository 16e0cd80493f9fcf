/*
 * The socket between two VMs on the same-host link.
 *
 * Each end sends one hello message, with the memfd of the rings that it will
 * write. If both copy once, each then sends a byte with the files of its RAM.
 * From then on a byte wakes the peer, and closing the socket ends the link.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fabric_connection.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "fabric_group.h"

#define VERSION 2
/* Not flag 1: a peer that sets it may copy bytes after their revocation. */
#define HELLO_COPIES_ONCE 2
#define RINGS_BYTES (FABRIC_RINGS * sizeof(FabricMemory))
#define LAST_RECEIVE_US 100000

/* Every version starts with the magic and its number. */
typedef struct Hello {
    char magic[8];
    uint16_t version;
    uint8_t mac[RDMA_MAC_BYTES];
    uint32_t flags;
} Hello;

static const Hello our_hello = { "pvrdma", VERSION, { 0 }, 0 };

typedef struct Connection {
    FabricPeer peer; /* first; its MAC is zero until we know it */
    Fabric *fabric;
    RdmaWatch socket;
    bool outgoing;
    bool in_group;
    uint8_t own_mac[RDMA_MAC_BYTES];
    bool established; /* the owner knows of the peer */
} Connection;

/* What the peer wrote before it left still counts: its last ACKs, say. */
static void drain_peer(Fabric *fabric, FabricPeer *peer)
{
    int64_t deadline = g_get_monotonic_time() + LAST_RECEIVE_US;

    while (!fabric->ops->drain(peer) && g_get_monotonic_time() < deadline) {
        rdma_fabric_unlock(fabric);
        g_usleep(G_TIME_SPAN_MILLISECOND);
        rdma_fabric_lock(fabric);
    }
}

static void unmap(void *memory, size_t bytes)
{
    if (memory) {
        munmap(memory, bytes);
    }
}

static void close_connection(Connection *connection)
{
    Fabric *fabric = connection->fabric;
    FabricPeer *peer = &connection->peer;

    if (connection->established) {
        rdma_fabric_lock(fabric);
        drain_peer(fabric, peer);
        fabric->ops->remove_peer(peer);
        rdma_fabric_unlock(fabric);
        rdma_fabric_retry_later(fabric);
    }
    g_queue_remove(&fabric->connections, connection);
    unmap(peer->writers[0].memory, RINGS_BYTES);
    unmap(peer->readers[0].memory, RINGS_BYTES);
    for (size_t i = 0; i < peer->ram_files; i++) {
        unmap(peer->ram[i].iov_base, peer->ram[i].iov_len);
    }
    rdma_epoll_close(fabric->epoll, &connection->socket);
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
    refuse(fabric, "this process is short of memory or descriptors");
    rdma_fabric_retry_later(fabric);
    return false;
}

static bool offers_one_copy(const Connection *connection)
{
    return connection->in_group || connection->fabric->copies_once;
}

static bool send_hello(Connection *connection)
{
    int rings = memfd_create("pvrdma-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    FabricMemory *memory = NULL;
    Hello hello = our_hello;
    bool sent;

    if (rings < 0) {
        return out_of_resources(connection->fabric);
    }
    memcpy(hello.mac, connection->own_mac, sizeof(hello.mac));
    hello.flags = offers_one_copy(connection) ? HELLO_COPIES_ONCE : 0;
    if (!ftruncate(rings, RINGS_BYTES) &&
        !fcntl(rings, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)) {
        memory = rdma_fabric_map(rings, RINGS_BYTES, true);
    }
    for (int ring = 0; memory && ring < FABRIC_RINGS; ring++) {
        connection->peer.writers[ring].memory = &memory[ring];
    }
    sent = memory &&
           rdma_fabric_send_files(connection->socket.fd, &hello, sizeof(hello),
                                  &(FabricFiles){ { rings }, 1 });
    close(rings);
    return memory ? sent : out_of_resources(connection->fabric);
}

static bool is_pvrdma(const Hello *hello)
{
    return !memcmp(hello->magic, our_hello.magic, sizeof(hello->magic));
}

static bool hello_is_valid(const Connection *connection, const Hello *hello,
                           ssize_t len)
{
    return len == sizeof(*hello) && is_pvrdma(hello) &&
           hello->version == VERSION &&
           memcmp(hello->mac, connection->own_mac, RDMA_MAC_BYTES) != 0 &&
           (connection->in_group ||
            !rdma_fabric_group_has(connection->fabric, hello->mac)) &&
           (!connection->outgoing ||
            !memcmp(hello->mac, connection->peer.mac, RDMA_MAC_BYTES));
}

static bool receive_hello(Connection *connection)
{
    FabricPeer *peer = &connection->peer;
    FabricMemory *memory = NULL;
    Hello hello = { 0 };
    FabricFiles files;
    ssize_t got = rdma_fabric_receive_files(connection->socket.fd, &hello,
                                            sizeof(hello), &files);

    if (hello_is_valid(connection, &hello, got) && files.count &&
        rdma_fabric_safe_bytes(files.fds[0]) >= RINGS_BYTES) {
        memcpy(peer->mac, hello.mac, RDMA_MAC_BYTES);
        connection->peer.copies_once =
            offers_one_copy(connection) && hello.flags & HELLO_COPIES_ONCE;
        memory = rdma_fabric_map(files.fds[0], RINGS_BYTES, true);
        if (!memory) {
            out_of_resources(connection->fabric);
        }
    } else if (is_pvrdma(&hello) && hello.version != VERSION) {
        refuse(connection->fabric, "it has another version of the same-host "
                                   "link, so RDMA to it uses the netdev");
    } else if (got > 0) {
        refuse(connection->fabric, "it is not a pvrdma device");
    }
    for (unsigned ring = 0; memory && ring < FABRIC_RINGS; ring++) {
        peer->readers[ring].memory = &memory[ring];
    }
    rdma_fabric_close_files(&files);
    return memory;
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
    Connection *other = (Connection *)rdma_fabric_find(
        fabric, connection->peer.mac, &connection->peer);

    if ((other && started_by_lower_mac(other) &&
         !started_by_lower_mac(connection)) ||
        (!connection->outgoing && !send_hello(connection))) {
        return false;
    }
    if (other) {
        close_connection(other);
    }
    rdma_fabric_lock(fabric);
    /* If this fails, the peer never reports the files mapped, and we copy. */
    if (connection->peer.copies_once) {
        rdma_fabric_send_files(connection->socket.fd, "", 1,
                               fabric->ops->ram_to_share(fabric->owner));
    }
    connection->established =
        fabric->ops->add_peer(fabric->owner, &connection->peer);
    rdma_fabric_unlock(fabric);
    return connection->established || out_of_resources(fabric);
}

/* The peer's descriptors name only the files that we report as mapped. */
static void map_ram(Connection *connection, const FabricFiles *files)
{
    FabricPeer *peer = &connection->peer;

    rdma_fabric_lock(connection->fabric);
    for (; peer->ram_files < files->count; peer->ram_files++) {
        int fd = files->fds[peer->ram_files];
        struct iovec *ram = &peer->ram[peer->ram_files];

        ram->iov_len = rdma_fabric_safe_bytes(fd);
        ram->iov_base = rdma_fabric_map(fd, ram->iov_len, false);
        if (!ram->iov_base) {
            break;
        }
    }
    RDMA_STORE(peer->readers[FABRIC_BULK].memory->ram_files, peer->ram_files);
    rdma_fabric_unlock(connection->fabric);
}

/* Returns false at the end of the stream. */
static bool read_notification(Connection *connection)
{
    FabricFiles files;
    ssize_t got = rdma_fabric_receive_files(connection->socket.fd, &(char){ 0 },
                                            1, &files);
    bool alive = got > 0 || (got < 0 && errno == EAGAIN);

    if (files.count && connection->peer.copies_once &&
        !connection->peer.ram_files) {
        map_ram(connection, &files);
    }
    rdma_fabric_close_files(&files);
    connection->fabric->ops->notified(&connection->peer);
    return alive;
}

static void readable(void *opaque)
{
    Connection *connection = opaque;

    if (connection->established ?
            !read_notification(connection) :
            !receive_hello(connection) || !establish(connection)) {
        close_connection(connection);
    }
}

void rdma_fabric_connect(Fabric *fabric, int fd, const uint8_t *connected_to,
                         bool in_group)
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
    connection->socket = (RdmaWatch){ fd, readable, connection };
    connection->peer.notify_fd = fd;
    connection->outgoing = connected_to;
    connection->in_group = in_group;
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
    if (!rdma_epoll_control(fabric->epoll, EPOLL_CTL_ADD, &connection->socket,
                            EPOLLIN)) {
        out_of_resources(fabric);
        close_connection(connection);
    }
}

void rdma_fabric_disconnect(Fabric *fabric, bool all)
{
    for (GList *link = fabric->connections.head, *next; link; link = next) {
        Connection *connection = link->data;

        next = link->next;
        if (all || rdma_fabric_peer_has_failed(&connection->peer)) {
            close_connection(connection);
        }
    }
}
