/*
 * Why the RC protocol refuses a packet, and what a QP waits for, in a
 * programmer's words.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_causes.h"

#include <inttypes.h>

#include "hw/rdma/diag/rdma_causes.h"
#include "hw/rdma/soft/link/link_causes.h"

RDMA_COLD void rdma_soft_note_bad_key(const RdmaQp *qp, const RocePacket *pkt,
                                      RdmaSge range, uint32_t access)
{
    char cause[RDMA_TEXT_BYTES] = "";

    rdma_explain_key(qp->pd, range, access, cause);
    rdma_soft_note_refusal(qp, pkt, RDMA_STATUS_REMOTE_ACCESS, "%s", cause);
}

static bool has_other_mtu(const RocePacket *pkt, uint32_t mtu)
{
    return pkt->length >= RDMA_MIN_MTU &&
           (pkt->position & ROCE_LAST ?
                roce_packet_count(pkt->length, mtu) != pkt->packets :
                pkt->length != (uint64_t)pkt->packets * mtu);
}

/* Returns false if the path MTUs are not the cause. */
static bool explain_mtu(const RdmaQp *qp, const RocePacket *pkt, char *text)
{
    uint32_t mtu = qp->attr.mtu;

    if (!has_other_mtu(pkt, mtu)) {
        return false;
    }
    RDMA_SAY(text,
             "this QP's path_mtu is %u, and its peer sends packets of %u bytes",
             mtu, pkt->packets > 1 ? roce_burst_mtu(pkt) : pkt->length);
    rdma_stats_warn(qp->dev,
                    "a QP has a path MTU of %u, and its peer has another: "
                    "the two ends' MTUs differ, so give both the same",
                    mtu);
    return true;
}

static void explain_request(const RdmaQp *qp, const RocePacket *pkt, char *text)
{
    bool atomic = pkt->kind == ROCE_COMPARE_SWAP || pkt->kind == ROCE_FETCH_ADD;
    bool read = pkt->kind == ROCE_READ_REQUEST;
    uint32_t access = atomic ? RDMA_ACCESS_REMOTE_ATOMIC :
                      read   ? RDMA_ACCESS_REMOTE_READ :
                      pkt->kind == ROCE_WRITE || pkt->kind == ROCE_UC_WRITE ?
                             RDMA_ACCESS_REMOTE_WRITE :
                             0;

    if (access & ~qp->attr.access) {
        RDMA_SAY(text, "the QP's qp_access_flags lack %s",
                 rdma_access_text(access));
    } else if (atomic && pkt->addr % RDMA_ATOMIC_BYTES) {
        RDMA_SAY(text, "the address 0x%" PRIx64 " is not a multiple of 8",
                 pkt->addr);
    } else if ((atomic || read) && pkt->dma_length <= RDMA_MAX_MESSAGE_BYTES &&
               !((const SoftQp *)qp->backend)->responder.in_message) {
        RDMA_SAY(text,
                 "too many READs and atomics are outstanding for this QP's "
                 "max_dest_rd_atomic of %u",
                 qp->attr.max_dest_rd_atomic);
    } else {
        RDMA_SAY(text, "opcode 0x%x with %u bytes does not fit its message",
                 pkt->opcode, pkt->length);
    }
}

RDMA_COLD void rdma_soft_note_invalid_request(const SoftQp *sqp,
                                              const RocePacket *pkt)
{
    char cause[RDMA_TEXT_BYTES];

    if (!explain_mtu(sqp->qp, pkt, cause)) {
        explain_request(sqp->qp, pkt, cause);
    }
    rdma_soft_note_refusal(sqp->qp, pkt, RDMA_STATUS_REMOTE_INVALID_REQUEST,
                           "%s", cause);
}

/* Only for a QP's first packet: a later wrong PSN can only mean a loss. */
RDMA_COLD void rdma_soft_note_wrong_psn(const SoftQp *sqp,
                                        const RocePacket *pkt)
{
    const SoftResponder *resp = &sqp->responder;

    if (!resp->msn && !resp->in_message && !resp->nak_sent) {
        rdma_soft_note_refusal(
            sqp->qp, pkt, RDMA_STATUS_RETRY_EXCEEDED,
            "this QP's rq_psn is 0x%x, and its first packet has PSN 0x%x: "
            "unless some were lost, the peer's sq_psn differs",
            (uint32_t)resp->expected & RDMA_PSN_MASK, pkt->psn);
    }
}

RDMA_COLD void rdma_soft_blame_response(const SoftQp *sqp,
                                        const RocePacket *pkt)
{
    char cause[RDMA_TEXT_BYTES];

    if (!explain_mtu(sqp->qp, pkt, cause)) {
        RDMA_SAY(cause,
                 "opcode 0x%x with %u bytes and syndrome 0x%x is no "
                 "answer to it",
                 pkt->opcode, pkt->length, pkt->syndrome);
    }
    rdma_qp_blame(sqp->qp, RDMA_STATUS_BAD_RESPONSE, "%s", cause);
}

void rdma_soft_explain_wait(const RdmaQp *qp, char *text)
{
    const SoftRequester *req = &((const SoftQp *)qp->backend)->requester;
    RdmaGidText peer = rdma_gid_text(&qp->attr.route.dgid);

    if (req->rnr_waiting) {
        RDMA_SAY(text, "QP 0x%x at %s to post a receive", qp->attr.dest_qpn,
                 peer.text);
    } else if (qp->type != RDMA_QP_RC || req->unacked == req->unsent) {
        RDMA_SAY(text, "its turn on a link that is full");
    } else {
        RDMA_SAY(text,
                 "QP 0x%x at %s to answer %s wr_id %" PRIu64
                 ", after %u retries%s",
                 qp->attr.dest_qpn, peer.text,
                 rdma_opcode_text(qp->oldest_send->opcode), qp->oldest_send->id,
                 req->retries,
                 qp->attr.timeout ? "" : "; with timeout 0 it never gives up");
    }
}

RDMA_COLD bool rdma_soft_drop_if_revoked(const SoftQp *sqp,
                                         const RocePacket *pkt)
{
    bool revoked = rdma_reader_is_revoked(&pkt->payload);

    if (revoked) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_revoked, pkt->psn);
    }
    return revoked;
}
