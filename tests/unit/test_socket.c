/*
 * Datagram sockets without a device: the bypass, and UDP's offloads.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <netinet/in.h>
#include <unistd.h>

#include "fixture.h"
#include "hw/rdma/util/rdma_socket.h"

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

static void lend(Station *station, int fd)
{
    g_assert_true(rdma_socket_init(
        &station->socket, &(RdmaSocketConfig){ .kind = RDMA_SOCKET_DATAGRAM,
                                               .fd = fd,
                                               .may_bypass = true }));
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
    struct pollfd news = rdma_socket_poll(&station->socket,
                                          rdma_socket_unsent(&station->socket));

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

static void expect_bypass(Station *two, bool open)
{
    for (int i = 0; i < 6; i++) {
        send_frames(&two[i % 2], 1);
        settle(two);
    }
    g_assert_cmpint(two[0].socket.bypass->accepted, ==, open);
    g_assert_cmpint(two[1].socket.bypass->accepted, ==, open);
}

static unsigned descriptors_before;

static void connect_unix(Station *two)
{
    int ends[2];

    descriptors_before = count_descriptors();
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    lend(&two[0], ends[0]);
    lend(&two[1], ends[1]);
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
        lend(&two[i], ends[i]);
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

/* As QEMU does between loans, or any other program. */
static void read_plainly(Station *station, uint32_t until)
{
    uint8_t frame[RDMA_SOCKET_MAX_FRAME];

    while (station->received < until) {
        ssize_t got = recv(station->socket.config.fd, frame, sizeof(frame), 0);

        g_assert_no_errno(got);
        check_frame(station, frame, got);
    }
}

NETDEV_TEST(bypass_keeps_the_order_under_load)
{
    for (guint32 seed = 0; seed < 20; seed++) {
        g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
        /* With short frames first, many datagrams wait as it opens. */
        Station two[2] = { { .sent = 150, .received = 150 },
                           { .sent = 150, .received = 150 } };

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
        expect_bypass(two, true);
        disconnect(two);
    }
}

NETDEV_TEST(end_of_a_loan_loses_nothing_and_others_see_plain_datagrams)
{
    Station two[2] = { 0 };

    connect_unix(two);
    for (int round = 0; round < 4; round++) {
        Station *sender = &two[round % 2], *receiver = &two[!(round % 2)];

        expect_bypass(two, true);
        send_frames(sender, 70);
        g_assert_cmpuint(rdma_socket_unsent(&sender->socket), ==, 0);
        reclaim(receiver);
        g_assert_cmpuint(receiver->received, ==, sender->sent);
        for (int i = 0; i < 5; i++) {
            send_frames(sender, 5);
            read_plainly(receiver, sender->sent);
        }
        g_assert_cmpint(sender->socket.bypass->out.fd, ==, -1);
        lend(receiver, receiver->socket.config.fd);
    }
    disconnect(two);
}

NETDEV_TEST(suspended_end_takes_only_datagrams)
{
    Station two[2] = { 0 };

    connect_unix(two);
    for (int i = 0; i < 2; i++) {
        expect_bypass(two, true);
        rdma_bypass_suspend(two[i].socket.bypass, true);
        expect_bypass(two, false);
        rdma_bypass_suspend(two[i].socket.bypass, false);
    }
    expect_bypass(two, true);
    disconnect(two);
}

static void offer(Station *two, const int *fds, size_t count)
{
    uint8_t frame[LONGEST];
    RdmaControl control = { .header = { CMSG_LEN(count * sizeof(int)),
                                        SOL_SOCKET, SCM_RIGHTS } };
    struct iovec iov = { frame, make_frame(frame, two[0].sent++) };

    memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
    g_assert_no_errno(
        sendmsg(two[0].socket.config.fd,
                &(struct msghdr){ .msg_iov = &iov,
                                  .msg_iovlen = 1,
                                  .msg_control = &control,
                                  .msg_controllen = sizeof(control) },
                0));
    settle(two);
}

NETDEV_TEST(bad_offers_are_refused)
{
    int bad[][2] = { { -1, -1 },
                     { -1, -1 },
                     { socket(AF_UNIX, SOCK_SEQPACKET, 0),
                       socket(AF_INET, SOCK_DGRAM, 0) } };
    Station two[2] = { 0 };

    g_assert_no_errno(pipe(bad[0]));
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, bad[1]));
    connect_unix(two);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        offer(two, &bad[i][1], 1);
        offer(two, bad[i], 2);
        g_assert_cmpint(two[1].socket.bypass->in.fd, ==, -1);
    }
    expect_bypass(two, true);
    disconnect(two);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        close(bad[i][0]);
        close(bad[i][1]);
    }
}

NETDEV_TEST(bad_batch_closes_only_the_bypass)
{
    static const struct {
        uint32_t says;
        size_t bytes;
    } cases[] = { { 100, 0 },          { 100, 3 },       { 100, 103 },
                  { UINT32_MAX, 100 }, { 80000, 80004 }, { 100, 100000 } };
    g_autofree uint8_t *batch = g_malloc0(100000);

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Station two[2] = { 0 };

        connect_unix(two);
        expect_bypass(two, true);
        memcpy(batch, &(uint32_t){ htonl(cases[i].says) }, sizeof(uint32_t));
        g_assert_true(
            rdma_bypass_send(two[0].socket.bypass, batch, cases[i].bytes));
        settle(two);
        g_assert_cmpint(two[1].socket.bypass->in.fd, ==, -1);
        send_frames(&two[0], 100);
        settle(two);
        disconnect(two);
    }
}

NETDEV_TEST(udp_runs_arrive_as_their_frames)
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
    lend(&two[1], two[1].socket.config.fd);
    disconnect(two);
}

/* The kernel refuses these runs as it does those that exceed a route's MTU. */
NETDEV_TEST(udp_goes_singly_where_runs_are_refused)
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
