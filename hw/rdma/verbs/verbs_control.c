/*
 * The control thread, which runs the device's jobs in order.
 *
 * The core queues a job with the device lock, and the job runs with it. Waiting
 * for jobs is done without it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_control.h"

#include "hw/rdma/util/rdma_signals.h"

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

void rdma_verbs_control_start(VerbsBackend *verbs)
{
    g_mutex_init(&verbs->control.lock);
    g_cond_init(&verbs->control.changed);
    verbs->control.thread = g_thread_pool_new(run_job, verbs, 1, true, NULL);
}

void rdma_verbs_control_stop(VerbsBackend *verbs)
{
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
