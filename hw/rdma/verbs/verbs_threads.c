/*
 * The backend's threads. The control thread runs the device's jobs in order.
 * The completion thread waits for the host's completions and events. The MAD
 * thread serves the socket to rdmacm-mux.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_threads.h"

#include <glib-unix.h>

#include "hw/rdma/util/rdma_signals.h"
#include "verbs_cq.h"
#include "verbs_events.h"

typedef struct QueuedJob {
    RdmaJob *run;
    void *data;
} QueuedJob;

static void run_job(void *data, void *opaque)
{
    g_autofree QueuedJob *job = data;
    VerbsBackend *verbs = opaque;
    VerbsControl *control = &verbs->control;

    rdma_block_signals();
    rdma_verbs_lock(verbs);
    job->run(verbs->base.dev, job->data);
    rdma_verbs_unlock(verbs);

    g_mutex_lock(&control->lock);
    control->done++;
    g_cond_broadcast(&control->changed);
    g_mutex_unlock(&control->lock);
}

static void *run_loop(void *opaque)
{
    VerbsLoop *loop = opaque;

    rdma_block_signals();
    while (!g_atomic_int_get(&loop->stop)) {
        g_main_context_iteration(loop->context, true);
    }
    return NULL;
}

static void start_loop(VerbsLoop *loop, const char *name)
{
    loop->context = g_main_context_new();
    loop->thread = g_thread_new(name, run_loop, loop);
}

static void stop_loop(VerbsLoop *loop)
{
    if (loop->thread) {
        g_atomic_int_set(&loop->stop, true);
        g_main_context_wakeup(loop->context);
        g_thread_join(loop->thread);
    }
}

static void watch(VerbsBackend *verbs, int fd, GUnixFDSourceFunc ready)
{
    g_autoptr(GSource) source = g_unix_fd_source_new(fd, G_IO_IN);

    g_source_set_callback(source, G_SOURCE_FUNC(ready), verbs, NULL);
    g_source_attach(source, verbs->completion_loop.context);
}

void rdma_verbs_threads_start(VerbsBackend *verbs)
{
    g_mutex_init(&verbs->control.lock);
    g_cond_init(&verbs->control.changed);
    verbs->control.thread = g_thread_pool_new(run_job, verbs, 1, true, NULL);
    start_loop(&verbs->completion_loop, "pvrdma-complete");
    watch(verbs, verbs->channel->fd, rdma_verbs_channel_ready);
    watch(verbs, verbs->port.context->async_fd, rdma_verbs_event_ready);
    if (verbs->has_mux) {
        start_loop(&verbs->mad_loop, "pvrdma-mad");
    }
}

void rdma_verbs_threads_stop(VerbsBackend *verbs)
{
    stop_loop(&verbs->completion_loop);
    stop_loop(&verbs->mad_loop);
    g_thread_pool_free(verbs->control.thread, false, true);
    g_cond_clear(&verbs->control.changed);
    g_mutex_clear(&verbs->control.lock);
}

void rdma_verbs_queue_job(RdmaBackend *backend, RdmaJob *job, void *data)
{
    VerbsControl *control = &((VerbsBackend *)backend)->control;
    QueuedJob queued = { job, data };

    g_mutex_lock(&control->lock);
    control->queued++;
    g_mutex_unlock(&control->lock);
    g_thread_pool_push(control->thread, g_memdup2(&queued, sizeof(queued)),
                       NULL);
}

void rdma_verbs_wait_for_jobs(RdmaBackend *backend)
{
    VerbsControl *control = &((VerbsBackend *)backend)->control;

    g_mutex_lock(&control->lock);
    for (uint64_t last = control->queued; control->done < last;) {
        g_cond_wait(&control->changed, &control->lock);
    }
    g_mutex_unlock(&control->lock);
}
