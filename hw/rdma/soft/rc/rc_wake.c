/*
 * Waking a QP's requester or responder when it has packets to send.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_wake.h"

#include "rc_timeout.h"

RDMA_APART void rdma_soft_enqueue(SoftSender *sender, SoftLink *link,
                                  bool only_acks, bool first)
{
    /* A QP that is connected to itself can wake the sender that is running. */
    if (sender->waiting) {
        return;
    }
    sender->waiting = true;
    sender->link = link;
    rdma_soft_push(link,
                   only_acks                     ? &link->ack_senders :
                   sender->sends == SOFT_REPLIES ? &link->reply_senders :
                                                   &link->request_senders,
                   sender, first);
    if (sender->sends != SOFT_REPLIES) {
        rdma_soft_time_waiter(sender->qp->backend);
    }
}

void rdma_soft_wake(SoftQp *sqp, SoftSender *sender, bool only_acks)
{
    SoftPollRound *round = rdma_soft_this_round(sqp->links);

    if (sender->waiting) {
        return;
    }
    sender->quantum_left = SOFT_QUANTUM_PACKETS;
    if (round->open && round->woken_count < SOFT_MAX_WOKEN) {
        sender->waiting = true;
        round->woken[round->woken_count++] = sender;
    } else {
        rdma_soft_enqueue(sender, sqp->link, only_acks, false);
    }
}

void rdma_soft_wake_requester(void *opaque)
{
    SoftQp *sqp = opaque;

    rdma_soft_wake(sqp, &sqp->requester.sender, false);
}

SoftReply *rdma_soft_pending_reply(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;

    for (; resp->reply_cursor < resp->reply_count; resp->reply_cursor++) {
        SoftReply *reply = rdma_soft_reply_at(sqp, resp->reply_cursor);

        if (reply->next < reply->end) {
            return reply;
        }
    }
    return NULL;
}

void rdma_soft_wake_responder(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;

    if (rdma_soft_pending_reply(sqp)) {
        rdma_soft_wake(sqp, &resp->sender, false);
    } else if (resp->ack_due || resp->nak_due || sqp->congestion.cnp_due) {
        rdma_soft_wake(sqp, &resp->sender, true);
    }
}
