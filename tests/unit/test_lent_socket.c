/*
 * The engine on a netdev's descriptor. Each socket here is one that blocks.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <unistd.h>

#include "fixture.h"

#define TEST_GROUP "lent_socket"

static Pair *lend(int type, int *ends)
{
    Pair *p;

    sim_properties.engine = true;
    p = pair_new((Setup){ 0 });
    sim_lend_sockets(p->sim, type, ends);
    /* Less than a path's window. */
    g_assert_no_errno(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF,
                                 &(int){ 32768 }, sizeof(int)));
    return p;
}

static void finish(Pair *p, const int *ends)
{
    sim_reclaim_sockets(p->sim, ends);
    pair_free(p);
}

NETDEV_TEST(carries_more_than_it_holds_beside_ethernet)
{
    static const uint8_t ethernet[100] = { 0xff, [99] = 7 };

    for (int type = SOCK_STREAM; type <= SOCK_DGRAM; type++) {
        int ends[2];
        Pair *p = lend(type, ends);
        const uint8_t *sent = end_randomise(&p->a);
        GPtrArray *passed = p->b.node->passed;
        Pair *pairs[8];

        for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
            pairs[i] = pair_branch(p);
        }
        for (int i = 0; i < 32; i++) {
            post(&pairs[i % 8]->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE),
                 END_BYTES);
            g_assert_true(pvrdma_send_ethernet(
                p->a.node->pv, &(struct iovec){ (void *)ethernet, 100 }, 1));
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
    Pair *p = lend(SOCK_STREAM, ends);
    g_autoptr(GBytes) unread = NULL;

    g_assert_no_errno(write(ends[1], part, sizeof(part)));
    expect_soon(p->sim,
                recv(ends[0], &(char){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) < 0);
    g_assert_null(pvrdma_reclaim_socket(p->a.node->pv, false));
    unread = pvrdma_reclaim_socket(p->a.node->pv, false);
    g_assert_cmpmem(g_bytes_get_data(unread, NULL), g_bytes_get_size(unread),
                    part, sizeof(part));
    g_assert_true(pvrdma_lend_socket(
        p->a.node->pv,
        &(RdmaSocketConfig){ .kind = RDMA_SOCKET_STREAM, .fd = ends[0] }));
    finish(p, ends);
}

NETDEV_TEST(end_or_impossible_length_is_reported_once)
{
    for (int closes = 0; closes < 2; closes++) {
        int ends[2];
        Pair *p = lend(SOCK_STREAM, ends);

        g_assert_no_errno(closes ? shutdown(ends[1], SHUT_WR) :
                                   write(ends[1], "\xff\xff\xff\xff", 4));
        expect_soon(p->sim, p->a.node->passed->len);
        sim_settle(p->sim);
        g_assert_cmpuint(p->a.node->passed->len, ==, 1);
        g_assert_null(p->a.node->passed->pdata[0]);
        finish(p, ends);
    }
}
