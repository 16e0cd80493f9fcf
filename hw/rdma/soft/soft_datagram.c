/*
 * Unreliable datagrams, QP1's included (IBA 9.8.3).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_datagram.h"

#include "hw/rdma/core/rdma_datagram.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/diag/rdma_injection.h"
#include "hw/rdma/soft/link/link_causes.h"
#include "hw/rdma/soft/rc/rc_path.h"
#include "hw/rdma/soft/rc/rc_timeout.h"
#include "hw/rdma/soft/rc/rc_wake.h"
#include "soft_route.h"

RDMA_APART RDMA_FLATTEN bool rdma_soft_next_datagram(SoftQp *sqp,
                                                     SoftOutput *out)
{
    RdmaQp *qp = sqp->qp;
    SoftRequester *req = &sqp->requester;
    RdmaSendWr *wr = g_steal_pointer(&req->current) ?: rdma_qp_next_send(qp);
    RocePacket *pkt = &out->pkt;

    if (!wr) {
        return false;
    }
    if (wr->status != RDMA_STATUS_OK) {
        rdma_qp_complete_send(qp, wr->status);
        return false;
    }
    out->link = rdma_soft_link_to(rdma_soft_of(sqp->qp->dev), &wr->ud.route);
    out->datagram_route = wr->ud.route;
    out->route = &out->datagram_route;
    pkt->kind = ROCE_DATAGRAM;
    pkt->position = ROCE_ONLY;
    pkt->imm_inv = wr->imm_inv;
    pkt->imm_or_rkey = wr->imm_or_rkey;
    pkt->solicited = wr->solicited;
    pkt->dest_qpn = wr->ud.qpn;
    pkt->qkey = wr->ud.qkey;
    pkt->length = wr->data.length;
    if (!rdma_soft_reserve(out)) {
        if (rdma_soft_has_stalled_for(out->link, SOFT_DATAGRAM_LIFETIME_NS)) {
            rdma_soft_note(sqp, RDMA_STAT_tx_drop_link_stalled, 0);
            rdma_qp_complete_send(qp, RDMA_STATUS_OK);
            /* The next datagram may be for another link. */
            out->link = &rdma_soft_of(sqp->qp->dev)->loopback;
        } else {
            req->current = wr;
        }
        return false;
    }
    pkt->psn = req->next++;
    if (!rdma_work_read(qp, wr, 0, &out->sink, pkt->length)) {
        rdma_soft_cancel(out);
        rdma_qp_complete_send(qp, RDMA_STATUS_LOCAL_PROTECTION);
        return false;
    }
    rdma_qp_complete_send(qp, RDMA_STATUS_OK);
    return true;
}

RDMA_APART RDMA_FLATTEN void rdma_soft_receive_datagram(SoftQp *sqp,
                                                        const RocePacket *pkt,
                                                        const RdmaRoute *route)
{
    uint8_t ip_header[ROCE_IPV6_BYTES];
    RdmaCompletion wc = {
        .length = pkt->length,
        .imm_inv = pkt->imm_inv,
        .imm_or_rkey = pkt->imm_or_rkey,
        .source_qpn = pkt->source_qpn,
        .network = rdma_network_of(&pkt->dgid),
        .solicited = pkt->solicited,
    };

    /* The guest gets an IP header even if the datagram came in no frame. */
    if (route) {
        RdmaRoute unmarked = *route;

        unmarked.traffic_class = rdma_route_dscp_bits(route);
        roce_encode_ip(pkt, &unmarked, ip_header);
    }
    if (pkt->length > RDMA_MAX_MTU) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_malformed, pkt->length);
    } else if (pkt->qkey != sqp->qp->attr.qkey) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_qkey, pkt->qkey);
        rdma_soft_note_refusal(sqp->qp, pkt, RDMA_STATUS_OK,
                               "it has Q_Key 0x%x, and the QP has 0x%x",
                               pkt->qkey, sqp->qp->attr.qkey);
    } else {
        if (G_UNLIKELY(sqp->qp->dev->faults.active) &&
            rdma_qp_take_recv(sqp->qp)) {
            rdma_injection_receive(sqp->qp, RDMA_OP_RECV, &pkt->sgid,
                                   pkt->length);
        }
        rdma_datagram_receive(sqp->qp, route ? ip_header : pkt->ip_header,
                              pkt->payload, wc);
    }
}

/* A sender that waits for a stalled netdev runs again, to drop its datagram. */
RDMA_COLD void rdma_soft_datagram_timer_expired(void *opaque)
{
    SoftQp *sqp = opaque;
    SoftBackend *soft = rdma_soft_of(sqp->qp->dev);
    SoftSender *sender = &sqp->requester.sender;
    SoftLink *link = sender->link;
    bool queued = false;

    if (!rdma_soft_has_stalled_for(&soft->eth.link,
                                   SOFT_DATAGRAM_LIFETIME_NS)) {
        rdma_soft_time_waiter(sqp);
    } else if (link) {
        rdma_lock(&link->lock);
        queued = sender->queue;
        if (queued) {
            rdma_soft_dequeue(sender);
        }
        rdma_unlock(&link->lock);
    }
    if (queued) {
        rdma_soft_enqueue(sender, &soft->loopback, false, false);
    }
}
