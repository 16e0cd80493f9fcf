/*
 * A CQ's doorbell. Polling or arming a CQ also decides who serves the links.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_cq_doorbell.h"

#include "hw/rdma/core/engine/rdma_engine.h"
#include "hw/rdma/core/engine/rdma_polling.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/diag/rdma_injection.h"
#include "rdma_send_doorbell.h"

/* With hostile timing, this share of armings gets an event at once. */
#define EARLY_EVENTS 0.25

RDMA_APART void rdma_cq_arm(RdmaCq *cq, RdmaArm arm)
{
    RdmaDevice *dev = cq->context->dev;

    rdma_stream_end(dev);
    rdma_cq_request_event(cq, arm,
                          dev->faults.hostile_timing &&
                              rdma_faults_random(dev) < EARLY_EVENTS);
    rdma_engine_cq_armed(dev);
    RDMA_BACKEND_CALL(dev, arm_cq, cq);
}

/* An adapter's CQ, and hostile timing, need each poll. */
static void suppress_polls(RdmaCq *cq, bool idle)
{
    RdmaDevice *dev = cq->context->dev;
    uint32_t polls =
        idle && !dev->backend->ops->poll_cq && !dev->faults.hostile_timing ?
            rdma_polling_needless_polls(dev, rdma_stream_was_long(dev)) :
            0;

    if (polls + 1 != RDMA_LOAD(cq->quiet_polls)) {
        rdma_lock(&cq->lock);
        if (!cq->failed) {
            dev->guest_ops->suppress_poll_notify(cq, polls);
        }
        RDMA_STORE(cq->quiet_polls, polls + 1);
        rdma_unlock(&cq->lock);
    }
}

RdmaDoorbellResult rdma_cq_polled_empty(RdmaCq *cq)
{
    RdmaDevice *dev = cq->context->dev;
    uint32_t completions = rdma_thread(dev)->completions;
    bool useful = RDMA_LOAD(cq->awaits_poll), pushed;

    if (cq->context->extended) {
        rdma_stream_end(dev);
    }
    if (useful) {
        rdma_lock(&cq->lock);
        rdma_cq_release_backlog(cq);
        rdma_unlock(&cq->lock);
    }
    if (G_UNLIKELY(dev->faults.hostile_timing)) {
        rdma_injection_release(dev, cq);
    }
    RDMA_BACKEND_CALL(dev, poll_cq, cq);
    useful |= completions != rdma_thread(dev)->completions;
    useful |= rdma_polling_vcpu_turn(dev, RDMA_LOAD(cq->arm));
    pushed = RDMA_LOAD(cq->pushed);
    if (pushed) {
        RDMA_STORE(cq->pushed, false);
    }
    if (cq->context->extended) {
        suppress_polls(cq, !useful && !pushed);
    }
    return rdma_polling_should_sleep(dev, !useful && !pushed) ?
               RDMA_DOORBELL_POLL_SLEEP :
           useful ? RDMA_DOORBELL_POLL_USEFUL :
           pushed ? RDMA_DOORBELL_POLL_DRAINED :
                    RDMA_DOORBELL_POLL_IDLE;
}
