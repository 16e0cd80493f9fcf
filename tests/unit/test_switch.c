/*
 * pvrdma-server's switch.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "served.h"

#define TEST_GROUP "switch"
#define FRAME 100
#define EVERYONE 0xff

static void send_frame(const End *end, uint8_t from, uint8_t to, size_t len)
{
    uint8_t bytes[4 + 9100] = { 0, 0, len >> 8, len,  0x52, 0x54,
                                0, 0, 0,        to,   0x52, 0x54,
                                0, 0, 0,        from, 0x08, 0x00 };

    if (to == EVERYONE) {
        memset(bytes + 4, 0xff, RDMA_MAC_BYTES);
    }
    g_assert_cmpint(send(end->node->client->cable, bytes, 4 + len, 0), ==,
                    4 + len);
}

static void expect_frame(const End *end, uint8_t from, size_t len)
{
    uint8_t bytes[4 + 9100];

    g_assert_cmpint(recv(end->node->client->cable, bytes, 4 + len, MSG_WAITALL),
                    ==, 4 + len);
    g_assert_cmpuint(bytes[2] << 8 | bytes[3], ==, len);
    g_assert_cmpuint(bytes[4 + 2 * RDMA_MAC_BYTES - 1], ==, from);
}

static uint64_t port_counter(Served *served, int port, const char *name)
{
    g_autofree char *pointer =
        g_strdup_printf("/return/ports/%d/%s", port, name);

    return g_ascii_strtoull(
        served_text(served_ask(served, "query-switch", "{}"), pointer), NULL,
        10);
}

NETDEV_TEST(forwards_and_names_wrong_macs_and_mtus)
{
    g_autoptr(Served) served = served_new("");
    g_autoptr(Pair) p = served_pair(served);

    send_frame(&p->a, 1, EVERYONE, FRAME);
    send_frame(&p->a, 1, 2, 9014);
    expect_frame(&p->b, 1, FRAME);
    expect_frame(&p->b, 1, 9014);
    g_assert_false(served_has_logged("mac=") || served_has_logged("mtu="));
    send_frame(&p->a, 2, EVERYONE, FRAME);
    send_frame(&p->a, 7, 2, 9015);
    expect_frame(&p->b, 7, 9015);
    g_assert_true(served_has_logged("are dropped, as that is the MAC of"));
    g_assert_true(served_has_logged("the same mac="));
    g_assert_true(
        served_has_logged("9001 bytes, but its device has an MTU of 9000"));
    send_frame(&p->b, 2, 7, FRAME);
    expect_frame(&p->a, 2, FRAME);
    g_assert_cmpuint(port_counter(served, 0, "rx-refused"), ==, 1);
}

NETDEV_TEST(nic_that_stops_reading_loses_only_its_own_frames)
{
    g_autoptr(Served) served = served_new("");
    g_autoptr(Pair) p = served_pair(served);

    for (int i = 0; i < 1000; i++) {
        send_frame(&p->a, 1, 2, 9014);
    }
    expect_soon(p->sim, port_counter(served, 0, "rx-frames") == 1000);
    g_assert_cmpuint(port_counter(served, 1, "tx-drop-full"), >, 0);
    g_assert_cmpuint(port_counter(served, 1, "tx-drop-full") +
                         port_counter(served, 1, "tx-frames"),
                     ==, 1000);
    send_frame(&p->b, 2, 1, FRAME);
    expect_frame(&p->a, 2, FRAME);
    expect_usable(p);
}

/* The frame may be for a router in the guest, or for the guest's Soft-RoCE. */
NETDEV_TEST(roce_for_another_address_reaches_the_nic)
{
    g_autoptr(Served) served = served_new("");
    g_autoptr(Pair) p = served_pair(served);

    served_expect_success(
        served_ask(served, "switch-set-link", "{'delay-ms': 0.01}"));
    p->a.attr.ah_attr.grh.dgid[15] = 99;
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_RESET));
    end_connect(&p->a, PVRDMA_TYPE_RC, PVRDMA_STATE_RTS);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 100);
    expect_frame(&p->b, 1, 158);
}

static void set_pair(Served *served, const char *settings)
{
    served_expect_success(served_ask(
        served, "switch-set-link",
        "{'a': '52:54:00:00:00:02', 'b': '52:54:00:00:00:01'%s}", settings));
}

NETDEV_TEST(impairments_reach_rdma_and_end)
{
    g_autoptr(Served) served = served_new("");
    g_autoptr(Pair) p = served_pair(served);
    uint64_t frames;
    int64_t start;

    set_pair(served, ", 'loss': 0.05");
    for (int i = 0; i < 5; i++) {
        const uint8_t *data = end_randomise(&p->a);

        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(p->b.mr, 0, data, END_BYTES);
    }
    g_assert_cmpuint(port_counter(served, 1, "tx-drop-impaired"), >, 0);

    set_pair(served, ", 'delay-ms': 20, 'mbit': 1");
    start = g_get_monotonic_time();
    send_frame(&p->a, 1, 2, 2500);
    expect_frame(&p->b, 1, 2500);
    g_assert_cmpint(g_get_monotonic_time() - start, >=, 40000);

    set_pair(served, ", 'cut': true");
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 100);
    expect_no_cqe(p->a.send_cq);
    set_pair(served, "");
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    frames = served_stat(served, 0, "fabric_tx_packets");
    expect_soon(p->sim, (expect_usable(p),
                         served_stat(served, 0, "fabric_tx_packets") > frames));
}

NETDEV_TEST(capture_has_the_rdma_between_vms)
{
    g_autoptr(Served) served = served_new("");
    g_autoptr(Pair) p = served_pair(served);
    g_autofree uint8_t *file = g_malloc(4ULL * END_BYTES);
    int capture = client_connect("capture", "");
    size_t payload = 0;
    ssize_t len;

    g_assert_cmpint(recv(capture, file, 24, MSG_WAITALL), ==, 24);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    shutdown(capture, SHUT_WR);
    len = recv(capture, file, 4ULL * END_BYTES, MSG_WAITALL);
    for (uint8_t *at = file; at != file + len;) {
        uint32_t header[4];
        RocePacket pkt;

        memcpy(header, at, sizeof(header));
        at += sizeof(header);
        g_assert_true(at + header[2] <= file + len);
        g_assert_true(roce_recognise(at, header[2], &pkt));
        g_assert_cmpint(roce_decode(at, header[2], &pkt), ==, ROCE_VALID);
        payload += pkt.length;
        at += header[2];
    }
    g_assert_cmpuint(payload, >=, END_BYTES);
    close(capture);
}
