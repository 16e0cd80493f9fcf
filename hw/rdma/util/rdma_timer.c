/*
 * Timers.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/core/rdma_device.h"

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

static void enqueue(RdmaDevice *dev, RdmaTimer *timer)
{
    timer->queued_for = timer->deadline;
    timer->place =
        g_sequence_insert_sorted(dev->timers, timer, compare_timers, NULL);
}

static void set_host_timer(RdmaDevice *dev, int64_t deadline)
{
    dev->host_deadline = deadline;
    dev->host_ops->set_timer(dev->host, deadline);
}

void rdma_timer_start(RdmaDevice *dev, RdmaTimer *timer, int64_t delay_ns)
{
    timer->deadline = dev->host_ops->now_ns(dev->host) + delay_ns;
    if (timer->place && timer->queued_for <= timer->deadline) {
        return;
    }
    dequeue(timer);
    enqueue(dev, timer);
    if (timer->deadline < dev->host_deadline) {
        set_host_timer(dev, timer->deadline);
    }
}

static RdmaTimer *first_timer(RdmaDevice *dev)
{
    GSequenceIter *first = g_sequence_get_begin_iter(dev->timers);

    return g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
}

void rdma_timer_run_due(RdmaDevice *dev)
{
    int64_t now = dev->host_ops->now_ns(dev->host);
    RdmaTimer *timer;

    if (now < dev->host_deadline) {
        return;
    }
    for (int i = 0; i < TIMERS_PER_RUN; i++) {
        timer = first_timer(dev);
        if (!timer || timer->queued_for > now) {
            break;
        }
        dequeue(timer);
        if (timer->deadline <= now) {
            rdma_timer_stop(timer);
            timer->expired(timer->opaque);
        } else if (rdma_timer_is_running(timer)) {
            enqueue(dev, timer);
        }
    }
    timer = first_timer(dev);
    set_host_timer(dev, timer ? timer->queued_for : RDMA_NEVER);
}
