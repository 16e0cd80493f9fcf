/*
 * Unreliable datagrams, QP1's included (IBA 9.8.3).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_datagram.h"

#include "hw/rdma/core/rdma_datagram.h"
#include "hw/rdma/core/rdma_multicast.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/diag/rdma_injection.h"
#include "hw/rdma/soft/link/link_causes.h"
#include "hw/rdma/soft/rc/rc_path.h"
#include "hw/rdma/soft/rc/rc_timeout.h"
#include "hw/rdma/soft/rc/rc_wake.h"
#include "soft_route.h"

void rdma_soft_finish_unreliable(SoftQp *sqp, RdmaStatus status)
{
    sqp->requester.current = NULL;
    sqp->requester.progress = 0;
    rdma_qp_complete_send(sqp->qp, status);
}

bool rdma_soft_fill_unreliable(SoftQp *sqp, uint32_t offset, SoftOutput *out)
{
    if (!rdma_soft_reserve(out)) {
        if (rdma_soft_has_stalled_for(out->link, SOFT_DATAGRAM_LIFETIME_NS)) {
            rdma_soft_note(sqp, RDMA_STAT_tx_drop_link_stalled, 0);
            rdma_soft_finish_unreliable(sqp, RDMA_STATUS_OK);
            /* The next request may be for another link. */
            out->link = &rdma_soft_of(sqp->qp->dev)->loopback;
        }
        return false;
    }
    if (!rdma_work_read(sqp->qp, sqp->requester.current, offset, &out->sink,
                        out->pkt.length)) {
        rdma_soft_cancel(out);
        rdma_soft_finish_unreliable(sqp, RDMA_STATUS_LOCAL_PROTECTION);
        return false;
    }
    return true;
}

/*
 * No switch sends a frame back to its sender. So each of this device's own
 * members gets a copy in loopback, and the last copy goes to the netdev.
 * Returns the member that this copy is for, or NULL.
 */
static RDMA_APART const RdmaQp *aim_at_group(const SoftQp *sqp, SoftOutput *out)
{
    RdmaDevice *dev = sqp->qp->dev;
    RdmaRoute *route = &out->datagram_route;
    const RdmaQp *member =
        out->pkt.dest_qpn == RDMA_MULTICAST_QPN ?
            rdma_multicast_next(dev, &route->dgid, sqp->requester.progress) :
            NULL;

    if (member) {
        memcpy(route->dmac, rdma_port_link(dev).mac, RDMA_MAC_BYTES);
        out->pkt.dest_qpn = member->number;
    } else {
        roce_group_mac(&route->dgid, route->dmac);
    }
    return member;
}

RDMA_APART RDMA_FLATTEN bool rdma_soft_next_datagram(SoftQp *sqp,
                                                     SoftOutput *out)
{
    SoftRequester *req = &sqp->requester;
    RdmaSendWr *wr = req->current ?: rdma_qp_next_send(sqp->qp);
    RocePacket *pkt = &out->pkt;
    const RdmaQp *member;

    req->current = wr;
    if (!wr) {
        return false;
    }
    if (wr->status != RDMA_STATUS_OK) {
        rdma_soft_finish_unreliable(sqp, wr->status);
        return false;
    }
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
    pkt->psn = req->next;
    member = rdma_gid_is_multicast(&out->route->dgid) ? aim_at_group(sqp, out) :
                                                        NULL;
    out->link = rdma_soft_link_to(rdma_soft_of(sqp->qp->dev), out->route);
    if (!rdma_soft_fill_unreliable(sqp, 0, out)) {
        return false;
    }
    if (member) {
        req->progress = member->number;
    } else {
        req->next++;
        rdma_soft_finish_unreliable(sqp, RDMA_STATUS_OK);
    }
    return true;
}

/* The kernel finds a listener's address by the VLAN of the request. */
static uint16_t vlan_of(const RdmaQp *qp, const RocePacket *pkt)
{
    RoceInterface ours;

    if (qp->type != RDMA_QP_GSI || !qp->dev->reports_vlans) {
        return 0;
    }
    ours = rdma_soft_interface_for(
        &rdma_soft_of(qp->dev)->eth.interfaces,
        &(RdmaRoute){ .sgid = pkt->dgid, .dgid = pkt->sgid });
    return ours.tag_count ? ours.tags[ours.tag_count - 1] & ROCE_TAG_VLAN : 0;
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
        .vlan = vlan_of(sqp->qp, pkt),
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

/* A sender that waits for a stalled netdev runs again, to drop its request. */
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
