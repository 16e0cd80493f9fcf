/*
 * Placing a datagram in a receive buffer, behind its GRH.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_datagram.h"

#include "rdma_cm_message.h"
#include "rdma_device.h"
#include "rdma_mr.h"
#include "rdma_srq.h"
#include "rdma_stats.h"
#include "rdma_work.h"

#define IPV4_HEADER_BYTES 20

/* The IP header goes where the GRH would; IPv4's at the end (A17.4.5.2). */
static RdmaStatus place(RdmaQp *qp, const RdmaRecvWr *wr,
                        const uint8_t *ip_header, RdmaReader payload,
                        const RdmaCompletion *wc)
{
    size_t ip_bytes =
        wc->network == RDMA_NETWORK_IPV4 ? IPV4_HEADER_BYTES : RDMA_GRH_BYTES;
    uint8_t grh[RDMA_GRH_BYTES] = { 0 };
    RdmaPd *pd = rdma_qp_recv_pd(qp);

    if (wr->status != RDMA_STATUS_OK) {
        return wr->status;
    }
    if (wr->data.length < sizeof(grh) + wc->length) {
        return RDMA_STATUS_LOCAL_LENGTH;
    }
    memcpy(grh + sizeof(grh) - ip_bytes, ip_header, ip_bytes);
    if (!rdma_sg_write(pd, &wr->data, 0,
                       &(RdmaReader){ .at = grh, .left = sizeof(grh) },
                       sizeof(grh)) ||
        !rdma_sg_write(pd, &wr->data, sizeof(grh), &payload, wc->length)) {
        return RDMA_STATUS_LOCAL_PROTECTION;
    }
    return RDMA_STATUS_OK;
}

static RDMA_APART void note_rejection(RdmaQp *qp, RdmaReader payload,
                                      uint32_t length)
{
    RdmaCmMessage message = rdma_cm_message_of(payload, length);

    if (message.kind == RDMA_CM_REJ) {
        qp->dev->diag_ops->note(qp->dev, RDMA_FAILURE_OTHER, 0,
                                "a connection was rejected", "reason %u: %s",
                                message.reason,
                                rdma_cm_reason_text(message.reason));
    }
}

void rdma_datagram_receive(RdmaQp *qp, const uint8_t *ip_header,
                           RdmaReader payload, RdmaCompletion wc)
{
    const RdmaRecvWr *wr = rdma_qp_take_recv(qp);

    if (qp->type == RDMA_QP_GSI) {
        note_rejection(qp, payload, wc.length);
    }
    if (wr) {
        wc.status = place(qp, wr, ip_header, payload, &wc);
    }
    /* Linux never posts a failed QP1 buffer again, so keep it for the next. */
    if (!wr ||
        (qp->type == RDMA_QP_GSI && wc.status == RDMA_STATUS_LOCAL_LENGTH)) {
        rdma_stats_note(qp->dev, RDMA_STAT_rx_drop_no_buffer, qp->number,
                        wc.length);
        qp->dev->diag_ops->note(qp->dev, RDMA_FAILURE_REFUSAL, qp->number,
                                "dropped a datagram", "no receive %s",
                                wr ? "was long enough" : "was posted");
        return;
    }
    wc.opcode = RDMA_OP_RECV;
    wc.length += RDMA_GRH_BYTES;
    rdma_qp_complete_recv(qp, &wc);
    /* Any peer can send a datagram that is too long; the QP must survive. */
    if (wc.status != RDMA_STATUS_OK && wc.status != RDMA_STATUS_LOCAL_LENGTH) {
        rdma_qp_fail(qp, RDMA_EVENT_NONE);
    }
}
