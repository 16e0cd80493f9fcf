/*
 * The script stands in for the verbs backend's control thread. That saves two
 * wake-ups for each command, and lets it choose which host calls other vCPUs
 * overtake.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"

#define MAX_JOBS 1024

typedef struct Job {
    RdmaJob *run;
    RdmaDevice *dev;
    void *data;
} Job;

static RdmaHostOps sim_ops;
static RdmaBackendOps backend_ops;
/* The simulation's lock guards these, as any thread may add a job. */
static Job jobs[MAX_JOBS];
static unsigned queued, done;

/* Only the script's thread changes these. */
static _Thread_local bool in_job, overtaking;
static VerbsOvertaker overtaker;
static unsigned chances;

static void queue_job(RdmaBackend *backend, RdmaJob *run, void *data)
{
    g_assert_cmpuint(queued - done, <, MAX_JOBS);
    jobs[queued++ % MAX_JOBS] = (Job){ run, backend->dev, data };
}

/* A vCPU that overtakes a job leaves its own in the queue, as if it waited. */
static void wait_for_jobs(RdmaBackend *backend)
{
    if (in_job) {
        return;
    }
    sim_ops.lock(backend->dev->host);
    in_job = true;
    for (; done != queued; done++) {
        const Job *job = &jobs[done % MAX_JOBS];

        job->run(job->dev, job->data);
    }
    in_job = false;
    sim_ops.unlock(backend->dev->host);
}

static void offer_chance(void)
{
    if (in_job && !overtaking && overtaker.period &&
        ++chances % overtaker.period == 0) {
        overtaking = true;
        overtaker.step(overtaker.scene);
        overtaking = false;
    }
}

static void unlock_before_host_call(void *host)
{
    offer_chance();
    sim_ops.unlock(host);
}

static void lock_after_host_call(void *host)
{
    sim_ops.lock(host);
    offer_chance();
}

void verbs_jobs_take_over(Sim *sim)
{
    sim_ops = sim->host_ops;
    sim->host_ops.lock = lock_after_host_call;
    sim->host_ops.unlock = unlock_before_host_call;
    backend_ops = *sim_device(sim->nodes)->backend->ops;
    backend_ops.queue_job = queue_job;
    backend_ops.wait_for_jobs = wait_for_jobs;
    for (int i = 0; i < 2; i++) {
        sim_device(&sim->nodes[i])->backend->ops = &backend_ops;
    }
}

void verbs_jobs_set_overtaker(VerbsOvertaker chosen)
{
    overtaker = chosen;
    chances = 0;
}
