/*
 * Any number of timers on one timer of the host's. A timer's place in the queue
 * changes only with both its owner's lock and the queue's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_timer.h"

#include "rdma_bytes.h"

#define TIMERS_PER_RUN 1024

void rdma_timer_init(RdmaTimer *timer, RdmaLock *owner,
                     void (*expired)(void *opaque), void *opaque)
{
    *timer = (RdmaTimer){
        .expired = expired,
        .opaque = opaque,
        .owner = owner,
        .deadline = RDMA_NEVER,
    };
}

static void dequeue(RdmaTimer *timer)
{
    g_clear_pointer(&timer->place, g_sequence_remove);
}

void rdma_timer_remove(RdmaTimerQueue *queue, RdmaTimer *timer)
{
    rdma_timer_stop(timer);
    rdma_lock(&queue->lock);
    dequeue(timer);
    rdma_unlock(&queue->lock);
}

static int compare_timers(const void *a, const void *b,
                          void *unused G_GNUC_UNUSED)
{
    const RdmaTimer *left = a, *right = b;

    return (left->queued_for > right->queued_for) -
           (left->queued_for < right->queued_for);
}

static void set_next_run(RdmaTimerQueue *queue, int64_t deadline)
{
    RDMA_STORE(queue->next_run, deadline);
    queue->set_timer(queue->runner, deadline);
}

static RDMA_COLD void sort_in(RdmaTimerQueue *queue, RdmaTimer *timer)
{
    rdma_lock(&queue->lock);
    dequeue(timer);
    timer->queued_for = timer->deadline;
    timer->place =
        g_sequence_insert_sorted(queue->sorted, timer, compare_timers, NULL);
    if (timer->deadline < queue->next_run) {
        set_next_run(queue, timer->deadline);
    }
    rdma_unlock(&queue->lock);
}

void rdma_timer_start_at(RdmaTimerQueue *queue, RdmaTimer *timer,
                         int64_t deadline)
{
    timer->deadline = deadline;
    if (!timer->place || timer->queued_for > timer->deadline) {
        sort_in(queue, timer);
    }
}

/* Returns the first timer queued for `by` or sooner, else sets the next run. */
static RdmaTimer *first_timer(RdmaTimerQueue *queue, int64_t by)
{
    GSequenceIter *first;
    RdmaTimer *timer;

    rdma_lock(&queue->lock);
    first = g_sequence_get_begin_iter(queue->sorted);
    timer = g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
    if (!timer || timer->queued_for > by) {
        set_next_run(queue, timer ? timer->queued_for : RDMA_NEVER);
        timer = NULL;
    }
    rdma_unlock(&queue->lock);
    return timer;
}

static void expire_or_sort(RdmaTimerQueue *queue, RdmaTimer *timer, int64_t now)
{
    bool due = timer->deadline <= now;

    if (rdma_timer_is_running(timer) && !due) {
        sort_in(queue, timer);
        return;
    }
    rdma_timer_remove(queue, timer);
    if (due) {
        timer->expired(timer->opaque);
    }
}

void rdma_timer_run_due(RdmaTimerQueue *queue)
{
    int64_t now = queue->now_ns(queue->host);
    RdmaTimer *timer;

    if (now < RDMA_LOAD(queue->next_run)) {
        return;
    }
    for (int left = TIMERS_PER_RUN;
         (timer = first_timer(queue, left ? now : INT64_MIN)); left--) {
        RdmaLock unowned = { 0 }, *owner = timer->owner ?: &unowned;

        rdma_lock(owner);
        expire_or_sort(queue, timer, now);
        rdma_unlock(owner);
    }
}
