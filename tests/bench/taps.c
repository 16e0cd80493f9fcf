/*
 * Bare GSO frames from tap to tap, with no device in the way.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "bench.h"
#include "hw/rdma/roce/roce_offload.h"

/* Newer than some systems' headers. */
#define UDP_OFFLOADS 0x60
#define SEGMENTS 15
#define GSO_FRAMES 40000
#define WINDOW 16
#define HEADERS (ROCE_ETHERNET_BYTES + ROCE_IPV4_BYTES + ROCE_UDP_BYTES)
#define SEGMENT_BYTES (FULL_FRAME_BYTES - HEADERS)
#define PACKET_BYTES \
    (ROCE_VIRTIO_HEADER_BYTES + HEADERS + SEGMENTS * SEGMENT_BYTES)

static uint32_t *taken;

static int open_tap(int index)
{
    struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);

    g_snprintf(request.ifr_name, IFNAMSIZ, "bare%d", index);
    g_assert_no_errno(ioctl(fd, TUNSETIFF, &request));
    g_assert_no_errno(ioctl(fd, TUNSETOFFLOAD, TUN_F_CSUM | UDP_OFFLOADS));
    return fd;
}

static uint8_t *new_packet(uint8_t from)
{
    uint8_t *packet = g_malloc0(PACKET_BYTES);
    RocePacket pkt = { .kind = ROCE_WRITE };
    RoceInterface interface = { .mac = { 2, [5] = from } };
    RdmaRoute route = {
        .sgid = rdma_gid_from_ipv4((uint8_t[]){ 198, 51, 100, 1 + from }),
        .dgid = rdma_gid_from_ipv4((uint8_t[]){ 198, 51, 100, 1 + !from }),
        .dmac = { 2, [5] = !from },
        .hop_limit = 64,
    };

    roce_encode(&pkt, &route, &interface,
                packet + ROCE_VIRTIO_HEADER_BYTES + HEADERS + ROCE_BTH_BYTES,
                &(size_t){ 0 });
    roce_seal_gso_frame(packet, ROCE_VIRTIO_HEADER_BYTES, PACKET_BYTES,
                        SEGMENT_BYTES);
    return packet;
}

static void take_packets(const Options *options G_GNUC_UNUSED, int index,
                         int parent)
{
    uint8_t *packet = new_packet(index);
    int fd = open_tap(index);

    /* The bridge's ports take a moment to follow their carriers. */
    g_usleep(G_USEC_PER_SEC + G_USEC_PER_SEC / 10);
    /* So that it floods nothing. */
    g_assert_no_errno(write(fd, packet, PACKET_BYTES));
    bench_meet(parent);
    while (*taken < GSO_FRAMES) {
        if (read(fd, packet, PACKET_BYTES) == PACKET_BYTES) {
            RDMA_STORE(*taken, *taken + 1);
        }
    }
    bench_meet(parent);
    g_free(packet);
}

/* Counts only what would be payload, as the device's figure does. */
void baseline_taps(const Options *options)
{
    g_autofree uint8_t *packet = new_packet(0);
    int fd = open_tap(0), child;
    int64_t start;

    taken = mmap(NULL, sizeof(*taken), PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    child = bench_fork(take_packets, options, 1);
    bench_meet(child);
    start = bench_now_ns();
    for (uint32_t sent = 0; sent < GSO_FRAMES; sent++) {
        while (sent - RDMA_LOAD(*taken) >= WINDOW) {
        }
        g_assert_no_errno(write(fd, packet, PACKET_BYTES));
    }
    bench_meet(child);
    bench_report("bandwidth", 1e9 * GSO_FRAMES * SEGMENTS * RDMA_MAX_MTU /
                                  (bench_now_ns() - start));
}
