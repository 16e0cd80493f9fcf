/*
 * The same-host link: its rings, and with real threads, its directory.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/mman.h>
#include <sys/un.h>

#include "failing_calls.h"
#include "fixture.h"
#include "hw/rdma/fabric/fabric_peer.h"

#define TEST_GROUP "fabric"
#define HELLO_BYTES 20
#define RINGS_BYTES (FABRIC_RINGS * sizeof(FabricMemory))
#define B_SOCKET "52:54:00:00:00:02"

static void write_and_check(Pair *p)
{
    uint8_t *data = end_randomise(&p->a);

    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, END_BYTES);
}

static void expect_link(Pair *p, const char *counter)
{
    uint64_t before = sim_stat(p->a.node, counter);

    write_and_check(p);
    g_assert_cmpuint(sim_stat(p->a.node, counter) - before, >=, END_BYTES);
}

RINGS_TEST(what_was_in_a_ring_goes_again_at_once)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    p->a.attr.retry_cnt = 0;
    pair_connect(p);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), END_BYTES);
    sim_leave(p->a.node);
    sim_leave(p->b.node);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_stat(&p->a, "timeouts", 0);
    expect_link(p, "tx_bytes");
}

RINGS_TEST(full_ring_holds_back_only_its_peer_and_not_for_ever)
{
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });
    Pair *other = pair_branch(p);

    p->sim->link_capacity = 0;
    for (int i = 0; i < 200; i++) {
        post(&p->a, datagram_to(&p->b, GID_IPV4), 4096);
    }
    g_assert_cmpuint(ring_count(&p->a.qp->sq), >, 50);
    post_recv(&other->a, 1, 100);
    post(&other->a, datagram_to(&other->a, GID_IPV4), 1);
    expect_cqe(p->a.recv_cq, PVRDMA_STATUS_SUCCESS);
    expect_stat(&p->a, "fabric_full", 1);

    sim_run_for(p->sim, 499 * SIM_MS);
    expect_stat(&p->a, "fabric_failures", 0);
    sim_run_for(p->sim, 2 * SIM_MS);
    expect_stat(&p->a, "fabric_failures", 1);
    g_assert_cmpuint(sim_stat(p->a.node, "tx_packets"), >, 0);
}

RINGS_TEST(impossible_rings_end_the_link_only)
{
    static const FabricHeader headers[] = {
        { .packets = 1, .length = FABRIC_BURST_BYTES + 1 },
        { .packets = 1, .length = 100, .data_offset = FABRIC_DATA_BYTES - 99 },
        { .packets = 1, .length = 100, .data_offset = UINT32_MAX },
        { .packets = 0 },
        { .packets = UINT32_MAX },
    };

    for (size_t i = 0; i <= G_N_ELEMENTS(headers); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });

        if (i < G_N_ELEMENTS(headers)) {
            FabricSlot *slot = sim_ring_memory(p->a.node, true)->slots;

            slot->header = headers[i];
            slot->header.stamp = 1;
        } else {
            p->sim->link_capacity = 0;
            sim_ring_memory(p->a.node, false)[FABRIC_BULK].consumed = 1000;
            for (int n = 0; n < 9; n++) {
                post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
            }
            g_assert_true(sim_step(p->sim, 0));
            p->sim->link_capacity = 48;
        }
        sim_settle(p->sim);
        expect_stat(&p->a, "fabric_failures", 1);
        expect_state(&p->a, PVRDMA_STATE_RTS);
        g_assert_null(p->a.node->rings);
    }
}

static Pair *real_pair(char **directory)
{
    *directory = g_dir_make_tmp("fabric-XXXXXX", NULL);
    return pair_new((Setup){ .fabric = *directory });
}

static uint64_t peers_of(const End *end)
{
    return sim_stat(end->node, "fabric_joins") -
           sim_stat(end->node, "fabric_leaves");
}

static void expect_peers(Pair *p, uint64_t count)
{
    sim_settle(p->sim);
    expect_soon(p->sim, peers_of(&p->a) == count && peers_of(&p->b) == count);
}

/* The devices must have removed their sockets. */
static void finish(Pair *p, char *directory)
{
    pair_free(p);
    g_assert_no_errno(g_rmdir(directory));
    g_free(directory);
}

