/*
 * The one way up from every link: takes a link's packets, and delivers each
 * with its QP's lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_receive.h"

#include "hw/rdma/core/rdma_multicast.h"
#include "hw/rdma/roce/roce_offload.h"
#include "hw/rdma/soft/eth/eth_netdev.h"
#include "hw/rdma/soft/link/link_causes.h"
#include "hw/rdma/soft/shm/shm_ring.h"
#include "hw/rdma/trace.h"
#include "soft_deliver.h"
#include "soft_fast_path.h"
#include "soft_faults.h"
#include "soft_pause.h"

/*
 * A guest that sees other packets' bytes expects the earlier completions, and
 * no completion should wait for a long copy.
 */
static bool joins_batch(const RocePacket *pkt)
{
    return pkt->length <= SOFT_SHORT_BYTES &&
           (pkt->kind == ROCE_SEND || pkt->kind == ROCE_UC_SEND ||
            pkt->kind == ROCE_DATAGRAM || pkt->kind == ROCE_ACK);
}

bool rdma_soft_deliver_to(RdmaDevice *dev, RdmaQp *qp, RocePacket *pkt,
                          const RdmaRoute *route)
{
    trace_rdma_soft_receive(pkt->dest_qpn, pkt->opcode, pkt->psn, pkt->length);
    if (!qp) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_no_qp, pkt->dest_qpn, pkt->psn);
        rdma_soft_note_no_qp(dev, pkt);
    } else if (rdma_soft_has_packet_faults(dev)) {
        rdma_batch_close(qp);
        rdma_soft_deliver_with_faults(qp->backend, pkt, route);
    } else {
        if (!joins_batch(pkt)) {
            rdma_batch_close(qp);
        }
        rdma_soft_check_and_deliver(qp, pkt, route);
    }
    return qp && qp->batch;
}

/* The route is for a packet that came in no frame. */
static void deliver(SoftLink *link, RocePacket *pkt, const RdmaRoute *route)
{
    SoftPollRound *round = rdma_soft_this_round(link->links);
    RdmaQp *qp = rdma_qp_find(link->dev, pkt->dest_qpn);

    if (qp != round->receiving) {
        rdma_soft_end_batch(round);
        if (qp) {
            rdma_lock(&qp->lock);
            rdma_soft_begin_batch(round, qp);
        }
    }
    if (!rdma_soft_deliver_to(link->dev, qp, pkt, route)) {
        rdma_soft_end_batch(round);
    }
}

static RDMA_APART RDMA_FLATTEN bool take_burst(SoftRing *ring,
                                               SoftPollRound *round)
{
    RDMA_UNINITIALIZED RocePacket pkt;

    if (!rdma_soft_next_burst(ring, &pkt)) {
        return false;
    }
    if (rdma_soft_admit_burst(ring, &pkt, round)) {
        deliver(&ring->link, &pkt, &ring->reader->route);
    }
    rdma_soft_consume_burst(ring, &pkt, round);
    return true;
}

RDMA_APART RDMA_FLATTEN void rdma_soft_receive_ring(SoftRing *ring,
                                                    SoftPollRound *round)
{
    if (!rdma_trylock(&ring->reading)) {
        return;
    }
    rdma_soft_renew_budget(round);
    while (((!ring->is_bulk && rdma_soft_receive_batch(ring, round)) ||
            take_burst(ring, round)) &&
           rdma_soft_has_budget(round) && rdma_soft_ring_has_input(ring)) {
    }
    rdma_soft_end_batch(round);
    rdma_soft_end_reading(ring, round);
}

static RDMA_APART void deliver_to_group(SoftLink *link, const RocePacket *pkt)
{
    RdmaDevice *dev = link->dev;

    if (pkt->kind != ROCE_DATAGRAM || pkt->dest_qpn != RDMA_MULTICAST_QPN) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_opcode, pkt->dest_qpn,
                        pkt->opcode);
        return;
    }
    for (const RdmaQp *qp = rdma_multicast_next(dev, &pkt->dgid, 0); qp;
         qp = rdma_multicast_next(dev, &pkt->dgid, qp->number)) {
        RocePacket copy = *pkt;

        copy.dest_qpn = qp->number;
        deliver(link, &copy, NULL);
    }
}

