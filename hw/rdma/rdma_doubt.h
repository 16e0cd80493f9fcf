/*
 * Whether a guest that is polling can be left to move its own traffic.
 *
 * A program may poll and then spin on memory, for a WRITE that nobody is
 * moving. Each time that happens, its polls are doubted for twice as long.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_DOUBT_H
#define RDMA_DOUBT_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Whoever leaves the traffic to the guest looks in this often. */
#define RDMA_LOOK_IN_US 1000
#define RDMA_MAX_DOUBT_US 128000

typedef struct RdmaDoubt {
    int64_t length_us;
    int64_t until_us;
} RdmaDoubt;

/* `neglected`: traffic was waiting, and the guest had stopped polling. */
static inline void rdma_doubt_look_in(RdmaDoubt *doubt, bool neglected,
                                      int64_t now_us)
{
    if (neglected) {
        doubt->length_us =
            CLAMP(2 * doubt->length_us, RDMA_LOOK_IN_US, RDMA_MAX_DOUBT_US);
        doubt->until_us = now_us + doubt->length_us;
    } else {
        doubt->length_us -= doubt->length_us / 4;
    }
}

static inline bool rdma_doubt_trusts(const RdmaDoubt *doubt, int64_t now_us)
{
    return now_us >= doubt->until_us;
}

#endif
