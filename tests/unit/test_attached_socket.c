/*
 * The engine on a netdev's descriptor. Only a tap here does not block.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <unistd.h>

#include "fixture.h"
#include "hw/rdma/roce/roce_offload.h"
#include "hw/rdma/soft/eth/eth_socket.h"
#include "hw/rdma/soft/soft_state.h"

#define TEST_GROUP "attached_socket"

static const RdmaSocketConfig stream = { .kind = RDMA_SOCKET_STREAM };
static const RdmaSocketConfig datagrams = { .kind = RDMA_SOCKET_DATAGRAM };
static const RdmaSocketConfig tap = { .kind = RDMA_SOCKET_TAP,
                                      .header_bytes = ROCE_VIRTIO_HEADER_BYTES,
                                      .takes_gso = true };

/* Less than a path's window, but it holds a GSO frame. */
#define SMALL_BUFFER 33000
#define LARGE_BUFFER 200000

static void set_buffer(const int *ends, int bytes)
{
    g_assert_no_errno(
        setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes)));
}

static Pair *attach(RdmaSocketConfig config, Setup setup, int *ends)
{
    Pair *p;

    sim_properties.engine = true;
    p = pair_new(setup);
    sim_attach_sockets(p->sim, config, ends);
    set_buffer(ends, SMALL_BUFFER);
    return p;
}

static void finish(Pair *p, const int *ends)
{
    sim_detach_sockets(p->sim, ends);
    pair_free(p);
}

NETDEV_TEST(carries_more_than_it_holds_beside_ethernet)
{
    static const uint8_t ethernet[100] = { 0xff, [99] = 7 };
    const struct iovec frame = { (void *)ethernet, sizeof(ethernet) };
    const RdmaSocketConfig configs[] = { stream, datagrams };

    for (size_t kind = 0; kind < G_N_ELEMENTS(configs); kind++) {
        int ends[2];
        Pair *p = attach(configs[kind], (Setup){ 0 }, ends);
        const uint8_t *sent = end_randomise(&p->a);
        GPtrArray *passed = p->b.node->passed;
        bool is_stream = configs[kind].kind == RDMA_SOCKET_STREAM;
        Pair *pairs[8];

        for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
            pairs[i] = pair_branch(p);
        }
        /* The host writes its NIC's datagrams itself. */
        for (int i = 0; !is_stream && i < 32; i++) {
            g_assert_no_errno(writev(ends[0], &frame, 1));
        }
        for (int i = 0; i < 32; i++) {
            post(&pairs[i % 8]->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE),
                 END_BYTES);
            g_assert_cmpint(pvrdma_port_transmit(p->a.node->pv, &frame, 1, 0),
                            ==, is_stream);
        }
        g_assert_cmpuint(sim_stat(p->a.node, "tx_link_full"), >, 0);
        /* No poll helps, so the engines do all of it. */
        expect_soon(p->sim,
                    ring_count(&p->a.send_cq->ring) == 32 && passed->len == 32);
        for (int i = 0; i < 32; i++) {
            expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
            g_assert_cmpmem(g_bytes_get_data(passed->pdata[i], NULL),
                            g_bytes_get_size(passed->pdata[i]), ethernet, 100);
        }
        expect_bytes(p->b.mr, 0, sent, END_BYTES);
        finish(p, ends);
    }
}