/* As behind an IOMMU. The simulation asserts on any other thread's access. */
NETDEV_TEST(thread_that_may_not_reach_memory_has_the_host_run)
{
    char *directory;
    Pair *p;

    /* So no timeout makes up for a run that the host was not asked for. */
    sim_properties.stopped_clock = true;
    p = real_pair(&directory);
    p->sim->dma_thread = g_thread_self();
    expect_peers(p, 1);
    for (int round = 0; round < 20; round++) {
        const uint8_t *sent = end_randomise(&p->a);

        for (int i = 0; i < 50; i++) {
            post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
        }
        for (int i = 0; i < 50; i++) {
            expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        }
        expect_bytes(p->b.mr, 0, sent, END_BYTES);
    }
    expect_stat(&p->a, "tx_packets", 0);
    finish(p, directory);
}

NETDEV_TEST(listed_only_while_running_with_its_own_mac_and_link)
{
    char *directory;
    Pair *p = real_pair(&directory);
    Pvrdma *b = p->b.node->pv;

    for (int reason = 0; reason < 3; reason++) {
        expect_peers(p, 1);
        expect_link(p, "fabric_tx_bytes");
        p->b.node->link.up = reason != 0;
        p->b.node->link.frames_only = reason == 1;
        pvrdma_set_vm_stopped(b, reason == 2);
        expect_peers(p, 0);
        if (reason == 1) {
            expect_link(p, "tx_bytes");
        }
        p->b.node->link.up = true;
        p->b.node->link.frames_only = false;
        pvrdma_set_vm_stopped(b, false);
    }
    finish(p, directory);
}

/* The wait is longer than any of the device's periodic timers. */
static bool sleeps_for_a_while(Sim *sim)
{
    uint64_t activity = sim->activity;

    sim_run_for(sim, 1200 * SIM_MS);
    return sim->activity == activity;
}

NETDEV_TEST(threads_move_traffic_and_then_sleep)
{
    char *directory;
    Pair *p = real_pair(&directory);

    /* Both call at once, and settle on one call without trying the other. */
    expect_peers(p, 1);
    expect_stat(&p->a, "fabric_joins", 1);
    expect_stat(&p->b, "fabric_joins", 1);
    for (int i = 0; i < 100; i++) {
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), END_BYTES);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    }
    expect_soon(p->sim, ring_count(&p->a.send_cq->ring) == 200);
    expect_soon(p->sim, sleeps_for_a_while(p->sim));
    finish(p, directory);
}

/* After a join, this is false until the peer has mapped the sender's RAM. */
static bool write_is_copied_once(Pair *p)
{
    uint64_t before = sim_stat(p->a.node, "fabric_lent_bytes");

    expect_link(p, "fabric_tx_bytes");
    return sim_stat(p->a.node, "fabric_lent_bytes") - before == END_BYTES;
}

NETDEV_TEST(copies_once_only_if_both_ends_ask)
{
    for (int asking = 1; asking < 4; asking++) {
        char *directory;
        Pair *p;

        sim_properties.copies_once[0] = asking & 1;
        sim_properties.copies_once[1] = asking & 2;
        p = real_pair(&directory);
        expect_peers(p, 1);
        expect_soon(p->sim, write_is_copied_once(p) == (asking == 3));
        if (asking != 3) {
            expect_stat(&p->a, "fabric_lent_bytes", 0);
        }
        finish(p, directory);
    }
}

SHM_TEST(peers_meet_anew_when_ram_comes_or_goes)
{
    char *directory;
    Pair *p = real_pair(&directory);

    expect_peers(p, 1);
    pvrdma_set_ram(p->a.node->pv, NULL, 0, false);
    expect_soon(p->sim, sim_stat(p->b.node, "fabric_joins") == 2);
    expect_peers(p, 1);
    expect_link(p, "fabric_tx_bytes");
    expect_stat(&p->a, "fabric_lent_bytes", 0);
    expect_warning(&p->a, "memory-backend-memfd");

    sim_give_ram(p->a.node);
    expect_soon(p->sim, sim_stat(p->b.node, "fabric_joins") == 3);
    expect_peers(p, 1);
    expect_soon(p->sim, write_is_copied_once(p));
    finish(p, directory);
}

