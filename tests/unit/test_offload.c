/*
 * GSO frames on a path that cuts them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <poll.h>
#include <unistd.h>

#include "fixture.h"
#include "hw/rdma/roce/roce_offload.h"

#define TEST_GROUP "offload"

#define MTU 1024
#define PACKETS 1024
#define HEADER_BYTES ROCE_VIRTIO_HEADER_BYTES

typedef struct Nic {
    bool fixed_id; /* as one does that cannot number a tunnel's inner header */
    int taps[2];
    int ends[2];
} Nic;

static void pass_on(const Nic *nic, End *to, const uint8_t *frame, size_t len)
{
    Sim *sim = to->node->sim;
    struct pollfd room = { nic->ends[to->node - sim->nodes], POLLOUT, 0 };

    expect_soon(sim, poll(&room, 1, 0) == 1);
    g_assert_no_errno(write(room.fd, frame, len));
}

static bool forward(const Nic *nic, int from, End *to)
{
    static uint8_t buffer[2 * ROCE_MAX_GSO_BYTES];
    ssize_t got = read(nic->ends[from], buffer, sizeof(buffer));
    RoceSegments segments;
    const uint8_t *frame;
    size_t len;

    if (got <= 0) {
        return false;
    }
    if (!roce_is_gso_frame(buffer, ROCE_VIRTIO_HEADER_BYTES)) {
        pass_on(nic, to, buffer, got);
        return true;
    }
    g_assert_true(roce_open_gso_frame(&segments, buffer, HEADER_BYTES, got));
    while ((frame = roce_next_segment(&segments, &len))) {
        pass_on(nic, to, frame, len);
        segments.index = nic->fixed_id ? 0 : segments.index;
    }
    return true;
}

static Pair *pair_behind(Nic *nic)
{
    Pair *p;

    sim_properties.engine = true;
    p = pair_new((Setup){ .mtu = MTU });
    for (int i = 0; i < 2; i++) {
        int ends[2];

        g_assert_no_errno(
            socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends));
        nic->taps[i] = ends[0];
        nic->ends[i] = ends[1];
        g_assert_true(pvrdma_port_attach(
            p->sim->nodes[i].pv,
            &(RdmaSocketConfig){ .kind = RDMA_SOCKET_TAP,
                                 .fd = ends[0],
                                 .header_bytes = HEADER_BYTES,
                                 .takes_gso = true }));
    }
    p->a.mr = mr_new(p->a.owner, PACKETS * MTU, 0, ALL_RIGHTS);
    p->b.mr = mr_new(p->b.owner, PACKETS * MTU, 0, ALL_RIGHTS);
    return p;
}

static bool forward_until_complete(const Nic *nic, Pair *p)
{
    while (forward(nic, 0, &p->b) || forward(nic, 1, &p->a)) {
    }
    return ring_count(&p->a.send_cq->ring);
}

NETDEV_TEST(nic_that_numbers_segments_alike_gets_plain_frames)
{
    for (int i = 0; i < 4; i++) {
        Nic nic = { .fixed_id = i & 1 };
        Pair *p = pair_behind(&nic);
        bool read = i & 2;
        End *from = read ? &p->b : &p->a, *to = read ? &p->a : &p->b;
        uint8_t *data = sim_alloc(p->sim, PACKETS * MTU);

        fill_random(p->sim, data, PACKETS * MTU);
        mr_write(from->mr, 0, data, PACKETS * MTU);
        post(&p->a,
             wqe_to(&p->b, read ? PVRDMA_WQE_RDMA_READ : PVRDMA_WQE_RDMA_WRITE),
             PACKETS * MTU);
        expect_soon(p->sim, forward_until_complete(&nic, p));
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(to->mr, 0, data, PACKETS * MTU);
        g_assert_cmpuint(sim_stat(to->node, "rx_drop_icrc"), <, 4 * PACKETS);
        g_assert_cmpint(sim_stat(to->node, "rx_drop_icrc") > 0, ==,
                        nic.fixed_id);
        sim_detach_sockets(p->sim, nic.taps);
        close(nic.ends[0]);
        close(nic.ends[1]);
        pair_free(p);
    }
}
