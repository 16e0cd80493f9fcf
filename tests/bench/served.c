/*
 * A ping-pong between two of pvrdma-server's devices. One thread is both guests
 * and both QEMUs, which leaves the server a processor.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "bench.h"

#define ROUND_TRIPS 4000

static void pass(Connection *from, Connection *to)
{
    while (!connection_post(from, false)) {
        connection_reap(from);
    }
    while (!connection_receive(to)) {
    }
}

void work_served(const Options *options)
{
    static int64_t times[ROUND_TRIPS];
    Connection *first, *second;
    Sim *sim;

    sim_properties.server = options->directory;
    sim = sim_new(&sim_served_world, 0, NULL, NULL);
    connection_open_both(driver_probe(&sim->nodes[0], PVRDMA_ABI_VERSION),
                         driver_probe(&sim->nodes[1], PVRDMA_ABI_VERSION),
                         options, &first, &second);
    connection_fill(first);
    connection_fill(second);
    connection_offer_receives(first);
    connection_offer_receives(second);
    for (int i = 0; i < ROUND_TRIPS; i++) {
        int64_t start = bench_now_ns();

        pass(first, second);
        pass(second, first);
        times[i] = bench_now_ns() - start;
    }
    bench_report_round_trips(times, ROUND_TRIPS);
}
