/*
 * libFuzzer's entry. PVRDMA_FUZZ names the target.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FuzzTarget *run = fuzz_find_target(g_getenv("PVRDMA_FUZZ"));

    g_assert_nonnull(run);
    run(&(FuzzInput){ data, size });
    return 0;
}
