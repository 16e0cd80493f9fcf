/*
 * RoCEv2's congestion management (IBA A17.9.3).
 *
 * A receiver answers ECN marks with congestion notification packets (CNPs). A
 * sender that gets a CNP pauses after every few packets. Each CNP doubles the
 * pause, and each pause without a CNP shortens it a little.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_congestion.h"

#include "rc_wake.h"

#define CNP_INTERVAL_NS 50000
#define CNP_BYTES 16
#define BURST_PACKETS 8
#define SHORTEST_PAUSE_NS 16000
/* Well within the shortest ACK timeout. */
#define LONGEST_PAUSE_NS 2000000
#define RECOVERY_BURSTS 16

RDMA_COLD void rdma_soft_receive_ecn_mark(SoftQp *sqp)
{
    RdmaDevice *dev = sqp->qp->dev;
    int64_t now = dev->host_ops->now_ns(dev->host);

    rdma_soft_note(sqp, RDMA_STAT_rx_congestion_marks, 0);
    if (now >= sqp->congestion.next_cnp_ns) {
        sqp->congestion.next_cnp_ns = now + CNP_INTERVAL_NS;
        sqp->congestion.cnp_due = true;
        rdma_soft_wake_responder(sqp);
    }
}

RDMA_COLD bool rdma_soft_make_cnp(SoftQp *sqp, SoftOutput *out)
{
    if (!out->link->ops->lossy) {
        sqp->congestion.cnp_due = false;
        return false;
    }
    out->pkt.kind = ROCE_CNP;
    out->pkt.position = ROCE_ONLY;
    out->pkt.length = CNP_BYTES;
    if (!rdma_soft_reserve(out)) {
        return false;
    }
    sqp->congestion.cnp_due = false;
    rdma_sink_put(&out->sink, (uint8_t[CNP_BYTES]){ 0 }, CNP_BYTES);
    rdma_soft_note(sqp, RDMA_STAT_tx_congestion_notices, 0);
    return true;
}

RDMA_COLD void rdma_soft_receive_cnp(SoftQp *sqp)
{
    SoftCongestion *congestion = &sqp->congestion;

    rdma_soft_note(sqp, RDMA_STAT_rx_congestion_notices, congestion->pause_ns);
    if (!congestion->got_cnp) {
        congestion->got_cnp = true;
        congestion->pause_ns = CLAMP(2 * congestion->pause_ns,
                                     SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS);
    }
}

RDMA_COLD bool rdma_soft_pace(SoftQp *sqp, uint32_t packets)
{
    SoftCongestion *congestion = &sqp->congestion;

    congestion->burst += packets;
    if (congestion->burst < BURST_PACKETS) {
        return false;
    }
    rdma_soft_note(sqp, RDMA_STAT_tx_congestion_pauses,
                   sqp->congestion.pause_ns);
    rdma_timer_start(&sqp->qp->dev->timers, &congestion->pause,
                     congestion->pause_ns);
    if (!congestion->got_cnp) {
        congestion->pause_ns -= congestion->pause_ns / RECOVERY_BURSTS;
    }
    if (congestion->pause_ns < SHORTEST_PAUSE_NS / 2) {
        congestion->pause_ns = 0;
    }
    congestion->got_cnp = false;
    congestion->burst = 0;
    return true;
}

void rdma_soft_end_pause(void *opaque)
{
    rdma_soft_wake_requester(opaque);
    rdma_soft_wake_responder(opaque);
}
