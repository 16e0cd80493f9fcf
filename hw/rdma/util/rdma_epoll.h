/*
 * The descriptors that the engine waits for. Unlike a GLib context's, a wait
 * can be shorter than a millisecond, and costs the same with any number.
 *
 * Any thread may change the set. Callbacks run in the engine, with no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_EPOLL_H
#define RDMA_EPOLL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

/* A callback may still come after another thread has removed its watch. */
typedef struct RdmaWatch {
    int fd;
    void (*ready)(void *opaque);
    void *opaque;
} RdmaWatch;

/* The operation and events are epoll_ctl's. A failure sets errno. */
bool rdma_epoll_control(int epoll, int operation, RdmaWatch *watch,
                        uint32_t events);
/* Runs the ready callbacks, after waiting up to wait_ns, or RDMA_NEVER. */
void rdma_epoll_dispatch(int epoll, int64_t wait_ns);
/* Removes the watch and closes its descriptor, if it has one. */
void rdma_epoll_close(int epoll, RdmaWatch *watch);

/* An alarm is a watch that becomes ready once, after a delay. */
int rdma_alarm_open(void);
bool rdma_alarm_watch(int epoll, RdmaWatch *alarm);
void rdma_alarm_set(RdmaWatch *alarm, int64_t delay_ns);

#endif