NETDEV_TEST(goes_back_when_idle_with_the_part_of_a_frame)
{
    static const uint8_t part[] = { 0, 0, 0, 100, 1, 2, 3 };
    int ends[2];
    Pair *p = attach(stream, (Setup){ 0 }, ends);
    g_autoptr(GBytes) unread = NULL;

    g_assert_no_errno(write(ends[1], part, sizeof(part)));
    expect_soon(p->sim,
                recv(ends[0], &(char){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) < 0);
    g_assert_null(pvrdma_port_detach(p->a.node->pv, false));
    unread = pvrdma_port_detach(p->a.node->pv, false);
    g_assert_cmpmem(g_bytes_get_data(unread, NULL), g_bytes_get_size(unread),
                    part, sizeof(part));
    g_assert_true(pvrdma_port_attach(
        p->a.node->pv,
        &(RdmaSocketConfig){ .kind = RDMA_SOCKET_STREAM, .fd = ends[0] }));
    finish(p, ends);
}

NETDEV_TEST(end_or_impossible_length_is_reported_once)
{
    for (int closes = 0; closes < 2; closes++) {
        int ends[2];
        Pair *p = attach(stream, (Setup){ 0 }, ends);

        g_assert_no_errno(closes ? shutdown(ends[1], SHUT_WR) :
                                   write(ends[1], "\xff\xff\xff\xff", 4));
        expect_soon(p->sim, p->a.node->passed->len);
        sim_settle(p->sim);
        g_assert_cmpuint(p->a.node->passed->len, ==, 1);
        g_assert_null(p->a.node->passed->pdata[0]);
        finish(p, ends);
    }
}

/* From pieces at odd places, and back to others with a READ. */
static void move_checked(Pair *p, uint32_t length)
{
    const uint8_t *sent = end_randomise(&p->a);
    uint32_t first = length / 3, gap = (END_BYTES - length) / 2;
    PvrdmaSge pieces[] = { mr_sge(p->a.mr, gap, first),
                           mr_sge(p->a.mr, 2 * gap + first, length - first) };
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);

    wqe.num_sge = G_N_ELEMENTS(pieces);
    qp_post_send(p->a.qp, wqe, pieces);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, sent + gap, first);
    expect_bytes(p->b.mr, first, sent + (size_t)2 * gap + first,
                 length - first);
    sent = end_randomise(&p->b);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), length);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->a.mr, 0, sent, length);
}

NETDEV_TEST(gso_frames_of_any_length)
{
    for (int i = 0; i < 8; i++) {
        int ends[2];
        Pair *p = attach(tap,
                         (Setup){ .mtu = i & 1 ? 1024 : 4096,
                                  .gid = i >> 1 & 1,
                                  .kernel = i & 4,
                                  .max_sge = 2 },
                         ends);

        for (uint32_t length = 3; length <= END_BYTES; length += 4099) {
            move_checked(p, length);
        }
        g_assert_cmpuint(sim_stat(p->a.node, "rx_super_packets"), >, 10);
        g_assert_cmpuint(sim_stat(p->b.node, "rx_super_packets"), >, 10);
        expect_stat(&p->a, "rx_drop_icrc", 0);
        expect_stat(&p->b, "rx_drop_icrc", 0);
        finish(p, ends);
    }
}

#define LONG_MTU 2048
#define LONG_BYTES (1024 * LONG_MTU)

/* Returns what it sends. */
static const uint8_t *post_long_write(Pair *p)
{
    uint8_t *data = sim_alloc(p->sim, LONG_BYTES);

    fill_random(p->sim, data, LONG_BYTES);
    mr_write(p->a.mr, 0, data, LONG_BYTES);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), LONG_BYTES);
    return data;
}

/* The clock and the engines stand still, so the windows are always the same. */
static void complete_by_polling(Pair *p)
{
    PvrdmaCqe cqe;

    for (int polls = 0; !cq_poll(p->a.send_cq, &cqe); polls++) {
        g_assert_cmpint(polls, <, 1000);
        g_assert_false(cq_poll(p->b.recv_cq, &cqe));
    }
    g_assert_cmpuint(cqe.status, ==, PVRDMA_STATUS_SUCCESS);
}

static Pair *attach_with_grown_window(int *ends)
{
    Pair *p;

    sim_properties.stopped_clock = true;
    p = attach(tap, (Setup){ .mtu = LONG_MTU }, ends);
    set_buffer(ends, LARGE_BUFFER);
    p->a.mr = mr_new(p->a.owner, LONG_BYTES, 0, ALL_RIGHTS);
    p->b.mr = mr_new(p->b.owner, LONG_BYTES, 0, ALL_RIGHTS);
    post_long_write(p);
    complete_by_polling(p);
    return p;
}

