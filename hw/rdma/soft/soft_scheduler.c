/*
 * Whose packet goes next, and on which lane. Only senders with work are queued,
 * so idle QPs cost nothing, and each gets a turn of the same length.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/rdma_port.h"
#include "hw/rdma/trace.h"
#include "soft_internal.h"

/* These bound the time that one call holds the lock. */
#define STEPS_PER_RUN 64
#define BYTES_PER_RUN (256 * 1024)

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
    SoftBackend *soft = sender->sqp->soft;

    rdma_soft_enqueue(sender, queue);
    if (!soft->in_pass && !sender->sqp->lane->full) {
        rdma_device_schedule(soft->base.dev);
    }
}

/* Returns false if the sender had nothing. */
static bool send_next(SoftSender *sender, SoftOutput *out)
{
    SoftQp *sqp = sender->sqp;
    const RdmaQp *qp = sqp->qp;
    RocePacket *pkt = &out->pkt;

    /* The other fields count only for kinds of packet that set them. */
    pkt->dest_qpn = qp->attr.dest_qpn;
    pkt->source_qpn = qp->number;
    pkt->packets = 1;
    pkt->length = pkt->syndrome = 0;
    pkt->extra = RDMA_EXTRA_NONE;
    pkt->solicited = pkt->ack_request = false;
    out->lane = sqp->lane;
    out->route = &qp->attr.route;
    out->mtu = qp->attr.mtu ?: RDMA_MAX_MTU;
    if (!sender->next_packet(sqp, out)) {
        return false;
    }
    pkt->opcode = roce_opcode_of(pkt);
    pkt->psn &= RDMA_PSN_MASK;
    trace_rdma_soft_send(pkt->dest_qpn, pkt->opcode, pkt->psn, pkt->length);
    out->lane->ops->transmit(out->lane, out);
    return true;
}

void rdma_soft_send_last_ack(SoftSender *sender)
{
    SoftLane *lane = sender->sqp->lane;
    SoftOutput out = { 0 }; /* the lane's own may be in use */

    if (lane->ops->has_room(lane, true)) {
        send_next(sender, &out);
    }
}

static SoftSender *first_sender(const SoftLane *lane)
{
    GList *first = lane->acks.head ? lane->acks.head : lane->turns.head;

    return first ? first->data : NULL;
}

void rdma_soft_run_lane(SoftLane *lane)
{
    uint32_t bytes = 0;
    SoftOutput *out = &lane->output;

    for (int step = 0; step < STEPS_PER_RUN && bytes < BYTES_PER_RUN; step++) {
        SoftSender *sender = first_sender(lane);

        if (!sender || !lane->ops->has_room(lane, false)) {
            return;
        }
        if (!send_next(sender, out)) {
            /* Unless it has moved to the lane of its next datagram. */
            if (sender->sqp->lane == lane) {
                rdma_soft_dequeue(sender);
            }
            continue;
        }
        bytes += out->pkt.length;
        if (out->pkt.kind == ROCE_ACK && sender->queue == &lane->acks) {
            rdma_soft_dequeue(sender);
        } else if (sender->turn_left > out->pkt.packets) {
            sender->turn_left -= out->pkt.packets;
        } else if (sender->queue) {
            rdma_soft_dequeue(sender);
            rdma_soft_enqueue(sender, &lane->turns);
        }
    }
}

void rdma_soft_begin_pass(SoftBackend *soft)
{
    if (soft->fabric || soft->peers->len) {
        rdma_soft_follow_link(soft);
    }
    soft->in_pass = true;
}

void rdma_soft_end_pass(SoftBackend *soft, bool use_netdev)
{
    if (rdma_soft_has_senders(&soft->loopback)) {
        rdma_soft_run_lane(&soft->loopback);
    }
    if (use_netdev && rdma_soft_has_senders(&soft->link)) {
        rdma_soft_run_lane(&soft->link);
    }
    rdma_soft_run_peers(soft);
    soft->in_pass = false;
    if ((rdma_soft_has_senders(&soft->link) && !soft->link.full) ||
        rdma_soft_has_senders(&soft->loopback)) {
        rdma_device_schedule(soft->base.dev);
    }
}

/* A QP keeps its source address even after the guest has unbound it. */
bool rdma_soft_is_loopback(RdmaDevice *dev, const RdmaRoute *route)
{
    RdmaLinkState link = rdma_port_link(dev);

    return memcmp(link.mac, route->dmac, RDMA_MAC_BYTES) == 0 &&
           (rdma_gid_equal(&route->dgid, &route->sgid) ||
            rdma_port_has_gid(dev, &route->dgid));
}

SoftLane *rdma_soft_lane_to(SoftBackend *soft, const RdmaRoute *route)
{
    if (rdma_soft_is_loopback(soft->base.dev, route)) {
        return &soft->loopback;
    }
    return rdma_soft_peer_lane(soft, route->dmac) ?: &soft->link;
}

void rdma_soft_set_lane(SoftQp *sqp, SoftLane *lane)
{
    SoftSender *senders[] = { &sqp->requester.sender, &sqp->responder.sender };

    sqp->lane = lane;
    for (size_t i = 0; i < G_N_ELEMENTS(senders); i++) {
        if (senders[i]->queue) {
            rdma_soft_wake(senders[i], &lane->turns);
        }
    }
}

void rdma_soft_choose_lanes(SoftBackend *soft)
{
    RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &soft->base.dev->qps) {
        SoftQp *sqp = qp->backend;
        SoftLane *lane;

        /* Each datagram finds its own lane from here. */
        if (qp->type != RDMA_QP_RC || !rdma_qp_can_receive(qp)) {
            rdma_soft_set_lane(sqp, &soft->loopback);
            continue;
        }
        lane = rdma_soft_lane_to(soft, &qp->attr.route);
        if (lane != sqp->lane) {
            rdma_soft_set_lane(sqp, lane);
            rdma_soft_resend(sqp);
        }
    }
}
