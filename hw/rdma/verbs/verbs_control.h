/*
 * The control thread, which runs the device's jobs in order.
 *
 * The core queues a job with the device lock, and the job runs with it. Waiting
 * for jobs is done without it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_CONTROL_H
#define VERBS_CONTROL_H

#include "verbs_state.h"

void rdma_verbs_control_start(VerbsBackend *verbs);
void rdma_verbs_control_stop(VerbsBackend *verbs);
void rdma_verbs_queue_job(RdmaBackend *backend, RdmaJob *job, void *data);
void rdma_verbs_wait_for_jobs(RdmaBackend *backend);

#endif
