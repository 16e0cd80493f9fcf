/*
 * A thread that runs a GLib main context.
 *
 * A backend starts it with the device lock, and stops it without. Its callbacks
 * take that lock themselves.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_loop.h"

#include "rdma_signals.h"

static void *run(void *opaque)
{
    RdmaLoop *loop = opaque;

    rdma_block_signals();
    while (!g_atomic_int_get(&loop->stop)) {
        g_main_context_iteration(loop->context, TRUE);
    }
    return NULL;
}

void rdma_loop_start(RdmaLoop *loop, const char *name)
{
    loop->context = g_main_context_new();
    loop->thread = g_thread_new(name, run, loop);
}

GSource *rdma_loop_watch(RdmaLoop *loop, int fd, GUnixFDSourceFunc ready,
                         void *opaque)
{
    GSource *source = g_unix_fd_source_new(fd, G_IO_IN);

    g_source_set_callback(source, G_SOURCE_FUNC(ready), opaque, NULL);
    g_source_attach(source, loop->context);
    g_source_unref(source);
    return source;
}

void rdma_loop_stop(RdmaLoop *loop)
{
    if (loop->thread) {
        g_atomic_int_set(&loop->stop, TRUE);
        g_main_context_wakeup(loop->context);
        g_thread_join(g_steal_pointer(&loop->thread));
    }
}

void rdma_loop_destroy(RdmaLoop *loop)
{
    g_clear_pointer(&loop->context, g_main_context_unref);
}
