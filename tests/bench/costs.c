/*
 * What the device costs apart from traffic: polls, registration and memory.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <malloc.h>

#include "bench.h"

#define POLLS 5000000
#define QPS 10000

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

static void measure_registration(Owner owner)
{
    Mr mr;
    PvrdmaRequest request = mr_request(owner, &mr, 1 << 30, 0, ALL_RIGHTS);
    size_t heap = heap_bytes();
    int64_t start = bench_now_ns();

    driver_run(owner.driver, request);
    bench_report("register_1gib", (bench_now_ns() - start) / 1e9);
    bench_report("bytes_per_page",
                 (double)(heap_bytes() - heap) / mr.pages.count);
}

/* The same guest pages serve each QP, as none of them is used. */
static void measure_idle_qps(End end)
{
    QpShape shape = { PVRDMA_TYPE_RC, END_DEPTH,   1,   false,
                      end.send_cq,    end.recv_cq, NULL };
    Qp qp;
    PvrdmaRequest request = qp_request(end.owner, &qp, shape);
    size_t heap = heap_bytes();

    end.qp = &qp;
    for (int i = 0; i < QPS; i++) {
        qp.handle =
            driver_run(end.driver, with_new_directory(end.node, request))
                .create_qp.qp_handle;
        end_connect(&end, PVRDMA_TYPE_RC, PVRDMA_STATE_RTS);
    }
    bench_report("bytes_per_qp", (double)(heap_bytes() - heap) / QPS);
}

static void run_silent_peer(const Options *options, int index, int parent)
{
    Driver *driver = host_start(options, index);

    connection_open(driver, options, parent);
    host_begin(driver, 1);
    bench_meet(parent);
}

static double seconds_per_empty_poll(Queue *cq, int polls)
{
    int64_t start = bench_now_ns();
    PvrdmaCqe cqe;

    for (int i = 0; i < polls; i++) {
        g_assert_false(cq_poll(cq, &cqe));
    }
    return (bench_now_ns() - start) / 1e9 / polls;
}

void work_polls(const Options *options)
{
    Driver *driver = host_start(&(Options){ .link = LINK_LOOPBACK }, 0);
    Queue *cq = cq_new(owner_process(driver), 1);

    host_add_silent_peers(driver->node, options->peers);
    host_begin(driver, 0);
    bench_report("rate", 1 / seconds_per_empty_poll(cq, POLLS / 25));
}

void work_costs(const Options *options)
{
    int child = bench_fork(run_silent_peer, options, 1);
    Driver *driver = host_start(options, 0);
    Connection *c = connection_open(driver, options, child);

    measure_registration(c->end.owner);
    measure_idle_qps(c->end);
    host_begin(driver, 1);
    bench_report("empty_poll", seconds_per_empty_poll(c->end.send_cq, POLLS));
    bench_meet(child);
}
