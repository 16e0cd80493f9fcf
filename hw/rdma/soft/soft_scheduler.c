/*
 * Which QP's packet goes next, and on which link.
 *
 * A sender goes straight to its link if none waits there. Otherwise it joins
 * the link's queue, which is served round robin, so idle QPs cost nothing.
 * Receiving never sends: it only wakes senders, which run at the end of the
 * pass.
 *
 * Doorbells, timers and receiving call it, with the device lock, which may be
 * shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_scheduler.h"

#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/soft/rc/rc_path.h"
#include "hw/rdma/soft/rc/rc_replies.h"
#include "hw/rdma/soft/rc/rc_requester.h"
#include "hw/rdma/soft/rc/rc_retry.h"
#include "hw/rdma/soft/shm/shm_peers.h"
#include "hw/rdma/soft/shm/shm_ring.h"
#include "hw/rdma/soft/shm/shm_zero_copy.h"
#include "hw/rdma/trace.h"
#include "soft_datagram.h"
#include "soft_faults.h"
#include "soft_state.h"

/* For each link. These bound the time that one call takes. */
#define PACKETS_PER_ROUND 64
#define BYTES_PER_ROUND (256 * 1024)
/* A copy of about a microsecond. */
#define SHORT_BURST_BYTES (8U * 1024)

void rdma_soft_renew_budget(SoftPollRound *round)
{
    round->packets_left = PACKETS_PER_ROUND;
    round->bytes_left = BYTES_PER_ROUND;
}

bool rdma_soft_has_budget(const SoftPollRound *round)
{
    return round->packets_left > 0 && round->bytes_left > 0;
}

void rdma_soft_spend(SoftPollRound *round, uint32_t bytes)
{
    round->packets_left--;
    round->bytes_left -= (int32_t)bytes;
    round->bytes_moved += bytes + 1;
}

SoftPollRound *rdma_soft_begin_round(SoftBackend *soft)
{
    SoftPollRound *round = rdma_soft_this_round(soft);

    round->open = true;
    round->bytes_moved = 0;
    rdma_soft_renew_budget(round);
    return round;
}

static void flush(SoftPollRound *round)
{
    SoftLink *link = g_steal_pointer(&round->unflushed);

    if (link) {
        link->ops->flush(link);
    }
}

void rdma_soft_flush_later(SoftPollRound *round, SoftLink *link)
{
    if (round->unflushed != link) {
        flush(round);
        round->unflushed = link;
    }
}

static void push(SoftLink *link, GQueue *queue, SoftSender *sender, bool first)
{
    rdma_lock(&link->lock);
    sender->queue = queue;
    sender->node.data = sender;
    (first ? g_queue_push_head_link : g_queue_push_tail_link)(queue,
                                                              &sender->node);
    RDMA_STORE(link->senders, link->senders + 1);
    rdma_unlock(&link->lock);
    link->ops->activate(link);
}

static GQueue *queue_for(SoftLink *link, const SoftSender *sender,
                         bool only_acks)
{
    return only_acks                     ? &link->ack_senders :
           sender->sends == SOFT_REPLIES ? &link->reply_senders :
                                           &link->request_senders;
}

static RDMA_APART void enqueue(SoftSender *sender, SoftLink *link,
                               bool only_acks, bool first)
{
    /* A QP that is connected to itself can wake the sender that is running. */
    if (sender->waiting) {
        return;
    }
    sender->waiting = true;
    sender->link = link;
    push(link, queue_for(link, sender, only_acks), sender, first);
    if (sender->sends != SOFT_REPLIES) {
        rdma_soft_time_waiter(sender->sqp);
    }
}

void rdma_soft_move_to_link(SoftSender *sender)
{
    push(sender->link, &sender->link->request_senders, sender, false);
}

static void unlink_sender(SoftLink *link, SoftSender *sender)
{
    g_queue_unlink(g_steal_pointer(&sender->queue), &sender->node);
    RDMA_STORE(link->senders, link->senders - 1);
}

/* It still counts as waiting, so no other thread takes it. */
static SoftSender *pop(SoftLink *link, GQueue **queue)
{
    SoftSender *sender;

    rdma_lock(&link->lock);
    *queue = &link->ack_senders;
    if (!link->ack_senders.length) {
        bool replies = link->replies_next ? link->reply_senders.length :
                                            !link->request_senders.length;

        *queue = replies ? &link->reply_senders : &link->request_senders;
        link->replies_next = !replies;
    }
    sender = g_queue_peek_head(*queue);
    if (sender) {
        unlink_sender(link, sender);
    }
    rdma_unlock(&link->lock);
    return sender;
}

