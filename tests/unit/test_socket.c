/*
 * Datagram sockets without a device: UNIX ones, and UDP's offloads.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <netinet/in.h>
#include <unistd.h>

#include "fixture.h"
#include "hw/rdma/netio/rdma_socket.h"

#define TEST_GROUP "socket"
#define LONGEST 4200

/* Its frames have a number, and then bytes that follow from that. */
typedef struct Station {
    RdmaSocket socket;
    uint32_t sent;
    uint32_t received;
} Station;

static size_t length_of(uint32_t number)
{
    return number / 150 % 3 == 0 ? LONGEST :
           number / 150 % 3 == 1 ? 64 :
                                   60 + number * 2654435761U % (LONGEST - 60);
}

static size_t make_frame(uint8_t *frame, uint32_t number)
{
    for (size_t i = 0; i < length_of(number); i++) {
        frame[i] = number + i;
    }
    memcpy(frame, &number, sizeof(number));
    return length_of(number);
}

static void check_frame(void *opaque, uint8_t *frame, size_t len)
{
    Station *station = opaque;
    uint8_t expected[LONGEST];
    size_t expected_len = make_frame(expected, station->received++);

    g_assert_cmpmem(frame, len, expected, expected_len);
}

static void attach(Station *station, int fd)
{
    g_assert_true(rdma_socket_init(
        &station->socket,
        &(RdmaSocketConfig){ .kind = RDMA_SOCKET_DATAGRAM, .fd = fd }));
}

static void send_frames(Station *station, uint32_t count)
{
    for (uint8_t *frame;
         count && (frame = rdma_socket_next_frame(&station->socket)); count--) {
        rdma_socket_queue(&station->socket, make_frame(frame, station->sent++));
    }
    rdma_socket_flush(&station->socket);
}

static void receive(Station *station)
{
    g_assert_true(rdma_socket_receive(&station->socket, check_frame, station));
}

static bool is_ready(const Station *station)
{
    struct pollfd news = {
        station->socket.config.fd,
        POLLIN | (rdma_socket_unsent(&station->socket) ? POLLOUT : 0), 0
    };

    return poll(&news, 1, 0);
}

/* Only as the engine would, when its descriptor says so. */
static void settle(Station *two)
{
    while (is_ready(&two[0]) || is_ready(&two[1])) {
        for (int i = 0; i < 2; i++) {
            if (is_ready(&two[i])) {
                receive(&two[i]);
                rdma_socket_flush(&two[i].socket);
            }
        }
    }
    g_assert_cmpuint(two[0].received, ==, two[1].sent);
    g_assert_cmpuint(two[1].received, ==, two[0].sent);
}

static unsigned descriptors_before;

static void connect_unix(Station *two)
{
    int ends[2];

    descriptors_before = count_descriptors();
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    attach(&two[0], ends[0]);
    attach(&two[1], ends[1]);
}

static void connect_udp(Station *two)
{
    struct sockaddr_in addresses[2];
    int ends[2];

    descriptors_before = count_descriptors();
    for (int i = 0; i < 2; i++) {
        addresses[i] = (struct sockaddr_in){
            AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 }
        };
        ends[i] = socket(AF_INET, SOCK_DGRAM, 0);
        g_assert_no_errno(
            bind(ends[i], (void *)&addresses[i], sizeof(*addresses)));
        g_assert_no_errno(getsockname(ends[i], (void *)&addresses[i],
                                      &(socklen_t){ sizeof(*addresses) }));
    }
    for (int i = 0; i < 2; i++) {
        g_assert_no_errno(
            connect(ends[i], (void *)&addresses[!i], sizeof(*addresses)));
        attach(&two[i], ends[i]);
    }
}

static void disconnect(Station *two)
{
    for (int i = 0; i < 2; i++) {
        rdma_socket_destroy(&two[i].socket);
        close(two[i].socket.config.fd);
    }
    g_assert_cmpuint(count_descriptors(), ==, descriptors_before);
}

static void reclaim(Station *station)
{
    rdma_socket_drain(&station->socket, check_frame, station);
    rdma_socket_destroy(&station->socket);
}

/* As QEMU does while the socket is detached, or any other program. */
static void read_plainly(Station *station, uint32_t until)
{
    uint8_t frame[RDMA_SOCKET_MAX_FRAME];

    while (station->received < until) {
        ssize_t got = recv(station->socket.config.fd, frame, sizeof(frame), 0);

        g_assert_no_errno(got);
        check_frame(station, frame, got);
    }
}

NETDEV_TEST(unix_datagrams_keep_their_order_under_load)
{
    for (guint32 seed = 0; seed < 20; seed++) {
        g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
        Station two[2] = { 0 };

        connect_unix(two);
        for (int step = 0; step < 60; step++) {
            Station *station = &two[g_rand_boolean(rand)];

            if (g_rand_int_range(rand, 0, 3)) {
                send_frames(station, g_rand_int_range(rand, 0, 90));
            } else {
                receive(station);
            }
        }
        settle(two);
        disconnect(two);
    }
}

/* `disconnect` counts the descriptors. */
NETDEV_TEST(peers_descriptor_is_discarded)
{
    Station two[2] = { 0 };
    uint8_t frame[LONGEST];
    union {
        struct cmsghdr header;
        uint8_t space[CMSG_SPACE(sizeof(int))];
    } control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
    struct iovec iov = { frame, make_frame(frame, two[0].sent++) };

    connect_unix(two);
    memcpy(CMSG_DATA(&control.header), &(int){ STDERR_FILENO }, sizeof(int));
    g_assert_no_errno(
        sendmsg(two[0].socket.config.fd,
                &(struct msghdr){ .msg_iov = &iov,
                                  .msg_iovlen = 1,
                                  .msg_control = &control,
                                  .msg_controllen = sizeof(control) },
                0));
    settle(two);
    disconnect(two);
}

NETDEV_TEST(udp_batches_arrive_as_their_frames)
{
    Station two[2] = { 0 };
    uint8_t joined[RDMA_SOCKET_MAX_FRAME];

    connect_udp(two);
    send_frames(&two[0], 10);
    g_assert_cmpint(
        recv(two[1].socket.config.fd, joined, sizeof(joined), MSG_PEEK), ==,
        (ssize_t)10 * LONGEST);
    for (int i = 0; i < 30; i++) {
        send_frames(&two[i % 2], 23);
        settle(two);
    }
    send_frames(&two[0], 20);
    reclaim(&two[1]);
    g_assert_cmpuint(two[1].received, ==, two[0].sent);
    for (int i = 0; i < 40; i++) {
        send_frames(&two[0], 13);
        read_plainly(&two[1], two[0].sent);
    }
    attach(&two[1], two[1].socket.config.fd);
    disconnect(two);
}

/* The kernel refuses these runs as it does those that exceed a route's MTU. */
NETDEV_TEST(udp_goes_singly_where_batches_are_refused)
{
    Station two[2] = { 0 };

    connect_udp(two);
    g_assert_no_errno(setsockopt(two[0].socket.config.fd, SOL_SOCKET,
                                 SO_NO_CHECK, &(int){ 1 }, sizeof(int)));
    for (int i = 0; i < 40; i++) {
        send_frames(&two[0], 13);
        settle(two);
    }
    g_assert_cmpuint(two[0].socket.longest_segment, <, 64);
    disconnect(two);
}
