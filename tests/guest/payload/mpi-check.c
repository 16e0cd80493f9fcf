/*
 * Two ranks swap and add up buffers of many sizes, and check them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdio.h>

#define MOST (1 << 18)

/* MPICH's ABI, so that this needs none of its headers. */
enum {
    WORLD = 0x44000000,
    INTEGERS = 0x4c000405,
    SUM = 0x58000003,
};

int MPI_Init(int *argc, char ***argv);
int MPI_Comm_rank(int group, int *rank);
int MPI_Allreduce(const void *ours, void *all, int count, int type,
                  int operation, int group);
int MPI_Finalize(void);

int main(int argc, char **argv)
{
    static int ours[MOST], sums[MOST];
    int rank, wrong = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    for (int count = 1; count <= MOST; count *= 4) {
        for (int i = 0; i < count; i++) {
            ours[i] = (i + count) * (rank + 1);
        }
        MPI_Allreduce(ours, sums, count, INTEGERS, SUM, WORLD);
        for (int i = 0; i < count; i++) {
            wrong += sums[i] != 3 * (i + count);
        }
    }
    printf("rank %d has %d wrong\n", rank, wrong);
    return MPI_Finalize();
}
