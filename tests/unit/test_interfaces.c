/*
 * VLANs, and interfaces with a MAC of their own.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "interfaces"
#define TAG(vlan, priority) (0x81000000U | (priority) << 13 | (vlan))
#define SERVICE_TAG(vlan) (0x88a80000U | (vlan))

static RoceInterface on_vlan(const End *end, uint32_t tag)
{
    RoceInterface interface = sim_interface(end->node);

    interface.tags[interface.tag_count++] = tag;
    return interface;
}

/* The guest asks for a neighbour's MAC. */
static void solicit(const End *end, RoceInterface from, RdmaGid own,
                    RdmaGid neighbour)
{
    uint8_t frame[128] = { 0 }, *at = frame + RDMA_MAC_BYTES;

    at = mempcpy(at, from.mac, RDMA_MAC_BYTES);
    for (unsigned i = 0; i < from.tag_count; i++) {
        at = mempcpy(at, &(uint32_t){ GUINT32_TO_BE(from.tags[i]) }, 4);
    }
    if (rdma_gid_is_ipv4(&own)) {
        memcpy(at, (uint8_t[]){ 8, 6, 0, 1, 8, 0, 6, 4, 0, 1 }, 10);
        memcpy(at + 2 + 14, own.raw + 12, 4);
        memcpy(at + 2 + 24, neighbour.raw + 12, 4);
    } else {
        memcpy(at, (uint8_t[]){ 0x86, 0xdd, 0x60, 0, 0, 0, 0, 32, 58 }, 9);
        memcpy(at + 2 + 8, &own, sizeof(own));
        at[2 + 40] = 135;
        memcpy(at + 2 + 48, &neighbour, sizeof(neighbour));
    }
    pvrdma_port_transmit(end->node->pv, &(struct iovec){ frame, sizeof(frame) },
                         1, 0);
}

static void place(const End *end, const End *peer, RoceInterface interface)
{
    int gid = end->attr.ah_attr.grh.sgid_index;

    solicit(end, interface, driver_gid(end->node, gid),
            driver_gid(peer->node, gid));
}

static void expect_sender(Sim *sim, RoceInterface expected)
{
    size_t len;
    g_autofree uint8_t *frame =
        g_bytes_unref_to_data(g_queue_pop_head(&sim->recorded), &len);
    RoceInterface found =
        roce_sender_of(frame, roce_network_offset(frame, len));

    g_assert_cmpmem(found.mac, RDMA_MAC_BYTES, expected.mac, RDMA_MAC_BYTES);
    g_assert_cmpmem(found.tags, sizeof(found.tags), expected.tags,
                    sizeof(found.tags));
}

static void expect_write(Pair *p, RoceInterface request, RoceInterface ack)
{
    const uint8_t *sent = end_randomise(&p->a);

    sim_settle(p->sim);
    p->sim->recording = true;
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    p->sim->recording = false;
    expect_bytes(p->b.mr, 0, sent, 1000);
    expect_sender(p->sim, request);
    expect_sender(p->sim, ack);
}

NETDEV_TEST(tags_leave_with_their_priority_and_migrate)
{
    for (int i = 0; i < 4; i++) {
        g_autoptr(Pair) p =
            pair_new((Setup){ .gid = i % 2, .unconnected = true });
        RoceInterface a = on_vlan(&p->a, TAG(7, 5)),
                      b = on_vlan(&p->b, TAG(7, 5));

        if (i / 2) {
            a.tags[a.tag_count++] = b.tags[b.tag_count++] = TAG(9, 5);
            a.tags[0] = b.tags[0] = SERVICE_TAG(7) | 5 << 13;
        }
        place(&p->a, &p->b, a);
        place(&p->b, &p->a, b);
        p->b.attr.ah_attr.sl = 4;
        for (unsigned k = 0; k < b.tag_count; k++) {
            b.tags[k] -= 1 << 13;
        }
        pair_connect(p);
        expect_write(p, a, b);
        sim_migrate(p->a.node);
        sim_migrate(p->b.node);
        expect_write(p, a, b);
    }
}

