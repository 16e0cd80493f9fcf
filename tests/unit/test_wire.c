/*
 * Frames: those of other implementations, and damaged ones.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <zlib.h>

#include "fixture.h"
#include "hw/rdma/roce/roce_crc.h"

#define TEST_GROUP "wire"
#define PCAP_HEADER_BYTES 24
#define PCAP_RECORD_BYTES 16
#define IPV4_BTH (ROCE_ETHERNET_BYTES + ROCE_IPV4_BYTES + ROCE_UDP_BYTES)

/* The notice is addressed anew, to a connection of ours. */
static void expect_notice_to_slow_us(RocePacket notice)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    notice.dest_qpn = p->a.qp->number;
    inject(&p->b, &p->a, notice);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(sim_stat(p->a.node, "tx_congestion_pauses"), >, 0);
}

static void verify_foreign_frame(uint8_t *frame, size_t len)
{
    uint8_t buffer[FRAME_BYTES], *ours;
    RdmaRoute route = { 0 };
    RocePacket pkt;
    size_t our_len, bth;

    g_assert_true(roce_recognise(frame, len, &pkt));
    g_assert_cmpint(roce_decode(frame, len, &pkt), ==, ROCE_VALID);

    /* Encoding what we decoded gives the same transport headers and data. */
    if (pkt.kind != ROCE_UNSUPPORTED) {
        route.sgid = pkt.sgid;
        route.dgid = pkt.dgid;
        bth = IPV4_BTH + (rdma_gid_is_ipv4(&pkt.dgid) ? 0 : 20);
        memcpy(buffer + ROCE_HEADROOM, pkt.payload.at, pkt.length);
        ours = roce_encode(&pkt, &route, &(RoceInterface){ 0 },
                           buffer + ROCE_HEADROOM, &our_len);
        ours[bth + 1] = (ours[bth + 1] & ~0x40) | (frame[bth + 1] & 0x40);
        g_assert_cmpuint(our_len, ==, len);
        g_assert_cmpmem(ours + bth, len - bth - 4, frame + bth, len - bth - 4);
    }
    if (pkt.kind == ROCE_CNP) {
        expect_notice_to_slow_us(pkt);
    }
    frame[len - 5] ^= 1;
    g_assert_cmpint(roce_decode(frame, len, &pkt), ==, ROCE_BAD_ICRC);
}

static unsigned verify_hex(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    uint8_t frame[FRAME_BYTES] = { 0 };
    size_t len = 0;

    for (char **line = lines; *line; line++) {
        for (char *at = *line; g_ascii_isxdigit(*at); at += 2) {
            frame[len++] =
                g_ascii_xdigit_value(at[0]) << 4 | g_ascii_xdigit_value(at[1]);
        }
    }
    verify_foreign_frame(frame, len);
    return 1;
}

static unsigned verify_pcap(uint8_t *file, size_t size)
{
    unsigned count = 0;

    for (size_t at = PCAP_HEADER_BYTES; at < size; count++) {
        uint32_t len;

        memcpy(&len, file + at + 8, sizeof(len));
        verify_foreign_frame(file + at + PCAP_RECORD_BYTES, len);
        at += PCAP_RECORD_BYTES + len;
    }
    return count;
}

static void test_foreign_frames(void)
{
    const char *folder = g_getenv("ROCE_VECTORS"), *name;
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    unsigned count = 0;

    g_assert_nonnull(dir);
    while ((name = g_dir_read_name(dir))) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_autofree char *contents = NULL;
        size_t size;

        g_assert_true(g_file_get_contents(path, &contents, &size, NULL));
        if (g_str_has_suffix(name, ".hex")) {
            count += verify_hex(contents);
        } else if (g_str_has_suffix(name, ".pcap")) {
            count += verify_pcap((uint8_t *)contents, size);
        }
    }
    g_printerr("%u frames from %s verified\n", count, folder);
    g_assert_cmpuint(count, >, 0);
}

/* The frames are not ours to ship, so this needs a folder of them. */
__attribute__((constructor)) static void add_foreign_frames(void)
{
    if (g_strcmp0(g_getenv("ROCE_VECTORS"), "") > 0) {
        fixture_add_test("/" TEST_GROUP "/foreign_frames", test_foreign_frames,
                         ON_NETDEV);
    } else {
        g_printerr("ROCE_VECTORS is not set: no captured frames are checked\n");
    }
}