void rdma_soft_dequeue(SoftSender *sender)
{
    if (rdma_soft_waits_for_path(sender)) {
        g_queue_unlink(g_steal_pointer(&sender->queue), &sender->node);
    } else if (sender->link) {
        unlink_sender(sender->link, sender);
    }
    sender->waiting = false;
    sender->link = NULL;
}

RDMA_COLD void rdma_soft_wake_past_link(SoftSender *sender)
{
    SoftLink *link = sender->link;
    bool queued;

    if (!link) {
        return;
    }
    rdma_lock(&link->lock);
    queued = sender->queue;
    if (queued) {
        rdma_soft_dequeue(sender);
    }
    rdma_unlock(&link->lock);
    if (queued) {
        enqueue(sender, &link->soft->loopback, false, false);
    }
}

void rdma_soft_wake(SoftSender *sender, bool only_acks)
{
    SoftPollRound *round = rdma_soft_this_round(sender->sqp->soft);

    if (sender->waiting) {
        return;
    }
    sender->quantum_left = SOFT_QUANTUM_PACKETS;
    if (round->open && round->woken_count < SOFT_MAX_WOKEN) {
        sender->waiting = true;
        round->woken[round->woken_count++] = sender;
    } else {
        enqueue(sender, sender->sqp->link, only_acks, false);
    }
}

RDMA_APART uint32_t rdma_soft_burst_bytes(SoftBackend *soft, uint32_t most)
{
    uint32_t left = RDMA_LOAD(soft->short_bursts);

    if (!left || most <= SHORT_BURST_BYTES) {
        return most;
    }
    RDMA_STORE(soft->short_bursts, left - 1);
    return SHORT_BURST_BYTES;
}

uint32_t rdma_soft_burst_packets(const SoftQp *sqp, uint64_t wanted)
{
    uint32_t packets;

    /* Loopback has a buffer of only one packet to copy the kernel's into. */
    if (wanted == 1 || rdma_soft_has_packet_faults(sqp->qp->dev) ||
        (sqp->link == &sqp->soft->loopback && !rdma_soft_may_read_late(sqp))) {
        return 1;
    }
    packets = rdma_soft_burst_bytes(sqp->soft, sqp->link->ops->burst_bytes) /
              sqp->qp->attr.mtu;
    return CLAMP(packets, 1, wanted);
}

/* An ACK goes the way of what it answers, whose sender may be in a long copy.
 */
static bool is_short(const SoftOutput *out)
{
    const RocePacket *pkt = &out->pkt;

    return pkt->kind == ROCE_ACK ?
               !out->sender->sqp->responder.acks_long_message :
               pkt->kind == ROCE_DATAGRAM || (pkt->position == ROCE_ONLY &&
                                              pkt->length <= SOFT_SHORT_BYTES);
}

static bool may_send(const SoftOutput *out, const SoftLink *link)
{
    return out->pkt.kind == ROCE_ACK ||
           (rdma_soft_has_budget(out->round) &&
            (!rdma_soft_has_senders(link) || out->turn == link ||
             link->ops->unlimited));
}

bool rdma_soft_reserve(SoftOutput *out)
{
    SoftLink *link = out->link;

    if (link->bulk && (!is_short(out) ||
                       rdma_soft_is_in_bulk_lane(out->sender, link->bulk))) {
        link = out->link = link->bulk;
    }
    out->blocked = !may_send(out, link) || !link->ops->reserve(link, out);
    return !out->blocked;
}

void rdma_soft_cancel(SoftOutput *out)
{
    out->link->ops->cancel(out->link, out);
}