NETDEV_TEST(link_comes_up_whichever_call_fails)
{
    char *directory;
    Pair *p = real_pair(&directory);
    Pvrdma *b = p->b.node->pv;
    unsigned descriptors;
    int nth = 1;

    expect_peers(p, 1);
    descriptors = count_descriptors();
    for (bool reached = true; reached; nth++) {
        pvrdma_set_vm_stopped(b, true);
        expect_peers(p, 0);
        /* The first no longer looks for the second by itself after this. */
        sim_run_for(p->sim, 300 * SIM_MS);
        fail_call(nth);
        pvrdma_set_vm_stopped(b, false);
        expect_peers(p, 1);
        reached = call_failed();
        expect_link(p, "fabric_tx_bytes");
    }
    g_assert_cmpint(nth, >, 10);
    expect_soon(p->sim, count_descriptors() == descriptors);
    finish(p, directory);
}

static struct sockaddr_un address_in(const char *directory, const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    g_snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", directory,
               name);
    return address;
}

static int greet_with(const char *directory, const char *greeting, int ring)
{
    struct sockaddr_un address = address_in(directory, B_SOCKET);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    uint64_t control[CMSG_SPACE(sizeof(int)) / sizeof(uint64_t)] = { 0 };
    struct msghdr message = {
        .msg_iov = &(struct iovec){ (void *)greeting, HELLO_BYTES },
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof(control),
    };

    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)),
        .cmsg_level = SOL_SOCKET,
        .cmsg_type = SCM_RIGHTS,
    };
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &ring, sizeof(ring));
    g_assert_no_errno(connect(fd, (void *)&address, sizeof(address)));
    g_assert_no_errno(sendmsg(fd, &message, 0));
    return fd;
}

NETDEV_TEST(strangers_and_unsafe_rings_are_refused)
{
    static const struct {
        char greeting[HELLO_BYTES];
        uint32_t size;
        int seals;
    } cases[] = {
        { "not ours at all.", RINGS_BYTES, F_SEAL_SHRINK },
        { "pvrdma\0\0\2\0RT\0\0\0\2", RINGS_BYTES, F_SEAL_SHRINK },
        { "pvrdma\0\0\2\0RT\0\0\0\3", RINGS_BYTES, F_SEAL_GROW },
        { "pvrdma\0\0\2\0RT\0\0\0\3", RINGS_BYTES - 1, F_SEAL_SHRINK },
        { "pvrdma\0\0\1\0RT\0\0\0\3", RINGS_BYTES, F_SEAL_SHRINK },
        { "pvrdma\0\0\3\0RT\0\0\0\3", RINGS_BYTES, F_SEAL_SHRINK },
        /* This one is good. */
        { "pvrdma\0\0\2\0RT\0\0\0\3", RINGS_BYTES, F_SEAL_SHRINK },
    };
    const size_t bad = G_N_ELEMENTS(cases) - 1;
    char *directory;
    Pair *p = real_pair(&directory);
    uint64_t joins;

    expect_peers(p, 1);
    joins = sim_stat(p->b.node, "fabric_joins");
    for (size_t i = 0; i <= bad; i++) {
        int ring = memfd_create("ring", MFD_ALLOW_SEALING), fd;

        g_assert_no_errno(ftruncate(ring, cases[i].size));
        g_assert_no_errno(fcntl(ring, F_ADD_SEALS, cases[i].seals));
        fd = greet_with(directory, cases[i].greeting, ring);
        close(ring);
        expect_soon(p->sim,
                    sim_stat(p->b.node, "fabric_failures") == MIN(i + 1, bad));
        expect_soon(p->sim,
                    i < bad || sim_stat(p->b.node, "fabric_joins") > joins);
        close(fd);
    }
    expect_link(p, "fabric_tx_bytes");
    g_assert_cmpuint(p->b.node->warnings->len, ==, 2);
    g_assert_nonnull(strstr(p->b.node->warnings->pdata[1], "another version"));
    finish(p, directory);
}

NETDEV_TEST(name_in_use_is_reported_and_a_dead_one_taken_over)
{
    char *directory = g_dir_make_tmp("fabric-XXXXXX", NULL);
    struct sockaddr_un address = address_in(directory, B_SOCKET);
    int squatter = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    Pair *p;

    g_assert_no_errno(bind(squatter, (void *)&address, sizeof(address)));
    g_assert_no_errno(listen(squatter, 100));
    p = pair_new((Setup){ .fabric = directory });
    expect_link(p, "tx_bytes");
    expect_soon(p->sim, p->b.node->warnings->len == 1);
    g_assert_nonnull(strstr(p->b.node->warnings->pdata[0], "its own mac="));
    close(squatter);
    expect_peers(p, 1);
    expect_link(p, "fabric_tx_bytes");
    finish(p, directory);
}
