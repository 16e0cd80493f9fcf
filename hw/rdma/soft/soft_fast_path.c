/*
 * The fast path for short RC messages on the same-host link.
 *
 * All that a send queue holds, or that a ring holds in a row for one QP, is one
 * batch. It takes each lock once, checks the QP once, and wakes the other side
 * once. The fast path makes the slow path's checks, but handles no error: on
 * any doubt it leaves the message alone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_fast_path.h"

#include "hw/rdma/core/rdma_batch.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/soft/rc/rc_completer.h"
#include "hw/rdma/soft/rc/rc_requester.h"
#include "hw/rdma/soft/rc/rc_responder.h"
#include "hw/rdma/soft/rc/rc_timeout.h"
#include "hw/rdma/soft/shm/shm_ring.h"
#include "hw/rdma/trace.h"

/* Bounds the time of one doorbell. */
#define MOST_SENDS 256

/* Only the first message takes the ring: a doorbell may bring none for it. */
static bool send_one(SoftQp *sqp, RdmaSendWr *wr, bool *writing)
{
    SoftRing *ring = (SoftRing *)sqp->link;
    RDMA_UNINITIALIZED RocePacket pkt;
    const uint8_t *payload = rdma_soft_make_fast(sqp, wr, &pkt);
    uint8_t *place;

    if (payload && !*writing) {
        *writing = rdma_soft_begin_writing(ring, &sqp->qp->attr.route);
    }
    place =
        payload && *writing ? rdma_soft_reserve_fast(ring, pkt.length) : NULL;
    if (!place) {
        return false;
    }
    memcpy(place, payload, pkt.length);
    rdma_soft_start_fast(sqp, wr, &pkt);
    trace_rdma_soft_send(pkt.dest_qpn, roce_opcode_of(&pkt), pkt.psn,
                         pkt.length);
    rdma_soft_commit_fast(ring, &pkt, place);
    return true;
}

bool rdma_soft_send_batch(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;
    RdmaQp *qp = sqp->qp;
    uint32_t packets = 0, bytes = 0;
    bool writing = false;

    /* Without a `current` request, all that was fetched has been sent. */
    if (!sqp->link->ops->has_fast_path || req->sender.sends != SOFT_REQUESTS ||
        req->current || req->rnr_waiting || req->sender.waiting ||
        req->sender.in_bulk_ring || sqp->lost_address ||
        G_UNLIKELY(qp->dev->faults.active)) {
        return false;
    }
    while ((req->current = rdma_qp_next_send(qp)) && packets < MOST_SENDS &&
           send_one(sqp, req->current, &writing)) {
        bytes += req->current->data.length;
        packets++;
    }
    if (writing) {
        rdma_soft_end_writing((SoftRing *)sqp->link, packets, bytes);
    }
    if (packets && !rdma_timer_is_running(&req->timer)) {
        rdma_soft_start_ack_timer(sqp);
    }
    return !req->current && qp->sends_fetched;
}

static RDMA_APART RDMA_FLATTEN void acknowledge(SoftRing *ring,
                                                SoftAwaitedAck ack)
{
    RdmaQp *qp = rdma_qp_find(ring->link.dev, ack.qpn);
    RDMA_UNINITIALIZED RdmaBatch batch;
    SoftQp *sqp;

    if (!qp || qp->type != RDMA_QP_RC) {
        return;
    }
    rdma_lock(&qp->lock);
    sqp = qp->backend;
    if (sqp->link == &ring->link && !sqp->lost_address &&
        (qp->attr.state == RDMA_QP_RTS || qp->attr.state == RDMA_QP_SQD)) {
        trace_rdma_soft_ack_by_word(ack.qpn, ack.psn);
        rdma_batch_open(qp, &batch);
        rdma_soft_acknowledge(sqp, ack.psn);
        rdma_batch_close(qp);
    }
    rdma_unlock(&qp->lock);
}

