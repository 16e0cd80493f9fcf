/*
 * Whether traffic can be left to a guest that is polling a CQ.
 *
 * A polling vCPU can receive packets itself, so the thread that normally does
 * it steps back. But a program may stop polling and spin on memory, waiting for
 * a WRITE that nobody then receives. A watchdog finds that, and each time the
 * thread stays in charge for twice as long.
 *
 * The fabric's thread calls this with the device lock, and QEMU's busy polling
 * with the BQL.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_POLL_BACKOFF_H
#define RDMA_POLL_BACKOFF_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* How often the watchdog checks that the guest is still polling. */
#define RDMA_POLL_WATCHDOG_US 1000
#define RDMA_MAX_POLL_BACKOFF_US 128000

typedef struct RdmaPollBackoff {
    int64_t length_us;
    int64_t until_us;
} RdmaPollBackoff;

/* `neglected`: traffic was waiting, and the guest had stopped polling. */
static inline void rdma_poll_backoff_update(RdmaPollBackoff *backoff,
                                            bool missed_traffic, int64_t now_us)
{
    if (missed_traffic) {
        backoff->length_us =
            CLAMP(2 * backoff->length_us, RDMA_POLL_WATCHDOG_US,
                  RDMA_MAX_POLL_BACKOFF_US);
        backoff->until_us = now_us + backoff->length_us;
    } else {
        backoff->length_us -= backoff->length_us / 4;
    }
}

static inline bool rdma_poll_backoff_is_over(const RdmaPollBackoff *backoff,
                                             int64_t now_us)
{
    return now_us >= backoff->until_us;
}

#endif
