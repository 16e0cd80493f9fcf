/*
 * Whose packet goes next. Only senders with work are queued, so idle QPs cost
 * nothing, and each gets a turn of the same length.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_internal.h"

/* Bounds the time that one call holds the host's lock. */
#define STEPS_PER_RUN 64

void rdma_soft_dequeue(SoftSender *sender)
{
    if (sender->queue) {
        g_queue_unlink(sender->queue, &sender->link);
        sender->queue = NULL;
    }
}

void rdma_soft_enqueue(SoftSender *sender, GQueue *queue)
{
    if (sender->queue == queue) {
        return;
    }
    rdma_soft_dequeue(sender);
    sender->queue = queue;
    sender->turn_left = SOFT_TURN_PACKETS;
    sender->link.data = sender;
    g_queue_push_tail_link(queue, &sender->link);
}

void rdma_soft_wake(SoftSender *sender, GQueue *queue)
{
    rdma_soft_enqueue(sender, queue);
    if (!sender->sqp->lane->full) {
        rdma_device_schedule(sender->sqp->qp->dev);
    }
}

bool rdma_soft_send_next(SoftSender *sender)
{
    SoftQp *sqp = sender->sqp;
    SoftOutput out = {
        .pkt.dest_qpn = sqp->qp->attr.dest_qpn,
        .pkt.source_qpn = sqp->qp->number,
        .route = sqp->qp->attr.route,
        .payload = sqp->soft->frame + ROCE_HEADROOM,
        .ends_turn = sender->turn_left == 1,
    };

    if (!sender->next_packet(sqp, &out)) {
        return false;
    }
    rdma_soft_transmit(sqp->soft, &out);
    return true;
}

static SoftSender *first_sender(const SoftLane *lane)
{
    GList *first = lane->acks.head ? lane->acks.head : lane->turns.head;

    return first && !lane->full ? first->data : NULL;
}

static void run_lane(SoftLane *lane)
{
    for (int step = 0; step < STEPS_PER_RUN; step++) {
        SoftSender *sender = first_sender(lane);

        if (!sender) {
            return;
        }
        if (!rdma_soft_send_next(sender)) {
            rdma_soft_dequeue(sender);
        } else if (sender->queue && --sender->turn_left == 0) {
            rdma_soft_dequeue(sender);
            rdma_soft_enqueue(sender, &sender->sqp->lane->turns);
        }
    }
}

void rdma_soft_take_turns(SoftBackend *soft)
{
    run_lane(&soft->link);
    run_lane(&soft->loopback);
    if (first_sender(&soft->link) || first_sender(&soft->loopback)) {
        rdma_device_schedule(soft->base.dev);
    }
}