/* Of one QP's ACKs in a row, the last stands for all. */
static void take_answers(SoftRing *ring, SoftPollRound *round)
{
    SoftAwaitedAck latest = { 0 }, next;

    for (uint32_t i = 0;
         i < FABRIC_ACK_WORDS && rdma_soft_take_answer(ring, &next); i++) {
        if (latest.qpn && latest.qpn != next.qpn) {
            acknowledge(ring, latest);
            rdma_soft_spend(round, 0);
        }
        latest = next;
    }
    if (latest.qpn) {
        acknowledge(ring, latest);
    }
    rdma_soft_spend(round, 0);
}

static bool is_ready(const RdmaQp *qp, const RdmaRoute *from)
{
    return (qp->attr.state == RDMA_QP_RTS ||
            (qp->attr.state == RDMA_QP_RTR && qp->established)) &&
           rdma_soft_is_from_peer(qp, &from->sgid, &from->dgid) &&
           !((SoftQp *)qp->backend)->lost_address;
}

typedef struct Received {
    uint32_t packets;
    uint32_t bytes;
    uint32_t acks_by_word;
} Received;

/*
 * The peer gave its answers before it wrote any later packet. The guest must
 * see them in that order too, so an answer ends the batch.
 */
static Received receive_for(RdmaQp *qp, SoftRing *ring, FabricHeader *header,
                            const uint8_t *payload, int32_t most)
{
    FabricReader *reader = ring->reader;
    RDMA_UNINITIALIZED RocePacket pkt;
    Received got = { 0 };

    do {
        rdma_soft_decode_burst(reader, header, payload, &pkt);
        if (pkt.dest_qpn != qp->number || pkt.packets != 1 ||
            pkt.payload.revoked || !rdma_soft_receive_fast(qp->backend, &pkt)) {
            break;
        }
        trace_rdma_soft_receive(pkt.dest_qpn, pkt.opcode, pkt.psn, pkt.length);
        rdma_fabric_consume(reader);
        got.packets++;
        got.bytes += pkt.length;
        got.acks_by_word += pkt.ack_by_word;
    } while (--most > 0 &&
             (payload = rdma_fabric_peek_on_route(reader, header)) &&
             !rdma_soft_ring_has_answer(ring));
    return got;
}

/* No pointer to a packet escapes, so the compiler keeps only what is used. */
bool rdma_soft_receive_batch(SoftRing *ring, SoftPollRound *round)
{
    RdmaDevice *dev = ring->link.dev;
    RDMA_UNINITIALIZED FabricHeader header;
    const uint8_t *payload = rdma_fabric_peek(ring->reader, &header);
    Received got = { 0 };
    RdmaQp *qp;

    if (!payload || rdma_soft_ring_has_answer(ring)) {
        rdma_soft_end_batch(round);
        take_answers(ring, round);
        return true;
    }
    qp = rdma_qp_find(dev, header.dest_qpn & RDMA_QPN_MASK);
    if (!qp || qp->type != RDMA_QP_RC || G_UNLIKELY(dev->faults.active)) {
        return false;
    }
    rdma_soft_end_batch(round);
    rdma_lock(&qp->lock);
    rdma_soft_begin_batch(round, qp);
    if (is_ready(qp, &ring->reader->route)) {
        got = receive_for(qp, ring, &header, payload, round->packets_left);
    }
    rdma_soft_end_batch(round);
    if (!got.packets) {
        return false;
    }
    /* After the completions: a sender that is told may tell its receiver. */
    for (uint32_t i = 0; i < got.acks_by_word; i++) {
        rdma_fabric_answer(ring->reader, !RDMA_LOAD(dev->ram.lost));
    }
    rdma_thread(dev)->stats[RDMA_STAT_tx_acks] += got.acks_by_word;
    rdma_soft_note_fast(ring, got.packets, got.bytes);
    rdma_soft_spend(round, got.bytes);
    round->packets_left -= (int32_t)got.packets - 1;
    return true;
}
