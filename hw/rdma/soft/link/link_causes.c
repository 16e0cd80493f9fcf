/*
 * Records why a packet was refused, in a programmer's words.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "link_causes.h"

#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/diag/rdma_causes.h"
#include "hw/rdma/diag/rdma_failures.h"

/* NULL for a response, which may well come after its QP has closed. */
static const char *request_text(const RocePacket *pkt)
{
    static const char *const kinds[ROCE_KINDS] = {
        [ROCE_UNSUPPORTED] = "an unknown request",
        [ROCE_SEND] = "a SEND",
        [ROCE_WRITE] = "a WRITE",
        [ROCE_READ_REQUEST] = "a READ",
        [ROCE_COMPARE_SWAP] = "a CMP_AND_SWP",
        [ROCE_FETCH_ADD] = "a FETCH_AND_ADD",
        [ROCE_DATAGRAM] = "a datagram",
        [ROCE_UC_SEND] = "a UC SEND",
        [ROCE_UC_WRITE] = "a UC WRITE",
    };

    return kinds[pkt->kind];
}

static void add(RdmaDevice *dev, const RocePacket *pkt, RdmaFailure *failure)
{
    failure->kind = RDMA_FAILURE_REFUSAL;
    failure->qpn = pkt->dest_qpn;
    failure->peer = pkt->sgid;
    if (request_text(pkt)) {
        g_snprintf(failure->what, sizeof(failure->what), "refused %s from %s",
                   request_text(pkt), rdma_gid_text(&pkt->sgid).text);
        rdma_failures_add(dev, failure);
    }
}

RDMA_COLD void rdma_soft_note_refusal(const RdmaQp *qp, const RocePacket *pkt,
                                      RdmaStatus status, const char *format,
                                      ...)
{
    RdmaFailure failure = { .status = status };
    va_list args;

    va_start(args, format);
    g_vsnprintf(failure.cause, sizeof(failure.cause), format, args);
    va_end(args);
    add(qp->dev, pkt, &failure);
}

RDMA_COLD void rdma_soft_note_no_qp(RdmaDevice *dev, const RocePacket *pkt)
{
    RdmaFailure failure = { .status = RDMA_STATUS_RETRY_EXCEEDED };

    RDMA_SAY(failure.cause,
             "there is no QP 0x%x: the number is wrong, or it was destroyed",
             pkt->dest_qpn);
    add(dev, pkt, &failure);
}

RDMA_COLD void rdma_soft_note_over_mtu(const RdmaQp *qp, const RocePacket *pkt)
{
    char cause[RDMA_TEXT_BYTES];

    rdma_stats_guest_error(qp->dev, RDMA_STAT_tx_drop_over_mtu,
                           "QP 0x%x: a packet does not fit the Ethernet MTU",
                           qp->number);
    if (!rdma_qp_is_connected(qp)) {
        return;
    }
    rdma_explain_path_mtu(qp, cause);
    rdma_stats_warn(qp->dev,
                    "a QP has path_mtu %u, above its port's active_mtu of %u: "
                    "lower it, or raise the guest's Ethernet MTU. rdma_cm "
                    "takes it from the port at the end that connects",
                    qp->attr.mtu, rdma_port_active_mtu(qp->dev));
    if (pkt->kind == ROCE_READ_RESPONSE) {
        rdma_soft_note_refusal(qp,
                               &(RocePacket){ .kind = ROCE_READ_REQUEST,
                                              .dest_qpn = qp->number,
                                              .sgid = qp->attr.route.dgid },
                               RDMA_STATUS_RETRY_EXCEEDED, "%s", cause);
    }
}