/* Returns false if the sender had nothing, or was blocked. */
static bool send_next(SoftSender *sender, SoftOutput *out)
{
    SoftQp *sqp = sender->sqp;
    const RdmaQp *qp = sqp->qp;
    RocePacket *pkt = &out->pkt;

    /* No peer may see what was left from another's packet. */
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

/* Until it has no more, must wait, or has had its turn. */
static RDMA_APART RDMA_FLATTEN void run_sender(SoftOutput *out,
                                               SoftSender *sender)
{
    out->sender = sender;
    while (send_next(sender, out)) {
        if (out->link->ops->flush) {
            rdma_soft_flush_later(out->round, out->link);
        }
        rdma_soft_spend(out->round, out->pkt.length);
        if (out->last || out->final) {
            return;
        }
        if (sender->quantum_left > out->pkt.packets) {
            sender->quantum_left -= out->pkt.packets;
            /* A path's longer turn is only for one that has the link alone. */
            if (sender->quantum_left > SOFT_QUANTUM_PACKETS &&
                rdma_soft_has_senders(out->link)) {
                sender->quantum_left = SOFT_QUANTUM_PACKETS;
            }
        } else {
            sender->quantum_left = SOFT_QUANTUM_PACKETS;
            if (rdma_soft_has_senders(out->link)) {
                enqueue(sender, out->link, false, false);
                return;
            }
        }
    }
    if (out->blocked && !out->final) {
        enqueue(sender, out->link, out->pkt.kind == ROCE_ACK,
                out->link == out->turn);
    }
}

static void run_in_round(SoftPollRound *round, SoftSender *sender,
                         SoftLink *turn)
{
    sender->waiting = false;
    sender->link = NULL;
    round->output.round = round;
    round->output.turn = turn;
    run_sender(&round->output, sender);
    if (sender->sends == SOFT_REQUESTS && sender->sqp->flight.active) {
        rdma_soft_end_turn(sender->sqp, &round->output);
    }
}

RDMA_APART void rdma_soft_kick(SoftSender *sender)
{
    SoftPollRound *round = rdma_soft_begin_round(sender->sqp->soft);

    if (sender->waiting) {
        round->joined = sender->link;
        rdma_soft_time_waiter(sender->sqp);
    } else {
        sender->quantum_left = SOFT_QUANTUM_PACKETS;
        run_in_round(round, sender, NULL);
    }
}

RDMA_COLD void rdma_soft_send_final_ack(SoftSender *sender)
{
    SoftPollRound *round = rdma_soft_this_round(sender->sqp->soft);
    /* The pass's own may be in use. */
    SoftOutput out = { .round = round, .final = true };

    run_sender(&out, sender);
    flush(round);
}

RDMA_APART void rdma_soft_run_link(SoftPollRound *round, SoftLink *link)
{
    SoftSender *sender;
    GQueue *queue;

    rdma_soft_renew_budget(round);
    while (rdma_soft_has_budget(round) && rdma_soft_has_senders(link) &&
           link->ops->has_room(link) && (sender = pop(link, &queue))) {
        RdmaQp *qp = sender->sqp->qp;

        if (!rdma_trylock_briefly(&qp->lock)) {
            push(link, queue, sender, true);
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
        RdmaQp *qp = sender->sqp->qp;

        rdma_lock(&qp->lock);
        run_in_round(round, sender, NULL);
        rdma_unlock(&qp->lock);
    }
    round->woken_count = 0;
    flush(round);
}

RDMA_APART RDMA_FLATTEN void rdma_soft_end_round(SoftPollRound *round)
{
    if (round->joined) {
        rdma_soft_run_link(round, g_steal_pointer(&round->joined));
    }
    rdma_soft_run_woken(round);
    round->open = false;
}

/* A QP to its own address stays here, even while the guest has removed that. */
bool rdma_soft_is_loopback(SoftBackend *soft, const RdmaRoute *route)
{
    return rdma_soft_has_mac(soft, route->dmac) &&
           (rdma_gid_equal(&route->dgid, &route->sgid) ||
            rdma_port_has_gid(soft->base.dev, &route->dgid));
}

/* The same-host link knows a VM by one MAC, and no other may speak there. */
SoftLink *rdma_soft_link_to(SoftBackend *soft, const RdmaRoute *route)
{
    SoftLink *link;

    if (rdma_soft_is_loopback(soft, route)) {
        return &soft->loopback;
    }
    link = rdma_soft_peer_link(soft, route->dmac);
    return link && memcmp(rdma_soft_interface_for(soft, route).mac,
                          rdma_port_link(soft->base.dev).mac,
                          RDMA_MAC_BYTES) == 0 ?
               link :
               &soft->netdev;
}

void rdma_soft_set_link(SoftQp *sqp, SoftLink *link)
{
    SoftSender *senders[] = { &sqp->requester.sender, &sqp->responder.sender };
    bool moves = link != sqp->link;

    if (moves) {
        rdma_soft_revoke_qp(sqp);
    }
    sqp->link = link;
    for (size_t i = 0; i < G_N_ELEMENTS(senders); i++) {
        senders[i]->in_bulk_ring &= !moves;
        if (senders[i]->waiting) {
            rdma_soft_dequeue(senders[i]);
            rdma_soft_wake(senders[i], false);
        }
    }
}

void rdma_soft_choose_links(SoftBackend *soft)
{
    RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &soft->base.dev->qps) {
        SoftQp *sqp = qp->backend;
        SoftLink *link;

        /* Each datagram finds its own link from here. */
        if (qp->type != RDMA_QP_RC || !rdma_qp_can_receive(qp)) {
            rdma_soft_set_link(sqp, &soft->loopback);
            continue;
        }
        link = rdma_soft_link_to(soft, &qp->attr.route);
        if (link != sqp->link) {
            rdma_soft_set_link(sqp, link);
            rdma_soft_retransmit(sqp);
        }
    }
}
