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
#define MESSAGES 8192
#define FLAG_TRIPS 40000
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

static void map_ring(void)
{
    shared_ring = mmap(NULL, sizeof(*shared_ring), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    g_assert_true(shared_ring != MAP_FAILED);
}

/* A message's pages: in a row, or as far apart as the driver model's. */
typedef struct Message {
    uint8_t *pages[MEBIBYTE / RDMA_PAGE_BYTES];
    size_t step;
} Message;

static Message new_message(const Options *options, int fill)
{
    SimNode node = { .ram =
                         g_aligned_alloc(1, SIM_RAM_BYTES, RDMA_PAGE_BYTES) };
    Message message = { .step = options->scattered ? RDMA_PAGE_BYTES :
                                                     RING_SLOT_BYTES };

    madvise(node.ram, SIM_RAM_BYTES, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < G_N_ELEMENTS(message.pages); i++) {
        message.pages[i] =
            memset(sim_ram(&node, options->scattered ? sim_new_page(&node) :
                                                       sim_next_page(&node)),
                   fill, RDMA_PAGE_BYTES);
    }
    return message;
}

static void copy_slot(const Message *message, uint32_t index, bool into_ring)
{
    uint8_t *slot = shared_ring->slots[index % RING_SLOTS];

    for (size_t at = 0; at < RING_SLOT_BYTES; at += message->step) {
        uint8_t *own =
            message->pages[(index % SLOTS_PER_MESSAGE * RING_SLOT_BYTES + at) /
                           RDMA_PAGE_BYTES];

        memcpy(into_ring ? slot + at : own, into_ring ? own : slot + at,
               message->step);
    }
}

static void empty_ring(const Options *options, int index G_GNUC_UNUSED,
                       int parent)
{
    Message to = new_message(options, 0);

    bench_meet(parent);
    for (uint32_t i = 0; i < MESSAGES * SLOTS_PER_MESSAGE; i++) {
        while (__atomic_load_n(&shared_ring->produced, __ATOMIC_ACQUIRE) == i) {
        }
        copy_slot(&to, i, false);
        __atomic_store_n(&shared_ring->consumed, i + 1, __ATOMIC_RELEASE);
    }
    bench_meet(parent);
    for (size_t i = 0; i < G_N_ELEMENTS(to.pages); i++) {
        g_assert_cmpuint(to.pages[i][RDMA_PAGE_MASK], ==, 1);
    }
}

void baseline_ring(const Options *options)
{
    const uint32_t slots = MESSAGES * SLOTS_PER_MESSAGE, warm_up = slots / 10;
    Message from;
    int64_t start = 0;
    int child;

    map_ring();
    child = bench_fork(empty_ring, options, 1);
    from = new_message(options, 1);
    bench_meet(child);
    for (uint32_t i = 0; i < slots; i++) {
        start = i == warm_up ? bench_now_ns() : start;
        while (i - __atomic_load_n(&shared_ring->consumed, __ATOMIC_ACQUIRE) ==
               RING_SLOTS) {
        }
        copy_slot(&from, i, true);
        __atomic_store_n(&shared_ring->produced, i + 1, __ATOMIC_RELEASE);
    }
    bench_meet(child);
    report(start, (double)(slots - warm_up) * RING_SLOT_BYTES);
}

static void echo_flag(const Options *options G_GNUC_UNUSED,
                      int index G_GNUC_UNUSED, int parent G_GNUC_UNUSED)
{
    for (uint32_t i = 0; i < FLAG_TRIPS; i++) {
        while (__atomic_load_n(&shared_ring->produced, __ATOMIC_ACQUIRE) == i) {
        }
        __atomic_store_n(&shared_ring->consumed, i + 1, __ATOMIC_RELEASE);
    }
}

/* How far apart the two processors are just now. */
void baseline_flag(const Options *options)
{
    int64_t start = 0;

    map_ring();
    bench_fork(echo_flag, options, 1);
    for (uint32_t i = 0; i < FLAG_TRIPS; i++) {
        start = i == FLAG_TRIPS / 2 ? bench_now_ns() : start;
        __atomic_store_n(&shared_ring->produced, i + 1, __ATOMIC_RELEASE);
        while (__atomic_load_n(&shared_ring->consumed, __ATOMIC_ACQUIRE) == i) {
        }
    }
    bench_report("latency", (bench_now_ns() - start) / 1e9 / FLAG_TRIPS);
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
