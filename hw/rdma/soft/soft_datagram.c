/*
 * Unreliable datagrams, QP1's included (IBA 9.8.3).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_internal.h"

bool rdma_soft_next_datagram(SoftQp *sqp, SoftOutput *out)
{
    RdmaQp *qp = sqp->qp;
    RdmaSendWr *wr = rdma_qp_next_send(qp);
    RocePacket *pkt = &out->pkt;

    if (!wr) {
        return false;
    }
    if (wr->status == RDMA_STATUS_OK &&
        !rdma_sg_read(qp->pd, &wr->data, 0, out->payload, wr->data.length)) {
        wr->status = RDMA_STATUS_LOCAL_PROTECTION;
    }
    if (wr->status != RDMA_STATUS_OK) {
        rdma_qp_complete_send(qp, wr->status);
        return false;
    }

    out->route = wr->ud.route;
    pkt->kind = ROCE_DATAGRAM;
    pkt->position = ROCE_ONLY;
    pkt->extra = wr->extra;
    pkt->extra_value = wr->extra_value;
    pkt->solicited = wr->solicited;
    pkt->dest_qpn = wr->ud.qpn;
    pkt->qkey = wr->ud.qkey;
    pkt->psn = sqp->requester.next++;
    pkt->length = wr->data.length;
    rdma_qp_complete_send(qp, RDMA_STATUS_OK);
    return true;
}

/* The IP header goes where the GRH would; IPv4's at the end (A17.4.5.2). */
static RdmaStatus place(RdmaQp *qp, const RdmaRecvWr *wr, const RocePacket *pkt,
                        RdmaNetwork network)
{
    size_t ip_bytes =
        network == RDMA_NETWORK_IPV4 ? ROCE_IPV4_BYTES : ROCE_IPV6_BYTES;
    uint8_t grh[RDMA_GRH_BYTES] = { 0 };
    RdmaPd *pd = rdma_qp_recv_pd(qp);

    if (wr->status != RDMA_STATUS_OK) {
        return wr->status;
    }
    if (wr->data.length < sizeof(grh) + pkt->length) {
        return RDMA_STATUS_LOCAL_LENGTH;
    }
    memcpy(grh + sizeof(grh) - ip_bytes, pkt->ip_header, ip_bytes);
    if (!rdma_sg_write(pd, &wr->data, 0, grh, sizeof(grh)) ||
        !rdma_sg_write(pd, &wr->data, sizeof(grh), pkt->payload, pkt->length)) {
        return RDMA_STATUS_LOCAL_PROTECTION;
    }
    return RDMA_STATUS_OK;
}

void rdma_soft_receive_datagram(SoftQp *sqp, const RocePacket *pkt)
{
    RdmaQp *qp = sqp->qp;
    RdmaCompletion wc = {
        .opcode = RDMA_OP_RECV,
        .length = RDMA_GRH_BYTES + pkt->length,
        .extra = pkt->extra,
        .extra_value = pkt->extra_value,
        .source_qpn = pkt->source_qpn,
        .network = rdma_gid_is_ipv4(&pkt->dgid) ? RDMA_NETWORK_IPV4 :
                                                  RDMA_NETWORK_IPV6,
        .solicited = pkt->solicited,
    };
    const RdmaRecvWr *wr;

    if (pkt->length > RDMA_MAX_MTU) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_malformed, pkt->length);
        return;
    }
    if (pkt->qkey != qp->attr.qkey) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_qkey, pkt->qkey);
        return;
    }
    wr = rdma_qp_take_recv(qp);
    if (wr) {
        wc.status = place(qp, wr, pkt, wc.network);
    }
    /* Linux never posts a failed QP1 buffer again, so keep it for the next. */
    if (!wr ||
        (qp->type == RDMA_QP_GSI && wc.status == RDMA_STATUS_LOCAL_LENGTH)) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_no_buffer, pkt->length);
        return;
    }
    rdma_qp_complete_recv(qp, &wc);
    /* Anyone can send a long datagram; that must not end the QP. */
    if (wc.status != RDMA_STATUS_OK && wc.status != RDMA_STATUS_LOCAL_LENGTH) {
        rdma_qp_fail(qp, RDMA_EVENT_NONE);
    }
}
