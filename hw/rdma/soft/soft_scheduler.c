/*
 * Which QP's packet goes next.
 *
 * A sender goes straight to its link if no other waits there. Otherwise it
 * joins the link's queue, which is served round robin, so idle QPs cost
 * nothing. Receiving never sends: it only wakes senders, which run at the end
 * of the poll round.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_scheduler.h"

#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/soft/rc/rc_replies.h"
#include "hw/rdma/soft/rc/rc_requester.h"
#include "hw/rdma/soft/rc/rc_timeout.h"
#include "hw/rdma/soft/rc/rc_wake.h"
#include "hw/rdma/trace.h"
#include "soft_datagram.h"
#include "soft_fast_path.h"
#include "soft_faults.h"
#include "soft_uc.h"

/* Returns false if the sender had nothing, or was blocked. */
static bool send_next(SoftSender *sender, SoftOutput *out)
{
    const RdmaQp *qp = sender->qp;
    SoftQp *sqp = qp->backend;
    RocePacket *pkt = &out->pkt;

    /* No peer may see fields that were left from another QP's packet. */
    memset(pkt, 0, offsetof(RocePacket, addr));
    pkt->addr = pkt->compare = pkt->swap_or_add = pkt->original = 0;
    pkt->dest_qpn = qp->attr.dest_qpn;
    pkt->source_qpn = qp->number;
    pkt->packets = 1;
    pkt->length = 0;
    out->link = sqp->link;
    out->route = &qp->attr.route;
    out->key = 0;
    out->blocked = out->last = out->corrupt = out->marked = false;
    if (G_UNLIKELY(sqp->to_send.length) && rdma_soft_send_kept(sqp, out)) {
        return !out->blocked;
    }
    if (!(sender->sends == SOFT_REQUESTS ? rdma_soft_next_request(sqp, out) :
          sender->sends == SOFT_REPLIES  ? rdma_soft_next_reply(sqp, out) :
          qp->type == RDMA_QP_UC         ? rdma_soft_next_uc_packet(sqp, out) :
                                           rdma_soft_next_datagram(sqp, out))) {
        return false;
    }
    pkt->opcode = roce_opcode_of(pkt);
    pkt->psn &= RDMA_PSN_MASK;
    if (G_UNLIKELY(sqp->lost_address)) {
        rdma_soft_cancel(out);
        rdma_soft_note(sqp, RDMA_STAT_tx_drop_no_address, pkt->psn);
        return true;
    }
    if (rdma_soft_has_packet_faults(qp->dev) && rdma_soft_intercept(sqp, out)) {
        return true;
    }
    trace_rdma_soft_send(pkt->dest_qpn, pkt->opcode, pkt->psn, pkt->length);
    out->link->ops->commit(out->link, out);
    return true;
}

/* Runs a sender until it is done, must wait, or has had its turn. */
static RDMA_APART RDMA_FLATTEN void run_sender(SoftOutput *out,
                                               SoftSender *sender)
{
    out->sender = sender;
    while (send_next(sender, out)) {
        if (out->link->ops->flush) {
            rdma_soft_flush_later(out->round, out->link);
        }
        rdma_soft_spend(out->round, out->pkt.length);
        if (out->pkt.length > SOFT_SHORT_BYTES) {
            rdma_batch_flush(sender->qp);
        }
        if (out->last || out->final) {
            return;
        }
        if (sender->quantum_left > out->pkt.packets) {
            sender->quantum_left -= out->pkt.packets;
            /* A path's longer turn is only for a QP that has the link alone. */
            if (sender->quantum_left > SOFT_QUANTUM_PACKETS &&
                rdma_soft_has_senders(out->link)) {
                sender->quantum_left = SOFT_QUANTUM_PACKETS;
            }
        } else {
            sender->quantum_left = SOFT_QUANTUM_PACKETS;
            if (rdma_soft_has_senders(out->link)) {
                rdma_soft_enqueue(sender, out->link, false, false);
                return;
            }
        }
    }
    if (out->blocked && !out->final) {
        rdma_soft_enqueue(sender, out->link, out->pkt.kind == ROCE_ACK,
                          out->link == out->turn);
    }
}

