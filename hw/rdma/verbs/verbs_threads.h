/*
 * The control, completion and MAD threads.
 *
 * The backend starts the threads and queues jobs with the device lock, and each
 * job runs with that lock. Stopping the threads and waiting for jobs are done
 * without the lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_THREADS_H
#define VERBS_THREADS_H

#include "verbs_state.h"

void rdma_verbs_threads_start(VerbsBackend *verbs);
void rdma_verbs_threads_stop(VerbsBackend *verbs);
void rdma_verbs_queue_job(RdmaBackend *backend, RdmaJob *job, void *data);
void rdma_verbs_wait_for_jobs(RdmaBackend *backend);

#endif