static size_t good_write(Pair *p, uint8_t *frame)
{
    RocePacket pkt = { .kind = ROCE_WRITE,
                       .position = ROCE_ONLY,
                       .length = 8,
                       .addr = p->b.mr->iova,
                       .rkey = p->b.mr->key,
                       .dma_length = 8 };

    return forge(&p->a, &p->b, pkt, frame);
}

NETDEV_TEST(each_drop_is_counted)
{
    /* Offsets are from the BTH. A NULL counter: the frame is the guest's. */
    static const struct {
        int offset;
        uint8_t flip;
        bool reseal;
        const char *counter;
    } cases[] = {
        { -IPV4_BTH + 5, 0x40, true, NULL }, /* destination MAC */
        { -22, 0x20, true, NULL }, /* a fragment */
        { -9, 0x40, true, NULL }, /* destination address */
        { -5, 0x01, true, NULL }, /* UDP port */
        { -17, 0x01, true, "rx_drop_malformed" }, /* IP checksum */
        { -3, 0x04, true, "rx_drop_malformed" }, /* UDP length */
        { 30, 0x01, false, "rx_drop_icrc" },
        { 0, 0x20, true, "rx_drop_opcode" }, /* unreliable connection */
        { 0, 0x0a ^ 0x64, true, "rx_drop_opcode" }, /* datagram */
        { 0, 0x0a ^ 0x13, true, "rx_drop_malformed" }, /* short atomic */
        { 0, 0x0a ^ 0x81, true, "rx_congestion_notices" },
        { 0, 0x0a ^ 0x1f, true, "rx_invalid_requests" }, /* reserved */
        { 1, 0x01, true, "rx_drop_malformed" }, /* version */
        { 3, 0x01, true, "rx_drop_pkey" },
        { 6, 0x01, true, "rx_drop_no_qp" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        uint8_t frame[FRAME_BYTES];
        size_t len = good_write(p, frame);

        frame[IPV4_BTH + cases[i].offset] ^= cases[i].flip;
        if (cases[i].reseal) {
            sim_set_icrc(frame, len);
        }
        g_assert_cmpint(sim_deliver(p->b.node, frame, len), ==,
                        cases[i].counter != NULL);
        expect_stat(&p->b, cases[i].counter ?: "rx_packets",
                    cases[i].counter != NULL);
        expect_bytes(p->b.mr, 0, "\0\0\0\0\0\0\0", 8);
    }
}

NETDEV_TEST(strangers_and_early_packets)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });
    RocePacket empty = { .kind = ROCE_WRITE, .position = ROCE_ONLY };

    inject(&p->a, &p->b, empty);
    expect_stat(&p->b, "rx_drop_qp_state", 1);
    pair_connect(p);
    p->a.attr.ah_attr.grh.sgid_index = GID_IPV6;
    inject(&p->a, &p->b, empty);
    expect_stat(&p->b, "rx_drop_wrong_peer", 1);
}

NETDEV_TEST(truncated_and_padded_frames)
{
    for (int gid = GID_IPV4; gid <= GID_IPV6; gid++) {
        g_autoptr(Pair) p = pair_new((Setup){ .gid = gid });
        uint8_t frame[FRAME_BYTES] = { 0 };
        size_t len = good_write(p, frame);

        for (size_t cut = 1; cut < len; cut++) {
            g_autofree uint8_t *start = g_memdup2(frame, cut);

            sim_deliver(p->b.node, start, cut);
        }
        expect_stat(&p->b, "rx_drop_malformed", 12 + 16 + 8 + 4);
        g_assert_true(sim_deliver(p->b.node, frame, len + 9));
        expect_bytes(p->b.mr, 0, "\xee\xee\xee\xee\xee\xee\xee\xee", 9);
    }
}

NETDEV_TEST(crc_is_zlibs_at_any_length_and_place)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);

    for (size_t len = 1; len < 4400; len += len < 600 ? 1 : 37) {
        size_t skip = len % 61;
        g_autofree uint8_t *from = g_malloc(skip + len), *to = g_malloc(len);
        uint32_t before = g_rand_int(rand), expected;

        for (size_t i = 0; i < skip + len; i++) {
            from[i] = g_rand_int(rand);
        }
        expected = crc32_z(before, from + skip, len);
        g_assert_cmphex(roce_crc(before, from + skip, len), ==, expected);
        g_assert_cmphex(roce_crc_copy(before, to, from + skip, len), ==,
                        expected);
        g_assert_cmpmem(to, len, from + skip, len);
    }
}
