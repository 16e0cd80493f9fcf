/*
 * Checking a received packet, and handing it to its QP (IBA 9.6.1).
 *
 * Each link calls it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_deliver.h"

#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/trace.h"
#include "soft_completer.h"
#include "soft_congestion.h"
#include "soft_datagram.h"
#include "soft_qp.h"
#include "soft_responder.h"

#define PKEY_PARTITION_MASK 0x7fff

static void deliver_connected(SoftQp *sqp, RocePacket *pkt)
{
    if (!rdma_soft_is_from_peer(sqp->qp, pkt)) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_wrong_peer, pkt->psn);
        return;
    }
    if (pkt->kind == ROCE_CNP) {
        rdma_soft_receive_cnp(sqp);
        return;
    }
    if (pkt->ip_header && roce_ecn_of(pkt->ip_header) == ROCE_ECN_CONGESTED) {
        rdma_soft_receive_ecn_mark(sqp);
    }
    if (pkt->kind == ROCE_ACK || pkt->kind == ROCE_ATOMIC_ACK ||
        pkt->kind == ROCE_READ_RESPONSE) {
        rdma_soft_receive_response(sqp, pkt);
    } else {
        rdma_soft_receive_request(sqp, pkt);
    }
}

/* The checks of IBA 9.6.1; a packet that fails one is dropped in silence. */
void rdma_soft_deliver(RdmaDevice *dev, RocePacket *pkt)
{
    RdmaQp *qp = rdma_qp_find(dev, pkt->dest_qpn);

    trace_rdma_soft_receive(pkt->dest_qpn, pkt->opcode, pkt->psn, pkt->length);
    if (!qp) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_no_qp, pkt->dest_qpn, pkt->psn);
    } else if ((pkt->pkey ^ RDMA_DEFAULT_PKEY) & PKEY_PARTITION_MASK) {
        rdma_soft_note(qp->backend, RDMA_STAT_rx_drop_pkey, pkt->pkey);
    } else if (!rdma_qp_can_receive(qp)) {
        rdma_soft_note(qp->backend, RDMA_STAT_rx_drop_qp_state, qp->attr.state);
    } else if (qp->type == RDMA_QP_RC &&
               (roce_opcode_is_rc(pkt->opcode) || pkt->kind == ROCE_CNP)) {
        deliver_connected(qp->backend, pkt);
    } else if (qp->type != RDMA_QP_RC && pkt->kind == ROCE_DATAGRAM) {
        rdma_soft_receive_datagram(qp->backend, pkt);
    } else {
        rdma_soft_note(qp->backend, RDMA_STAT_rx_drop_opcode, pkt->opcode);
    }
}

void rdma_soft_deliver_run(RdmaDevice *dev, RocePacket *pkt,
                           const RdmaRoute *route)
{
    uint8_t ip_header[ROCE_IPV6_BYTES];

    if (pkt->kind == ROCE_DATAGRAM) {
        roce_encode_ip(pkt, route, ip_header);
        pkt->ip_header = ip_header;
    }
    rdma_soft_deliver(dev, pkt);
    pkt->ip_header = NULL;
}

void rdma_soft_warn_of_mtu_mismatch(const SoftQp *sqp, const RocePacket *pkt)
{
    uint32_t mtu = sqp->qp->attr.mtu;

    if (pkt->length >= RDMA_MIN_MTU &&
        (pkt->position & ROCE_LAST ?
             roce_packet_count(pkt->length, mtu) != pkt->packets :
             pkt->length != (uint64_t)pkt->packets * mtu)) {
        rdma_stats_warn(sqp->qp->dev,
                        "a QP has a path MTU of %u, and its peer has another: "
                        "the two ends' MTUs differ, so give both the same",
                        mtu);
    }
}
