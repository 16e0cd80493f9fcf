/*
 * What every link has in common: its queues of senders, the budget of a poll
 * round, the size of a burst, and noticing a stall.
 *
 * The protocol, the links and the scheduler call it, with the device lock. If
 * that is shared, a function that takes a sender needs the lock of its QP.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "link.h"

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

SoftPollRound *rdma_soft_begin_round(SoftLinks *links)
{
    SoftPollRound *round = rdma_soft_this_round(links);

    round->open = true;
    round->bytes_moved = 0;
    rdma_soft_renew_budget(round);
    return round;
}

void rdma_soft_flush(SoftPollRound *round)
{
    SoftLink *link = g_steal_pointer(&round->unflushed);

    if (link) {
        link->ops->flush(link);
    }
}

void rdma_soft_flush_later(SoftPollRound *round, SoftLink *link)
{
    if (round->unflushed != link) {
        rdma_soft_flush(round);
        round->unflushed = link;
    }
}

void rdma_soft_begin_batch(SoftPollRound *round, RdmaQp *qp)
{
    round->receiving = qp;
    rdma_batch_open(qp, &round->batch);
}

void rdma_soft_end_batch(SoftPollRound *round)
{
    RdmaQp *qp = g_steal_pointer(&round->receiving);

    if (qp) {
        rdma_batch_close(qp);
        rdma_unlock(&qp->lock);
    }
}

void rdma_soft_push(SoftLink *link, GQueue *queue, SoftSender *sender,
                    bool first)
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

void rdma_soft_unlink(SoftLink *link, SoftSender *sender)
{
    g_queue_unlink(g_steal_pointer(&sender->queue), &sender->node);
    RDMA_STORE(link->senders, link->senders - 1);
}

SoftSender *rdma_soft_pop(SoftLink *link, GQueue **queue)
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
        rdma_soft_unlink(link, sender);
    }
    rdma_unlock(&link->lock);
    return sender;
}

RDMA_APART uint32_t rdma_soft_burst_bytes(SoftLinks *links, uint32_t most)
{
    uint32_t left = RDMA_LOAD(links->short_bursts);

    if (!left || most <= SHORT_BURST_BYTES) {
        return most;
    }
    RDMA_STORE(links->short_bursts, left - 1);
    return SHORT_BURST_BYTES;
}

uint32_t rdma_soft_burst_packets(const SoftLink *link, const RdmaQp *qp,
                                 uint64_t wanted)
{
    uint32_t packets;

    /* Loopback copies what it may not read late into a one-packet buffer. */
    if (wanted == 1 || rdma_soft_has_packet_faults(qp->dev) ||
        (link->ops->bursts_in_place && !rdma_soft_may_read_late(qp))) {
        return 1;
    }
    packets = rdma_soft_burst_bytes(link->links, link->ops->burst_bytes) /
              qp->attr.mtu;
    return CLAMP(packets, 1, wanted);
}

/*
 * An ACK takes the ring of the message that it answers: the requester of a long
 * message may be busy with a long copy.
 */
static bool is_short(const SoftOutput *out)
{
    const RocePacket *pkt = &out->pkt;

    return pkt->kind == ROCE_ACK ?
               !out->sender->acks_long_message :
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

static bool is_consumed(const SoftLink *ring, uint32_t slots)
{
    return (int32_t)(__atomic_load_n(ring->consumed, __ATOMIC_ACQUIRE) -
                     slots) >= 0;
}

/* Whether the peer has yet to read a burst that this sender put in `bulk`. */
static bool is_in_bulk_ring(SoftSender *sender, const SoftLink *bulk)
{
    if (sender->in_bulk_ring && is_consumed(bulk, sender->bulk_slot)) {
        sender->in_bulk_ring = false;
    }
    return sender->in_bulk_ring;
}

bool rdma_soft_reserve(SoftOutput *out)
{
    SoftLink *link = out->link;

    if (link->bulk &&
        (!is_short(out) || is_in_bulk_ring(out->sender, link->bulk))) {
        link = out->link = link->bulk;
    }
    out->blocked = !may_send(out, link) || !link->ops->reserve(link, out);
    return !out->blocked;
}

void rdma_soft_cancel(SoftOutput *out)
{
    out->link->ops->cancel(out->link, out);
}

void rdma_soft_revoke_qp(const SoftLink *link, const RdmaQp *qp)
{
    if (link->bulk) {
        link->ops->revoke(link->bulk, NULL, qp->number);
    }
}

RDMA_APART void rdma_soft_revoke_request(const SoftLink *link,
                                         const RdmaSendWr *wr)
{
    if (link->bulk && !is_consumed(link->bulk, wr->sequence.zero_copy_until)) {
        link->ops->revoke(link->bulk, wr, 0);
    }
}

void rdma_soft_watch_link(SoftLink *link)
{
    SoftStall *stall = &link->stall;

    if (!RDMA_LOAD(stall->watching) && !RDMA_LOAD(stall->since) &&
        !__atomic_exchange_n(&stall->watching, true, __ATOMIC_SEQ_CST)) {
        rdma_timer_start(&link->dev->timers, &stall->timer,
                         SOFT_STALL_CHECK_NS);
    }
}

void rdma_soft_link_moved(SoftLink *link)
{
    RDMA_SET(link->stall.moved, true);
    if (G_UNLIKELY(RDMA_TAKE(link->stall.since))) {
        rdma_soft_watch_link(link);
    }
}

bool rdma_soft_has_stalled_for(const SoftLink *link, int64_t ns)
{
    int64_t since = RDMA_LOAD(link->stall.since);

    return since && rdma_timer_now(&link->dev->timers) - since >= ns;
}
