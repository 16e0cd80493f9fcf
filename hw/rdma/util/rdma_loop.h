/*
 * A thread that runs a GLib main context.
 *
 * A backend starts it with the device lock, and stops it without. Its callbacks
 * take that lock themselves.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_LOOP_H
#define RDMA_LOOP_H

#include <glib-unix.h>

typedef struct RdmaLoop {
    GMainContext *context;
    GThread *thread;
    int stop; /* atomic */
} RdmaLoop;

void rdma_loop_start(RdmaLoop *loop, const char *name);
/* The source lasts until it is destroyed, or the loop is. */
GSource *rdma_loop_watch(RdmaLoop *loop, int fd, GUnixFDSourceFunc ready,
                         void *opaque);
/* Both are safe on a loop that was never started. */
void rdma_loop_stop(RdmaLoop *loop);
void rdma_loop_destroy(RdmaLoop *loop);

#endif
