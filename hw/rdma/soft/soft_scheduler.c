/*
 * Which QP's packet goes next, and on which link.
 *
 * Receiving never sends: it only queues senders. Packets leave at the end of a
 * pass, when each link serves its senders round robin. Only senders with work
 * are queued, so idle QPs cost nothing.
 *
 * Doorbells, timers and receiving call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_scheduler.h"

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/trace.h"
#include "soft_completer.h"
#include "soft_peers.h"
#include "soft_qp.h"
#include "soft_state.h"

/* These bound the time that one call holds the lock. */
#define STEPS_PER_RUN 64
#define BYTES_PER_RUN (256 * 1024)

void rdma_soft_dequeue(SoftSender *sender)
{
    if (sender->queue) {
        g_queue_unlink(sender->queue, &sender->node);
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
    sender->quantum_left = SOFT_QUANTUM_PACKETS;
    sender->node.data = sender;
    g_queue_push_tail_link(queue, &sender->node);
}

void rdma_soft_wake(SoftSender *sender, GQueue *queue)
{
    SoftBackend *soft = sender->sqp->soft;

    rdma_soft_enqueue(sender, queue);
    if (!soft->in_pass && !sender->sqp->link->full) {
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
    pkt->imm_inv = RDMA_NO_IMM_INV;
    pkt->solicited = pkt->ack_request = false;
    out->link = sqp->link;
    out->route = &qp->attr.route;
    out->mtu = qp->attr.mtu ?: RDMA_MAX_MTU;
    if (!sender->next_packet(sqp, out)) {
        return false;
    }
    pkt->opcode = roce_opcode_of(pkt);
    pkt->psn &= RDMA_PSN_MASK;
    trace_rdma_soft_send(pkt->dest_qpn, pkt->opcode, pkt->psn, pkt->length);
    out->link->ops->transmit(out->link, out);
    return true;
}

void rdma_soft_send_final_ack(SoftSender *sender)
{
    SoftLink *link = sender->sqp->link;
    SoftOutput out = { 0 }; /* the link's own may be in use */

    if (link->ops->has_room(link, true)) {
        send_next(sender, &out);
    }
}

static SoftSender *first_sender(const SoftLink *link)
{
    GList *first = link->ack_senders.head ? link->ack_senders.head :
                                            link->data_senders.head;

    return first ? first->data : NULL;
}

void rdma_soft_run_link(SoftLink *link)
{
    uint32_t bytes = 0;
    SoftOutput *out = &link->output;

    for (int step = 0; step < STEPS_PER_RUN && bytes < BYTES_PER_RUN; step++) {
        SoftSender *sender = first_sender(link);

        if (!sender || !link->ops->has_room(link, false)) {
            return;
        }
        if (!send_next(sender, out)) {
            /* Unless it has moved to the link of its next datagram. */
            if (sender->sqp->link == link) {
                rdma_soft_dequeue(sender);
            }
            continue;
        }
        bytes += out->pkt.length;
        if (out->pkt.kind == ROCE_ACK && sender->queue == &link->ack_senders) {
            rdma_soft_dequeue(sender);
        } else if (sender->quantum_left > out->pkt.packets) {
            sender->quantum_left -= out->pkt.packets;
        } else if (sender->queue) {
            rdma_soft_dequeue(sender);
            rdma_soft_enqueue(sender, &link->data_senders);
        }
    }
}

void rdma_soft_begin_pass(SoftBackend *soft)
{
    if (soft->fabric || soft->peers->len) {
        rdma_soft_follow_port(soft);
    }
    soft->in_pass = true;
}

void rdma_soft_end_pass(SoftBackend *soft, bool use_netdev)
{
    if (rdma_soft_has_senders(&soft->loopback)) {
        rdma_soft_run_link(&soft->loopback);
    }
    if (use_netdev && rdma_soft_has_senders(&soft->netdev)) {
        rdma_soft_run_link(&soft->netdev);
    }
    rdma_soft_run_peers(soft);
    soft->in_pass = false;
    if ((rdma_soft_has_senders(&soft->netdev) && !soft->netdev.full) ||
        rdma_soft_has_senders(&soft->loopback)) {
        rdma_device_schedule(soft->base.dev);
    }
}

/* A QP keeps its source address even after the guest has unbound it. */
bool rdma_soft_is_loopback(RdmaDevice *dev, const RdmaRoute *route)
{
    RdmaLinkState port = rdma_port_link(dev);

    return memcmp(port.mac, route->dmac, RDMA_MAC_BYTES) == 0 &&
           (rdma_gid_equal(&route->dgid, &route->sgid) ||
            rdma_port_has_gid(dev, &route->dgid));
}

SoftLink *rdma_soft_link_to(SoftBackend *soft, const RdmaRoute *route)
{
    if (rdma_soft_is_loopback(soft->base.dev, route)) {
        return &soft->loopback;
    }
    return rdma_soft_peer_link(soft, route->dmac) ?: &soft->netdev;
}

void rdma_soft_set_link(SoftQp *sqp, SoftLink *link)
{
    SoftSender *senders[] = { &sqp->requester.sender, &sqp->responder.sender };

    sqp->link = link;
    for (size_t i = 0; i < G_N_ELEMENTS(senders); i++) {
        if (senders[i]->queue) {
            rdma_soft_wake(senders[i], &link->data_senders);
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