static void run_in_round(SoftPollRound *round, SoftSender *sender,
                         SoftLink *turn)
{
    RDMA_UNINITIALIZED RdmaBatch batch;

    sender->waiting = false;
    sender->link = NULL;
    round->output.round = round;
    round->output.turn = turn;
    /* These requests complete as they leave. */
    if (sender->sends == SOFT_UNRELIABLE) {
        rdma_batch_open(sender->qp, &batch);
    }
    run_sender(&round->output, sender);
    rdma_batch_close(sender->qp);
    rdma_soft_end_batch(round);
    if (sender->sends == SOFT_REQUESTS) {
        SoftQp *sqp = sender->qp->backend;

        if (sqp->flight.active) {
            rdma_soft_end_turn(sqp, &round->output);
        }
    }
}

/* Begins a round, in which packets leave at once if no other sender waits. */
static RDMA_APART void kick(SoftQp *sqp)
{
    SoftPollRound *round = rdma_soft_begin_round(sqp->links);
    SoftSender *sender = &sqp->requester.sender;

    if (sender->waiting) {
        round->joined = sender->link;
        rdma_soft_time_waiter(sqp);
    } else {
        sender->quantum_left = SOFT_QUANTUM_PACKETS;
        run_in_round(round, sender, NULL);
    }
}

/* The posting vCPU sends the first packets itself: no thread has to wake. */
RDMA_FLATTEN void rdma_soft_kick_send(RdmaQp *qp)
{
    SoftQp *sqp = qp->backend;

    if (!rdma_soft_send_batch(sqp)) {
        kick(sqp);
    }
}

/*
 * A program may close its QP the moment that it sees the last receive. The ACK
 * for that message must still go, or the peer's send would fail.
 */
RDMA_COLD void rdma_soft_send_final_ack(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;

    resp->ack_due |= resp->ack_delayed;
    if (sqp->qp->dev->active && resp->ack_due) {
        /* The round's own output may be in use. */
        SoftOutput out = { .round = rdma_soft_this_round(sqp->links),
                           .final = true };

        resp->reply_cursor = resp->reply_count;
        resp->nak_due = resp->extra_acks = sqp->flight.probes_due = 0;
        resp->failing = sqp->congestion.cnp_due = false;
        run_sender(&out, &resp->sender);
        rdma_soft_flush(out.round);
    }
}

RDMA_APART void rdma_soft_run_link(SoftPollRound *round, SoftLink *link)
{
    SoftSender *sender;
    GQueue *queue;

    rdma_soft_renew_budget(round);
    while (rdma_soft_has_budget(round) && rdma_soft_has_senders(link) &&
           link->ops->has_room(link) &&
           (sender = rdma_soft_pop(link, &queue))) {
        RdmaQp *qp = sender->qp;

        if (!rdma_trylock_briefly(&qp->lock)) {
            rdma_soft_push(link, queue, sender, true);
            return;
        }
        run_in_round(round, sender, link);
        rdma_unlock(&qp->lock);
        if (round->output.blocked && round->output.link == link) {
            return;
        }
        round->packets_left--;
    }
}

void rdma_soft_run_woken(SoftPollRound *round)
{
    for (uint32_t i = 0; i < round->woken_count; i++) {
        SoftSender *sender = round->woken[i];
        RdmaQp *qp = sender->qp;

        rdma_lock(&qp->lock);
        run_in_round(round, sender, NULL);
        rdma_unlock(&qp->lock);
    }
    round->woken_count = 0;
    rdma_soft_flush(round);
}

RDMA_APART RDMA_FLATTEN void rdma_soft_end_round(SoftPollRound *round)
{
    if (round->joined) {
        rdma_soft_run_link(round, g_steal_pointer(&round->joined));
    }
    rdma_soft_run_woken(round);
    round->open = false;
}
