/*
 * Any number of timers on the host's one.
 *
 * Every layer calls it, and timers expire, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_timer.h"

#define TIMERS_PER_RUN 1024

void rdma_timer_init(RdmaTimer *timer, void (*expired)(void *opaque),
                     void *opaque)
{
    *timer = (RdmaTimer){
        .expired = expired,
        .opaque = opaque,
        .deadline = RDMA_NEVER,
    };
}

static void dequeue(RdmaTimer *timer)
{
    g_clear_pointer(&timer->place, g_sequence_remove);
}

void rdma_timer_destroy(RdmaTimer *timer)
{
    rdma_timer_stop(timer);
    dequeue(timer);
}

static int compare_timers(const void *a, const void *b,
                          void *unused G_GNUC_UNUSED)
{
    const RdmaTimer *left = a, *right = b;

    return (left->queued_for > right->queued_for) -
           (left->queued_for < right->queued_for);
}

static void enqueue(RdmaTimerQueue *queue, RdmaTimer *timer)
{
    timer->queued_for = timer->deadline;
    timer->place =
        g_sequence_insert_sorted(queue->sorted, timer, compare_timers, NULL);
}

static void set_host_timer(RdmaTimerQueue *queue, int64_t deadline)
{
    queue->host_deadline = deadline;
    queue->set_timer(queue->host, deadline);
}

void rdma_timer_start(RdmaTimerQueue *queue, RdmaTimer *timer, int64_t delay_ns)
{
    timer->deadline = queue->now_ns(queue->host) + delay_ns;
    if (timer->place && timer->queued_for <= timer->deadline) {
        return;
    }
    dequeue(timer);
    enqueue(queue, timer);
    if (timer->deadline < queue->host_deadline) {
        set_host_timer(queue, timer->deadline);
    }
}

static RdmaTimer *first_timer(RdmaTimerQueue *queue)
{
    GSequenceIter *first = g_sequence_get_begin_iter(queue->sorted);

    return g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
}

void rdma_timer_run_due(RdmaTimerQueue *queue)
{
    int64_t now = queue->now_ns(queue->host);
    RdmaTimer *timer;

    if (now < queue->host_deadline) {
        return;
    }
    for (int i = 0; i < TIMERS_PER_RUN; i++) {
        timer = first_timer(queue);
        if (!timer || timer->queued_for > now) {
            break;
        }
        dequeue(timer);
        if (timer->deadline <= now) {
            rdma_timer_stop(timer);
            timer->expired(timer->opaque);
        } else if (rdma_timer_is_running(timer)) {
            enqueue(queue, timer);
        }
    }
    timer = first_timer(queue);
    set_host_timer(queue, timer ? timer->queued_for : RDMA_NEVER);
}
