/*
 * Keeping connections alive while the device is paused, and restarting them.
 *
 * A paused responder first stays silent, and sends RNR NAKs only when the peer
 * is about to run out of retries: NFS allows no RNR retries, but waits seconds
 * for an ACK.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_pause.h"

#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/soft/eth/eth_netdev.h"
#include "hw/rdma/soft/eth/eth_socket.h"
#include "hw/rdma/soft/rc/rc_retry.h"
#include "hw/rdma/soft/rc/rc_wake.h"
#include "soft_route.h"

#define SILENT_ARRIVALS (1 + SOFT_PAUSED_RETRIES)

/* Whether the peer has started again from this packet often enough. */
static bool peer_retries_run_low(SoftPausedRetries *retries, uint64_t sequence)
{
    bool restart = !retries->arrivals || sequence <= retries->latest;

    retries->latest = sequence;
    if (!restart) {
        return false;
    }
    retries->arrivals = sequence == retries->first ?
                            MIN(retries->arrivals + 1, SILENT_ARRIVALS) :
                            1;
    retries->first = sequence;
    return retries->arrivals == SILENT_ARRIVALS;
}

/* A requester takes a NAK in the middle of a READ's data for an error. */
static bool is_partly_answered(const SoftResponder *resp, uint64_t sequence)
{
    for (uint32_t i = 0; i < MIN(resp->reply_count, resp->reply_slots); i++) {
        const SoftReply *reply = &resp->replies[i];

        if (sequence > reply->first && sequence - reply->first < reply->count) {
            return true;
        }
    }
    return false;
}

static void send_rnr_nak(SoftQp *sqp, uint32_t psn)
{
    const RdmaQp *qp = sqp->qp;
    RdmaDevice *dev = qp->dev;
    SoftOutput out = {
        .pkt = { .kind = ROCE_ACK,
                 .position = ROCE_ONLY,
                 .syndrome = ROCE_TYPE_RNR | SOFT_PAUSED_RNR_CODE,
                 .dest_qpn = qp->attr.dest_qpn,
                 .source_qpn = qp->number,
                 .psn = psn,
                 .msn = sqp->responder.msn },
        .route = &qp->attr.route,
    };
    SoftEth *eth = &rdma_soft_of(dev)->eth;
    struct iovec frame;

    if (!dev->host_ops->port.may_send(dev->host) ||
        (!eth->socket.attached && rdma_port_link(dev).full)) {
        return;
    }
    rdma_soft_open_frame(eth, &out, rdma_soft_this_round(sqp->links)->frame);
    frame.iov_base = rdma_soft_encode_frame(&out, &frame.iov_len);
    if (!eth->socket.attached) {
        dev->host_ops->port.send(dev->host, frame.iov_base, frame.iov_len);
    } else if (!rdma_soft_send_on_socket(eth, &frame, 1)) {
        return;
    }
    rdma_soft_note(sqp, RDMA_STAT_tx_rnr_naks, psn);
}

RDMA_COLD void rdma_soft_receive_while_paused(RdmaDevice *dev,
                                              const RocePacket *pkt)
{
    RdmaQp *qp = rdma_qp_find(dev, pkt->dest_qpn);

    if (!qp || qp->type != RDMA_QP_RC || pkt->kind < ROCE_SEND ||
        pkt->kind > ROCE_FETCH_ADD) {
        return;
    }
    rdma_lock(&qp->lock);
    if (rdma_qp_can_receive(qp) &&
        rdma_soft_is_from_peer(qp, &pkt->sgid, &pkt->dgid)) {
        SoftResponder *resp = &((SoftQp *)qp->backend)->responder;
        uint64_t sequence = roce_unwrap_psn(pkt->psn, resp->expected);

        if (peer_retries_run_low(&resp->paused_retries, sequence) &&
            !resp->failing && sequence <= resp->expected &&
            !is_partly_answered(resp, sequence)) {
            send_rnr_nak(qp->backend, pkt->psn);
        }
    }
    rdma_unlock(&qp->lock);
}

/*
 * Packets were lost in both directions. The NAK makes the peer retransmit
 * without waiting for its timer, and shows the switches where this VM is.
 */
static void restart_connection(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;

    resp->paused_retries = (SoftPausedRetries){ 0 };
    if (!resp->nak_due && sqp->link != &rdma_soft_of(sqp->qp->dev)->loopback) {
        resp->nak_due = ROCE_NAK_SEQUENCE;
    }
    rdma_soft_wake_responder(sqp);
    rdma_soft_retransmit(sqp);
}

void rdma_soft_restart(SoftBackend *soft)
{
    RdmaQp *qp;

    rdma_soft_choose_links(soft->base.dev);
    RDMA_TABLE_FOREACH(qp, &soft->base.dev->qps) {
        if (qp->type == RDMA_QP_RC && rdma_qp_can_receive(qp)) {
            restart_connection(qp->backend);
        }
        if (rdma_qp_can_receive(qp)) {
            rdma_soft_wake_requester(qp->backend);
        }
    }
}
