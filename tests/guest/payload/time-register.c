/*
 * time-register BYTES: prints the median seconds that ibv_reg_mr takes.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <time.h>

#include "connect.h"

#define RUNS 3
/* QEMU 7.2 registers only whole pages. */
#define PAGE_BYTES 4096

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) -
           (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    struct ibv_pd *pd = open_device();
    size_t bytes = argc == 2 ? strtoul(argv[1], NULL, 0) : 0;
    char *memory = bytes ? aligned_alloc(PAGE_BYTES, bytes) : NULL;
    double seconds[RUNS];

    check(memory, "usage: time-register BYTES");
    memset(memory, 1, bytes);
    for (int i = 0; i < RUNS; i++) {
        double start = now();
        struct ibv_mr *mr =
            ibv_reg_mr(pd, memory, bytes, IBV_ACCESS_LOCAL_WRITE);

        seconds[i] = now() - start;
        check(mr && !ibv_dereg_mr(mr), "ibv_reg_mr");
    }
    free(memory);
    qsort(seconds, RUNS, sizeof(*seconds), compare);
    return printf("%g\n", seconds[RUNS / 2]) < 0;
}
