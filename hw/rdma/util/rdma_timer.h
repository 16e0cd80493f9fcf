/*
 * Any number of timers on one timer of the host's.
 *
 * Retry timers move with every ACK and almost never expire. So postponing or
 * stopping a timer only stores a number; the timer is sorted again when its old
 * place in the queue comes up.
 *
 * Every layer calls these with the device lock, which may be shared. A timer is
 * changed, and expires, with its owner's lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_TIMER_H
#define RDMA_TIMER_H

#include <time.h>

#include "rdma_lock.h"

#define RDMA_NEVER INT64_MAX
#define RDMA_SECOND_NS 1000000000LL

static inline struct timespec rdma_timespec(int64_t ns)
{
    return (struct timespec){ ns / RDMA_SECOND_NS, ns % RDMA_SECOND_NS };
}

/* Unlike the device's clock, this goes on while the guest is stopped. */
static inline int64_t rdma_monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * RDMA_SECOND_NS + now.tv_nsec;
}

typedef struct RdmaTimerQueue {
    /* The device's clock, and the one timer that runs the queue. */
    int64_t (*now_ns)(void *host);
    void *host;
    void (*set_timer)(void *runner, int64_t deadline_ns);
    void *runner;

    RdmaLock lock;
    GSequence *sorted; /* of RdmaTimer, by queued_for */
    int64_t next_run; /* atomic */
} RdmaTimerQueue;

typedef struct RdmaTimer {
    void (*expired)(void *opaque);
    void *opaque;
    RdmaLock *owner;
    int64_t deadline;
    int64_t queued_for;
    GSequenceIter *place;
} RdmaTimer;

/*
 * `owner` may be NULL if no thread that shares the device lock uses the timer.
 */
void rdma_timer_init(RdmaTimer *timer, RdmaLock *owner,
                     void (*expired)(void *opaque), void *opaque);
/* Stops the timer, and takes it out of the queue. It may be started again. */
void rdma_timer_remove(RdmaTimerQueue *queue, RdmaTimer *timer);
void rdma_timer_start_at(RdmaTimerQueue *queue, RdmaTimer *timer,
                         int64_t deadline);

static inline int64_t rdma_timer_now(const RdmaTimerQueue *queue)
{
    return queue->now_ns(queue->host);
}

static inline void rdma_timer_start(RdmaTimerQueue *queue, RdmaTimer *timer,
                                    int64_t delay_ns)
{
    rdma_timer_start_at(queue, timer, rdma_timer_now(queue) + delay_ns);
}

static inline void rdma_timer_stop(RdmaTimer *timer)
{
    timer->deadline = RDMA_NEVER;
}

static inline bool rdma_timer_is_running(const RdmaTimer *timer)
{
    return timer->deadline != RDMA_NEVER;
}

/* Expires a bounded number of due timers, and sets the queue's next run. */
void rdma_timer_run_due(RdmaTimerQueue *queue);

#endif
