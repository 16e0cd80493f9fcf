/*
 * libFuzzer's entry. PVRDMA_FUZZ names the target.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <net/if.h>

#include "fuzz.h"
#include "tests/adapter/strict.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FuzzTarget *run = fuzz_find_target(g_getenv("PVRDMA_FUZZ"));

    g_assert_nonnull(run);
    run(&(FuzzInput){ data, size });
    return 0;
}

/* The model's only interface. libc would open a socket for each question. */
unsigned if_nametoindex(const char *name)
{
    return g_str_equal(name, STRICT_INTERFACE);
}