NETDEV_TEST(frame_on_another_vlan_is_not_taken)
{
    static const struct {
        uint32_t ours, theirs;
        bool taken;
    } cases[] = {
        { 0, TAG(0, 3), true },          { 0, TAG(7, 0), false },
        { TAG(7, 0), 0, false },         { TAG(7, 0), TAG(8, 0), false },
        { TAG(7, 0), TAG(0, 3), false }, { TAG(7, 0), TAG(7, 3), true }
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        uint8_t buffer[ROCE_TAG_BYTES + FRAME_BYTES];
        uint8_t *frame = buffer + ROCE_TAG_BYTES;
        size_t len = forge(&p->a, &p->b,
                           (RocePacket){ .kind = ROCE_WRITE,
                                         .position = ROCE_ONLY,
                                         .addr = p->b.mr->iova,
                                         .rkey = p->b.mr->rkey,
                                         .length = 1,
                                         .dma_length = 1 },
                           frame);

        if (cases[i].ours) {
            place(&p->b, &p->a, on_vlan(&p->b, cases[i].ours));
        }
        if (cases[i].theirs) {
            frame = memmove(buffer, frame, 12);
            memcpy(frame + 12, &(uint32_t){ GUINT32_TO_BE(cases[i].theirs) },
                   4);
            len += ROCE_TAG_BYTES;
        }
        g_assert_cmpint(sim_deliver(p->b.node, frame, len), ==, cases[i].taken);
        expect_bytes(p->b.mr, 0, cases[i].taken ? "\xee" : "", 1);
    }
}

/* Linux answers on any interface from any of its addresses. */
NETDEV_TEST(another_neighbour_on_a_vlan_moves_no_connection)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    solicit(&p->a, on_vlan(&p->a, TAG(7, 0)), driver_gid(p->a.node, GID_IPV4),
            rdma_gid_from_ipv4((uint8_t[]){ 198, 51, 100, 2 }));
    expect_write(p, sim_interface(p->a.node), sim_interface(p->b.node));
}

NETDEV_TEST(router_stands_for_those_behind_it_and_outlasts_strangers)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    RoceInterface a = on_vlan(&p->a, TAG(7, 0)), b = on_vlan(&p->b, TAG(7, 0));
    RdmaGid router = rdma_gid_from_ipv4((uint8_t[]){ 192, 0, 2, 254 });

    solicit(&p->a, a, driver_gid(p->a.node, GID_IPV4), router);
    solicit(&p->b, b, driver_gid(p->b.node, GID_IPV4), router);
    for (uint32_t i = 0; i < 3000; i++) {
        solicit(&p->a, on_vlan(&p->a, TAG(8, 0)),
                rdma_gid_from_ipv4((uint8_t[]){ 198, 18, i >> 8, i }), router);
    }
    expect_write(p, a, b);
}

NETDEV_TEST(address_that_is_bound_twice_has_its_vlan_at_the_later_index)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Pair *tagged;

    p->setup.unconnected = true;
    tagged = pair_branch(p);
    bind_ipv4(&p->a, 5, 1);
    bind_ipv4(&p->b, 5, 2);
    place(&p->a, &p->b, on_vlan(&p->a, TAG(7, 0)));
    place(&p->b, &p->a, on_vlan(&p->b, TAG(7, 0)));
    tagged->a.attr.ah_attr.grh.sgid_index = 5;
    tagged->b.attr.ah_attr.grh.sgid_index = 5;
    pair_connect(tagged);
    expect_write(tagged, on_vlan(&p->a, TAG(7, 0)), on_vlan(&p->b, TAG(7, 0)));
    expect_write(p, sim_interface(p->a.node), sim_interface(p->b.node));
}

TEST(mac_of_its_own_stays_off_the_same_host_link)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });
    RoceInterface macvlan = { .mac = { 2, 0, 0, 0, 0, 9 } };

    place(&p->b, &p->a, macvlan);
    memcpy(p->a.attr.ah_attr.dmac, macvlan.mac, RDMA_MAC_BYTES);
    pair_connect(p);
    expect_write(p, sim_interface(p->a.node), macvlan);
    expect_stat(&p->b, "fabric_tx_packets", 0);
}

NETDEV_TEST(mac_of_its_own_is_loopback)
{
    g_autoptr(Pair) p =
        pair_new((Setup){ .loopback = true, .unconnected = true });
    RoceInterface macvlan = { .mac = { 2, 0, 0, 0, 0, 9 } };

    place(&p->b, &p->a, macvlan);
    memcpy(p->a.attr.ah_attr.dmac, macvlan.mac, RDMA_MAC_BYTES);
    pair_connect(p);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 0);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_stat(&p->a, "tx_packets", 0);
}
