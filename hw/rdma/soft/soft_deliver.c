/*
 * Checking a received packet, and handing it to its QP (IBA 9.6.1).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_deliver.h"

#include "hw/rdma/diag/rdma_causes.h"
#include "hw/rdma/soft/link/link_causes.h"
#include "hw/rdma/soft/rc/rc_completer.h"
#include "hw/rdma/soft/rc/rc_congestion.h"
#include "hw/rdma/soft/rc/rc_responder.h"
#include "soft_datagram.h"
#include "soft_uc.h"

#define PKEY_PARTITION_MASK 0x7fff

static RDMA_COLD void refuse_stranger(const SoftQp *sqp, const RocePacket *pkt)
{
    const RdmaRoute *route = &sqp->qp->attr.route;

    rdma_soft_note(sqp, RDMA_STAT_rx_drop_wrong_peer, pkt->psn);
    rdma_soft_note_refusal(sqp->qp, pkt, RDMA_STATUS_RETRY_EXCEEDED,
                           "it is for GID %s, and the QP joins %s to %s",
                           rdma_gid_text(&pkt->dgid).text,
                           rdma_gid_text(&route->sgid).text,
                           rdma_gid_text(&route->dgid).text);
}

static void deliver_connected(SoftQp *sqp, RocePacket *pkt)
{
    if (!rdma_soft_is_from_peer(sqp->qp, &pkt->sgid, &pkt->dgid)) {
        refuse_stranger(sqp, pkt);
        return;
    }
    if (G_UNLIKELY(sqp->lost_address)) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_wrong_peer, pkt->psn);
        rdma_soft_note_refusal(sqp->qp, pkt, RDMA_STATUS_RETRY_EXCEEDED,
                               RDMA_ADDRESS_REMOVED,
                               rdma_gid_text(&pkt->dgid).text);
        return;
    }
    if (roce_kind_is_uc(pkt->kind)) {
        rdma_soft_receive_uc_packet(sqp, pkt);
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
void rdma_soft_check_and_deliver(RdmaQp *qp, RocePacket *pkt,
                                 const RdmaRoute *route)
{
    if ((pkt->pkey ^ RDMA_DEFAULT_PKEY) & PKEY_PARTITION_MASK) {
        rdma_soft_note(qp->backend, RDMA_STAT_rx_drop_pkey, pkt->pkey);
        rdma_soft_note_refusal(qp, pkt, RDMA_STATUS_RETRY_EXCEEDED,
                               "it has P_Key 0x%x, not 0xffff", pkt->pkey);
    } else if (!rdma_qp_can_receive(qp)) {
        rdma_soft_note(qp->backend, RDMA_STAT_rx_drop_qp_state, qp->attr.state);
        rdma_soft_note_refusal(qp, pkt, RDMA_STATUS_RETRY_EXCEEDED,
                               "the QP is in state %s, and cannot receive",
                               rdma_qp_state_text(qp->attr.state));
    } else if (qp->type == RDMA_QP_RC ?
                   roce_opcode_is_rc(pkt->opcode) || pkt->kind == ROCE_CNP :
                   qp->type == RDMA_QP_UC && roce_kind_is_uc(pkt->kind)) {
        deliver_connected(qp->backend, pkt);
    } else if (!rdma_qp_is_connected(qp) && pkt->kind == ROCE_DATAGRAM) {
        rdma_soft_receive_datagram(qp->backend, pkt, route);
    } else {
        rdma_soft_note(qp->backend, RDMA_STAT_rx_drop_opcode, pkt->opcode);
        rdma_soft_note_refusal(qp, pkt, RDMA_STATUS_RETRY_EXCEEDED,
                               "the QP is of type %s",
                               rdma_qp_type_text(qp->type));
    }
}
