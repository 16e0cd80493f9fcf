/*
 * What the tests run on when they are linked with libibverbs. The adapter's
 * interface must have both nodes' addresses, and PVRDMA_TEST_MUX must name
 * rdmacm-mux's socket.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

__attribute__((constructor)) static void find_mux(void)
{
    sim_mux_path = g_getenv("PVRDMA_TEST_MUX");
}

const TestTarget fixture_targets[] = {
    { "", ON_RXE, "rxe0", NULL },
    { NULL },
};
