/*
 * What the machine can do with no device in the way.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/mman.h>

#include "bench.h"

#define RING_SLOTS 8
#define RING_SLOT_BYTES 65536
#define SLOTS_PER_MESSAGE (MEBIBYTE / RING_SLOT_BYTES)
#define MESSAGES 4096
#define DATAGRAMS 150000

static uint8_t *new_buffer(int fill)
{
    return memset(g_aligned_alloc(1, MEBIBYTE, RDMA_PAGE_BYTES), fill,
                  MEBIBYTE);
}

static void report(int64_t start_ns, double bytes)
{
    bench_report("bandwidth", bytes * 1e9 / (bench_now_ns() - start_ns));
}

void baseline_memcpy(const Options *options G_GNUC_UNUSED)
{
    uint8_t *from = new_buffer(1), *to = new_buffer(0);
    int64_t start = bench_now_ns();

    for (int i = 0; i < MESSAGES; i++) {
        memcpy(to, from, MEBIBYTE);
        __asm__ volatile("" : : "r"(to) : "memory");
    }
    report(start, (double)MESSAGES * MEBIBYTE);
    g_assert_cmpmem(to, MEBIBYTE, from, MEBIBYTE);
}

static struct {
    uint32_t produced __attribute__((aligned(128)));
    uint32_t consumed __attribute__((aligned(128)));
    uint8_t slots[RING_SLOTS][RING_SLOT_BYTES] __attribute__((aligned(4096)));
} * shared_ring;

static uint8_t *part_of(uint8_t *message, uint32_t slot)
{
    return message + slot % SLOTS_PER_MESSAGE * RING_SLOT_BYTES;
}

static void empty_ring(const Options *options G_GNUC_UNUSED,
                       int index G_GNUC_UNUSED, int parent)
{
    uint8_t *to = new_buffer(0);

    bench_meet(parent);
    for (uint32_t i = 0; i < MESSAGES * SLOTS_PER_MESSAGE; i++) {
        while (__atomic_load_n(&shared_ring->produced, __ATOMIC_ACQUIRE) == i) {
        }
        memcpy(part_of(to, i), shared_ring->slots[i % RING_SLOTS],
               RING_SLOT_BYTES);
        __atomic_store_n(&shared_ring->consumed, i + 1, __ATOMIC_RELEASE);
    }
    bench_meet(parent);
    g_assert_cmpmem(to, MEBIBYTE, new_buffer(1), MEBIBYTE);
}

void baseline_ring(const Options *options)
{
    const uint32_t warm_up = MESSAGES / 10 * SLOTS_PER_MESSAGE;
    uint8_t *from;
    int64_t start = 0;
    int child;

    shared_ring = mmap(NULL, sizeof(*shared_ring), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    g_assert_true(shared_ring != MAP_FAILED);
    child = bench_fork(empty_ring, options, 1);
    from = new_buffer(1);
    bench_meet(child);
    for (uint32_t i = 0; i < MESSAGES * SLOTS_PER_MESSAGE; i++) {
        start = i == warm_up ? bench_now_ns() : start;
        while (i - __atomic_load_n(&shared_ring->consumed, __ATOMIC_ACQUIRE) ==
               RING_SLOTS) {
        }
        memcpy(shared_ring->slots[i % RING_SLOTS], part_of(from, i),
               RING_SLOT_BYTES);
        __atomic_store_n(&shared_ring->produced, i + 1, __ATOMIC_RELEASE);
    }
    bench_meet(child);
    report(start,
           (double)(MESSAGES * SLOTS_PER_MESSAGE - warm_up) * RING_SLOT_BYTES);
}

static int datagram_ends[2];

static void take_datagrams(const Options *options G_GNUC_UNUSED,
                           int index G_GNUC_UNUSED, int parent)
{
    uint8_t frame[FULL_FRAME_BYTES];

    bench_meet(parent);
    for (int got = 0; got < DATAGRAMS;) {
        got += recv(datagram_ends[1], frame, sizeof(frame), 0) == sizeof(frame);
    }
    bench_meet(parent);
}

/* Counts only what would be payload, as the device's figure does. */
void baseline_socket(const Options *options)
{
    static const uint8_t frame[FULL_FRAME_BYTES];
    int64_t start;
    int child;

    g_assert_no_errno(
        socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, datagram_ends));
    child = bench_fork(take_datagrams, options, 1);
    bench_meet(child);
    start = bench_now_ns();
    for (int sent = 0; sent < DATAGRAMS;) {
        sent += send(datagram_ends[0], frame, sizeof(frame), 0) > 0;
    }
    bench_meet(child);
    report(start, (double)DATAGRAMS * RDMA_MAX_MTU);
}
