/*
 * Any number of timers on the host's one.
 *
 * Retry timers move with every ACK and almost never expire. So postponing or
 * stopping a timer only stores a number; it is sorted again when its old place
 * in the queue comes up.
 *
 * Every layer calls it, and timers expire, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_TIMER_H
#define RDMA_TIMER_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define RDMA_NEVER INT64_MAX

typedef struct RdmaTimerQueue {
    /* The host's clock and its one timer, as in RdmaHostOps. */
    int64_t (*now_ns)(void *host);
    void (*set_timer)(void *host, int64_t deadline_ns);
    void *host;
    GSequence *sorted; /* of RdmaTimer, by queued_for */
    int64_t host_deadline;
} RdmaTimerQueue;

typedef struct RdmaTimer {
    void (*expired)(void *opaque);
    void *opaque;
    int64_t deadline;
    int64_t queued_for;
    GSequenceIter *place;
} RdmaTimer;

void rdma_timer_init(RdmaTimer *timer, void (*expired)(void *opaque),
                     void *opaque);
void rdma_timer_destroy(RdmaTimer *timer);
void rdma_timer_start(RdmaTimerQueue *queue, RdmaTimer *timer,
                      int64_t delay_ns);

static inline void rdma_timer_stop(RdmaTimer *timer)
{
    timer->deadline = RDMA_NEVER;
}

static inline bool rdma_timer_is_running(const RdmaTimer *timer)
{
    return timer->deadline != RDMA_NEVER;
}

/* Serves a bounded number of due timers, and sets the host's for the next. */
void rdma_timer_run_due(RdmaTimerQueue *queue);

#endif
