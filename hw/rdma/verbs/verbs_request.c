/*
 * The queues in which QPs wait: for an address handle, a registration, or the
 * device's next run.
 *
 * The code that posts requests calls it, and so do the caches' workers, with
 * the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_request.h"

void rdma_verbs_wait_in(VerbsQp *vqp, GQueue *queue)
{
    if (vqp->waits_in) {
        g_queue_unlink(vqp->waits_in, &vqp->link);
    }
    vqp->waits_in = queue;
    if (queue) {
        vqp->link.data = vqp;
        g_queue_push_tail_link(queue, &vqp->link);
    }
}

void rdma_verbs_wake(VerbsQp *vqp)
{
    rdma_verbs_wait_in(vqp, &vqp->verbs->ready);
    rdma_device_schedule(vqp->verbs->base.dev);
}

void rdma_verbs_wake_all(GQueue *queue)
{
    while (queue->head) {
        rdma_verbs_wake(queue->head->data);
    }
}