NETDEV_TEST(lone_sender_on_a_tap_asks_for_few_acks)
{
    int ends[2];
    Pair *p = attach_with_grown_window(ends);
    uint64_t before = sim_stat(p->b.node, "tx_acks");
    const uint8_t *sent;

    /* Packets that arrive together would share an ACK anyway. */
    set_buffer(ends, SMALL_BUFFER);
    sent = post_long_write(p);
    complete_by_polling(p);
    expect_bytes(p->b.mr, 0, sent, LONG_BYTES);
    g_assert_cmpuint(sim_stat(p->b.node, "tx_acks") - before, <=, 8);
    finish(p, ends);
}

NETDEV_TEST(long_turn_ends_early_for_another_qp)
{
    int ends[2];
    Pair *p = attach_with_grown_window(ends), *other = pair_branch(p);
    uint64_t before = sim_stat(p->a.node, "tx_packets");
    const uint8_t *sent = post_long_write(p);
    uint64_t gone = sim_stat(p->a.node, "tx_packets") - before;
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);

    g_assert_cmpuint(gone % 128, >, 0);
    g_assert_cmpuint(gone % 128, <, 64);
    /* The long WRITE covers this one only if this one arrives first. */
    wqe.wr.rdma.remote_addr += (gone + 33) * LONG_MTU;
    post(&other->a, wqe, 64);
    complete_by_polling(p);
    complete_by_polling(p);
    expect_bytes(p->b.mr, 0, sent, LONG_BYTES);
    finish(p, ends);
}

NETDEV_TEST(rules_reach_each_packet_on_a_tap)
{
    int ends[2];
    Pair *p = attach(tap, (Setup){ .max_sge = 2 }, ends);

    add_rule(&p->a, "ecn after=3 count=1");
    move_checked(p, END_BYTES);
    expect_stat(&p->b, "rx_congestion_marks", 1);
    add_rule(&p->a, "corrupt after=3 count=1");
    move_checked(p, END_BYTES);
    expect_stat(&p->b, "rx_drop_icrc", 1);
    finish(p, ends);
}

#define RACES 20000

typedef struct Race {
    SoftEth *eth;
    int arrivals; /* atomic */
} Race;

static void meet(Race *race, int meeting)
{
    g_atomic_int_inc(&race->arrivals);
    for (int spins = 0; g_atomic_int_get(&race->arrivals) < 2 * meeting;
         spins++) {
        if (spins > 2000) {
            g_thread_yield();
        }
    }
}

static void *enable_notify_each_time(void *opaque)
{
    Race *race = opaque;

    for (int i = 0; i < RACES; i++) {
        meet(race, 2 * i + 1);
        rdma_soft_socket_enable_notify(race->eth, true);
        meet(race, 2 * i + 2);
    }
    return NULL;
}

/* The test holds the device lock, so the real engine stays out of it. */
NETDEV_TEST(stays_active_for_a_sender_that_races_with_enable_notify)
{
    int ends[2];
    Pair *p = attach(stream, (Setup){ 0 }, ends);
    Race race = { &rdma_soft_of(sim_device(p->a.node))->eth, 0 };
    SoftLink *link = &race.eth->link;
    GThread *engine = g_thread_new("engine", enable_notify_each_time, &race);

    for (int i = 0; i < RACES; i++) {
        meet(&race, 2 * i + 1);
        for (int delay = i % 64; delay; delay--) {
            __asm__ volatile("");
        }
        RDMA_STORE(link->senders, 1);
        link->ops->activate(link);
        meet(&race, 2 * i + 2);
        g_assert_true(race.eth->socket.active);
        RDMA_STORE(link->senders, 0);
    }
    g_thread_join(engine);
    finish(p, ends);
}