/* Returns false if the frame is for the guest's NIC. */
static bool receive_frame(SoftBackend *soft, const uint8_t *frame, size_t len)
{
    RDMA_UNINITIALIZED RocePacket pkt;
    SoftFrameKind kind = rdma_soft_decode_frame(&soft->eth, frame, len, &pkt);

    if (kind == SOFT_FRAME_VALID) {
        deliver(&soft->eth.link, &pkt, NULL);
        return true;
    }
    if (kind == SOFT_FRAME_MULTICAST) {
        deliver_to_group(&soft->eth.link, &pkt);
    } else if (kind == SOFT_FRAME_PAUSED) {
        rdma_soft_receive_while_paused(soft->base.dev, &pkt);
    }
    rdma_soft_end_batch(rdma_soft_this_round(&soft->links));
    return kind != SOFT_FRAME_GUESTS;
}

static bool receive_or_pass(SoftBackend *soft, uint8_t *packet,
                            size_t header_bytes, size_t len)
{
    if (receive_frame(soft, packet + header_bytes, len - header_bytes)) {
        return true;
    }
    /* The guest's NIC may not have asked for checksum offload. */
    if (header_bytes) {
        roce_finish_checksum(packet, header_bytes, len);
    }
    rdma_soft_pass_to_guest(soft->base.dev, packet, len);
    return false;
}

/* Overwrites the packet. Returns true if any of it was for RDMA. */
static bool receive_segments(SoftBackend *soft, uint8_t *packet,
                             size_t header_bytes, size_t len)
{
    RDMA_UNINITIALIZED RoceSegments segments;
    bool taken = false;

    if (!roce_open_gso_frame(&segments, packet, header_bytes, len)) {
        rdma_stats_note(soft->base.dev, RDMA_STAT_rx_drop_malformed, 0, len);
        return false;
    }
    rdma_thread(soft->base.dev)->stats[RDMA_STAT_rx_super_packets]++;
    while ((packet = roce_next_segment(&segments, &len))) {
        taken |= receive_or_pass(soft, packet, header_bytes, len);
    }
    return taken;
}

/*
 * A tap can still hold UDP GSO frames when it is detached. The NIC cannot take
 * them, so the transport splits them all.
 */
bool rdma_soft_receive_packet(RdmaBackend *backend, const uint8_t *packet,
                              size_t header_bytes, size_t len)
{
    SoftBackend *soft = (SoftBackend *)backend;
    bool taken = true;

    if (len <= header_bytes) {
        return false;
    }
    if (roce_is_gso_frame(packet, header_bytes)) {
        g_autofree uint8_t *copy = g_memdup2(packet, len);

        receive_segments(soft, copy, header_bytes, len);
    } else {
        taken = receive_frame(soft, packet + header_bytes, len - header_bytes);
    }
    rdma_soft_end_batch(rdma_soft_this_round(&soft->links));
    return taken;
}

RDMA_FLATTEN void rdma_soft_receive_from_socket(void *opaque, uint8_t *packet,
                                                size_t len)
{
    SoftBackend *soft = opaque;
    size_t header_bytes = soft->eth.socket.socket.config.header_bytes;

    RDMA_SET(soft->eth.socket.moved, true);
    if (len > header_bytes &&
        (roce_is_gso_frame(packet, header_bytes) ?
             receive_segments(soft, packet, header_bytes, len) :
             receive_or_pass(soft, packet, header_bytes, len))) {
        RDMA_SET(soft->eth.socket.used, true);
        rdma_soft_spend(rdma_soft_this_round(&soft->links), len);
    }
}
