/*
 * time-register BYTES: prints the median seconds that ibv_reg_mr takes.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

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
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context =
        devices && *devices ? ibv_open_device(*devices) : NULL;
    struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
    size_t bytes = argc == 2 ? strtoul(argv[1], NULL, 0) : 0;
    char *memory = pd && bytes ? aligned_alloc(PAGE_BYTES, bytes) : NULL;
    double seconds[RUNS];

    if (!memory) {
        perror("usage: time-register BYTES, with an RDMA device");
        return 1;
    }
    memset(memory, 1, bytes);
    for (int i = 0; i < RUNS; i++) {
        double start = now();
        struct ibv_mr *mr =
            ibv_reg_mr(pd, memory, bytes, IBV_ACCESS_LOCAL_WRITE);

        seconds[i] = now() - start;
        if (!mr || ibv_dereg_mr(mr)) {
            perror("ibv_reg_mr");
            free(memory);
            return 1;
        }
    }
    free(memory);
    qsort(seconds, RUNS, sizeof(*seconds), compare);
    return printf("%g\n", seconds[RUNS / 2]) < 0;
}
