/*
 * The link to the guest's own addresses. Committing a packet delivers it, so
 * this link stands above the protocol, unlike the others.
 *
 * A process's connection copies its payload once, from the sender's pages to
 * the receiver's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_loopback.h"

#include "hw/rdma/core/engine/rdma_engine.h"
#include "soft_receive.h"

static bool loopback_has_room(SoftLink *link G_GNUC_UNUSED)
{
    return true;
}

/* Two QPs may send to each other at once. Only the lower waits for the lock. */
static bool lock_receiver(SoftOutput *out, RdmaQp *sender, RdmaQp *receiver)
{
    SoftPollRound *round = out->round;

    out->locked = NULL;
    if (!receiver || receiver == sender || receiver == round->sending ||
        receiver == round->receiving) {
        return true;
    }
    /* A final ACK may come from inside a delivery, whose batch must stay. */
    if (out->final) {
        out->locked = rdma_trylock_briefly(&receiver->lock) ? receiver : NULL;
        return out->locked;
    }
    rdma_soft_end_batch(round);
    if (receiver > sender) {
        rdma_lock(&receiver->lock);
    } else if (!rdma_trylock_briefly(&receiver->lock)) {
        return false;
    }
    rdma_soft_begin_batch(round, receiver);
    return true;
}

static RDMA_FLATTEN bool loopback_reserve(SoftLink *link, SoftOutput *out)
{
    if (!lock_receiver(out, out->sender->qp,
                       rdma_qp_find(link->dev, out->pkt.dest_qpn))) {
        return false;
    }
    /* An unreliable send completes before it is delivered, so copy it. */
    if (out->sender->qp->type != RDMA_QP_RC ||
        !rdma_soft_may_read_late(out->sender->qp)) {
        out->sink.at = out->round->frame;
        out->pkt.payload =
            (RdmaReader){ .at = out->sink.at, .left = out->pkt.length };
    } else {
        out->sink = (RdmaSink){ .piece = out->pieces,
                                .pieces_end = out->pieces + SOFT_MAX_PIECES };
        out->pkt.payload = (RdmaReader){ .next = out->pieces };
    }
    return true;
}

static void loopback_cancel(SoftLink *link G_GNUC_UNUSED, SoftOutput *out)
{
    if (out->locked) {
        rdma_unlock(&out->locked->lock);
    }
}

static RDMA_FLATTEN void loopback_commit(SoftLink *link, SoftOutput *out)
{
    RdmaDevice *dev = link->dev;
    RdmaQp *outer = out->round->sending;
    RocePacket *pkt = &out->pkt;

    pkt->pkey = RDMA_DEFAULT_PKEY;
    pkt->sgid = out->route->sgid;
    pkt->dgid = out->route->dgid;
    pkt->ip_header = NULL;
    rdma_thread(dev)->stats[RDMA_STAT_loopback_packets] += pkt->packets;
    rdma_thread(dev)->stats[RDMA_STAT_loopback_bytes] += pkt->length;
    out->round->sending = out->sender->qp;
    if (!rdma_soft_deliver_to(dev, rdma_qp_find(dev, pkt->dest_qpn), pkt,
                              out->route) &&
        !out->final) {
        rdma_soft_end_batch(out->round);
    }
    out->round->sending = outer;
    loopback_cancel(link, out);
}

static void loopback_activate(SoftLink *link)
{
    rdma_engine_link_ready(link->dev);
}

const SoftLinkOps rdma_soft_loopback_ops = {
    .has_room = loopback_has_room,
    .reserve = loopback_reserve,
    .commit = loopback_commit,
    .cancel = loopback_cancel,
    .activate = loopback_activate,
    .burst_bytes = SOFT_LOOPBACK_BURST_BYTES,
    .window_scale = SOFT_RELIABLE_WINDOW_SCALE,
    .peer_delays_acks = true,
    .bursts_in_place = true,
    .unlimited = true,
};
