/*
 * The descriptors that the engine waits for.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_epoll.h"

#include <poll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "rdma_timer.h"

#define CALLBACKS_PER_DISPATCH 32

bool rdma_epoll_control(int epoll, int operation, RdmaWatch *watch,
                        uint32_t events)
{
    return !epoll_ctl(epoll, operation, watch->fd,
                      &(struct epoll_event){ events, { .ptr = watch } });
}

void rdma_epoll_dispatch(int epoll, int64_t wait_ns)
{
    struct timespec wait = rdma_timespec(wait_ns);
    struct epoll_event event;

    if (wait_ns && ppoll(&(struct pollfd){ .fd = epoll, .events = POLLIN }, 1,
                         wait_ns == RDMA_NEVER ? NULL : &wait, NULL) <= 0) {
        return;
    }
    /* One at a time, as a callback may free another's watch. */
    for (int i = 0;
         i < CALLBACKS_PER_DISPATCH && epoll_wait(epoll, &event, 1, 0) == 1;
         i++) {
        const RdmaWatch *watch = event.data.ptr;

        watch->ready(watch->opaque);
    }
}

void rdma_epoll_close(int epoll, RdmaWatch *watch)
{
    if (watch->fd >= 0) {
        /* A child that has not yet called exec would keep the watch alive. */
        rdma_epoll_control(epoll, EPOLL_CTL_DEL, watch, 0);
        close(watch->fd);
        watch->fd = -1;
    }
}

int rdma_alarm_open(void)
{
    return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
}

bool rdma_alarm_watch(int epoll, RdmaWatch *alarm)
{
    return rdma_epoll_control(epoll, EPOLL_CTL_ADD, alarm, EPOLLIN | EPOLLET);
}

void rdma_alarm_set(RdmaWatch *alarm, int64_t delay_ns)
{
    /* A delay of 0 would disarm the timerfd. */
    timerfd_settime(
        alarm->fd, 0,
        &(struct itimerspec){ .it_value = rdma_timespec(delay_ns + 1) }, NULL);
}
