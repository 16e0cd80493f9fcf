/*
 * A link to a same-host peer: it writes packets to one ring, and reads another.
 *
 * Each peer has a priority link and a bulk link, and a QP's packets must keep
 * their order across the two. So a short packet takes the bulk ring while
 * earlier packets are there, and each burst in the bulk ring says how many
 * slots of the priority ring come before it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "shm_ring.h"

#include "hw/rdma/core/engine/rdma_engine.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/soft/link/link_causes.h"
#include "shm_zero_copy.h"

/* The device disconnects a peer that leaves a ring full for this long. */
#define STALL_NS 500000000
/* After a short message, this many copies are short too. */
#define SHORT_BURSTS 64
/* The least that a packet's headers add to its payload. */
#define LEAST_HEADER_BYTES \
    (ROCE_IPV4_BYTES + ROCE_UDP_BYTES + ROCE_BTH_BYTES + ROCE_ICRC_BYTES)

static void start_stall_timer(SoftRing *ring)
{
    ring->consumed_before_stall = ring->writer->consumed;
    rdma_timer_start(&ring->link.dev->timers, &ring->stall, STALL_NS);
}

static void check_stall(void *opaque)
{
    SoftRing *ring = opaque;

    if (rdma_fabric_has_room(ring->writer, false)) {
        return;
    }
    if (ring->writer->consumed == ring->consumed_before_stall) {
        RDMA_STORE(ring->peer->connection->stalled, true);
        rdma_fabric_reap_soon(ring->shm->fabric);
    } else {
        start_stall_timer(ring);
    }
}

static RDMA_APART void note_full(SoftRing *ring)
{
    if (!ring->full) {
        rdma_stats_note(ring->link.dev, RDMA_STAT_fabric_full, 0, 0);
    }
    ring->full = true;
    if (ring->writer->broken) {
        rdma_fabric_reap_soon(ring->shm->fabric);
    } else if (!rdma_timer_is_running(&ring->stall)) {
        start_stall_timer(ring);
    }
}

/* With the lock for writing. */
static bool has_room(SoftRing *ring, bool final_ack)
{
    if (!rdma_fabric_has_room(ring->writer, final_ack)) {
        note_full(ring);
        return false;
    }
    ring->full = false;
    return true;
}

static bool ring_has_room(SoftLink *link)
{
    SoftRing *ring = (SoftRing *)link;
    bool room = rdma_trylock_briefly(&ring->writing);

    if (room) {
        room = has_room(ring, false);
        rdma_unlock(&ring->writing);
    }
    return room;
}

bool rdma_soft_ring_is_ready(SoftRing *ring)
{
    bool room = rdma_soft_has_senders(&ring->link);

    if (room && rdma_trylock(&ring->writing)) {
        room = has_room(ring, false);
        rdma_unlock(&ring->writing);
    }
    return room || rdma_soft_ring_has_input(ring);
}

static RDMA_FLATTEN bool ring_reserve(SoftLink *link, SoftOutput *out)
{
    SoftRing *ring = (SoftRing *)link;

    rdma_lock(&ring->writing);
    if (!has_room(ring, out->final)) {
        rdma_unlock(&ring->writing);
        return false;
    }
    rdma_fabric_set_route(ring->writer, out->route);
    out->place = out->sink.at =
        rdma_fabric_place(ring->writer, out->pkt.length);
    if (out->pkt.length >= FABRIC_ZERO_COPY_MIN_BYTES) {
        rdma_soft_begin_zero_copy(ring->peer, out);
    }
    return true;
}

static void ring_cancel(SoftLink *link, SoftOutput *out G_GNUC_UNUSED)
{
    rdma_unlock(&((SoftRing *)link)->writing);
}

static RDMA_FLATTEN void ring_flush(SoftLink *link)
{
    SoftRing *ring = (SoftRing *)link;

    if (rdma_fabric_peer_notify(ring->peer->connection)) {
        rdma_thread(ring->link.dev)->stats[RDMA_STAT_fabric_wakeups]++;
    }
}

static void note_priority_traffic(SoftRing *ring, bool has_messages)
{
    SoftShm *shm = ring->shm;

    RDMA_SET(shm->recent_peer, ring->peer);
    if (has_messages) {
        RDMA_SET(shm->links->short_bursts, SHORT_BURSTS);
    }
}

/* After each bulk copy: ends the budget if a short message has come. */
static void yield_to_short_messages(SoftShm *shm, SoftPollRound *round)
{
    const SoftPeer *recent = RDMA_LOAD(shm->recent_peer);

    if (recent && rdma_fabric_is_readable(recent->rings[0].reader)) {
        round->bytes_left = 0;
    }
}

static RDMA_APART bool prepare_bulk_burst(SoftRing *ring, SoftOutput *out)
{
    out->pkt.msn = __atomic_load_n(
        &ring->peer->rings[FABRIC_PRIORITY].writer->produced, __ATOMIC_ACQUIRE);
    out->sender->in_bulk_ring = true;
    out->sender->bulk_slot = ring->writer->produced + 1;
    yield_to_short_messages(ring->shm, out->round);
    return rdma_soft_finish_zero_copy(ring->peer, out);
}

/* A packet that the netdev could not carry must not seem to work here. */
static bool fits_ethernet(const SoftRing *ring, uint32_t packet_bytes)
{
    return packet_bytes + LEAST_HEADER_BYTES <= ring->shm->ethernet_mtu;
}

void rdma_soft_write_burst(FabricWriter *writer, const RocePacket *pkt,
                           uint8_t *place, bool zero_copy)
{
    FabricHeader *header = rdma_fabric_next_header(writer);

    if (pkt->kind == ROCE_COMPARE_SWAP) {
        memcpy(place, &pkt->compare, sizeof(pkt->compare));
    }
    header->opcode = roce_opcode_of(pkt);
    header->flags = (pkt->solicited ? FABRIC_SOLICITED : 0) |
                    (pkt->ack_request ? FABRIC_ACK_REQUEST : 0) |
                    (pkt->ack_by_word ? FABRIC_ACK_BY_WORD : 0) |
                    (zero_copy ? FABRIC_ZERO_COPY : 0);
    header->syndrome = pkt->syndrome;
    header->revoked = 0;
    header->packets = pkt->packets;
    header->dest_qpn = pkt->dest_qpn;
    header->source_qpn = pkt->source_qpn;
    header->psn = pkt->psn & RDMA_PSN_MASK;
    header->msn = pkt->msn;
    header->length = pkt->length;
    header->imm_or_rkey = pkt->imm_or_rkey;
    header->key = pkt->kind == ROCE_DATAGRAM ? pkt->qkey : pkt->rkey;
    header->dma_length = pkt->dma_length;
    header->addr = pkt->addr;
    header->operand =
        pkt->kind == ROCE_ATOMIC_ACK ? pkt->original : pkt->swap_or_add;
    rdma_fabric_write(writer, pkt->length, zero_copy);
}

static void unlock_and_count(SoftRing *ring, uint32_t packets, uint32_t bytes)
{
    RdmaThread *thread = rdma_thread(ring->link.dev);

    rdma_unlock(&ring->writing);
    RDMA_SET(ring->peer->moved, true);
    thread->stats[RDMA_STAT_fabric_tx_packets] += packets;
    thread->stats[RDMA_STAT_fabric_tx_bytes] += bytes;
}

bool rdma_soft_begin_writing(SoftRing *ring, const RdmaRoute *route)
{
    if (rdma_soft_has_senders(&ring->link)) {
        return false;
    }
    rdma_lock(&ring->writing);
    if (!has_room(ring, false)) {
        rdma_unlock(&ring->writing);
        return false;
    }
    rdma_fabric_set_route(ring->writer, route);
    return true;
}

uint8_t *rdma_soft_reserve_fast(SoftRing *ring, uint32_t length)
{
    return fits_ethernet(ring, length) &&
                   rdma_fabric_has_room(ring->writer, false) ?
               rdma_fabric_place(ring->writer, length) :
               NULL;
}

static bool await_ack(SoftRing *ring, const RocePacket *pkt)
{
    FabricWriter *writer = ring->writer;
    uint32_t asked = writer->acks_asked;

    if (asked - __atomic_load_n(&writer->acks_taken, __ATOMIC_ACQUIRE) ==
        FABRIC_ACK_WORDS) {
        return false;
    }
    ring->peer->awaited[asked % FABRIC_ACK_WORDS] =
        (SoftAwaitedAck){ pkt->source_qpn, pkt->psn };
    __atomic_store_n(&writer->acks_asked, asked + 1, __ATOMIC_RELEASE);
    return true;
}

/* Answers are matched by their order, so each that is awaited must be asked. */
void rdma_soft_commit_fast(SoftRing *ring, RocePacket *pkt, uint8_t *place)
{
    if (G_LIKELY(!RDMA_LOAD(ring->link.dev->ram.lost))) {
        pkt->ack_by_word = pkt->ack_by_word && await_ack(ring, pkt);
        rdma_soft_write_burst(ring->writer, pkt, place, false);
    }
}

void rdma_soft_end_writing(SoftRing *ring, uint32_t packets, uint32_t bytes)
{
    unlock_and_count(ring, packets, bytes);
    if (packets) {
        note_priority_traffic(ring, true);
        ring_flush(&ring->link);
    }
}

bool rdma_soft_take_answer(SoftRing *ring, SoftAwaitedAck *ack)
{
    FabricWriter *writer = ring->writer;
    bool acknowledges;

    if (!rdma_fabric_peek_answer(writer, &acknowledges)) {
        return false;
    }
    *ack = acknowledges ?
               ring->peer->awaited[writer->acks_taken % FABRIC_ACK_WORDS] :
               (SoftAwaitedAck){ 0 };
    __atomic_store_n(&writer->acks_taken, writer->acks_taken + 1,
                     __ATOMIC_RELEASE);
    return true;
}

static RDMA_FLATTEN void ring_commit(SoftLink *link, SoftOutput *out)
{
    SoftRing *ring = (SoftRing *)link;
    const RocePacket *pkt = &out->pkt;
    bool zero_copy;

    if (!fits_ethernet(ring, pkt->packets > 1 ? out->sender->qp->attr.mtu :
                                                pkt->length)) {
        rdma_unlock(&ring->writing);
        rdma_soft_note_over_mtu(out->sender->qp, pkt);
        return;
    }
    zero_copy = ring->is_bulk && prepare_bulk_burst(ring, out);
    if (G_LIKELY(!RDMA_LOAD(link->dev->ram.lost))) {
        rdma_soft_write_burst(ring->writer, pkt, out->place, zero_copy);
    }
    unlock_and_count(ring, pkt->packets, pkt->length);
    if (!ring->is_bulk) {
        note_priority_traffic(ring, pkt->kind != ROCE_ACK);
    }
    /* Now, so that the peer copies this burst out while we copy the next in. */
    if (pkt->packets > 1) {
        ring_flush(link);
    }
}

void rdma_soft_activate_peer(SoftPeer *peer)
{
    uint64_t *word = &peer->rings->shm->active_peers[peer->index / 64];
    uint64_t bit = 1ULL << peer->index % 64;

    /* Pairs with enable_peer_notify: it clears the bit, then looks. */
    rdma_fence();
    if (!(RDMA_LOAD(*word) & bit)) {
        __atomic_fetch_or(word, bit, __ATOMIC_SEQ_CST);
    }
}

static void ring_activate(SoftLink *link)
{
    rdma_soft_activate_peer(((SoftRing *)link)->peer);
    rdma_engine_link_ready(link->dev);
}

static const SoftLinkOps ring_ops = {
    .has_room = ring_has_room,
    .reserve = ring_reserve,
    .commit = ring_commit,
    .cancel = ring_cancel,
    .flush = ring_flush,
    .activate = ring_activate,
    .revoke = rdma_soft_revoke_in_ring,
    .burst_bytes = FABRIC_BURST_BYTES,
    .window_scale = SOFT_RELIABLE_WINDOW_SCALE,
    .peer_delays_acks = true,
    .has_fast_path = true,
};

void rdma_soft_ring_init(SoftRing *ring, SoftShm *shm, SoftPeer *peer,
                         unsigned index)
{
    ring->link =
        (SoftLink){ .ops = &ring_ops, .dev = shm->dev, .links = shm->links };
    ring->shm = shm;
    ring->peer = peer;
    ring->writer = &peer->connection->writers[index];
    ring->reader = &peer->connection->readers[index];
    ring->link.consumed = &ring->writer->memory->consumed;
    ring->is_bulk = index == FABRIC_BULK;
    rdma_timer_init(&ring->stall, &ring->writing, check_stall, ring);
}

static uint64_t compare_of(const uint8_t *payload)
{
    uint64_t compare;

    rdma_copy_out(&compare, payload, sizeof(compare));
    return compare;
}

void rdma_soft_decode_burst(const FabricReader *reader,
                            const FabricHeader *header, const uint8_t *payload,
                            RocePacket *pkt)
{
    roce_set_opcode(pkt, header->opcode);
    pkt->solicited = header->flags & FABRIC_SOLICITED;
    pkt->ack_request = header->flags & FABRIC_ACK_REQUEST;
    pkt->ack_by_word = header->flags & FABRIC_ACK_BY_WORD;
    pkt->syndrome = header->syndrome;
    pkt->pkey = RDMA_DEFAULT_PKEY;
    pkt->dest_qpn = header->dest_qpn & RDMA_QPN_MASK;
    pkt->source_qpn = header->source_qpn & RDMA_QPN_MASK;
    pkt->psn = header->psn & RDMA_PSN_MASK;
    pkt->msn = header->msn;
    pkt->imm_or_rkey = header->imm_or_rkey;
    pkt->qkey = pkt->rkey = header->key;
    pkt->dma_length = header->dma_length;
    pkt->addr = header->addr;
    pkt->swap_or_add = pkt->original = header->operand;
    pkt->compare = pkt->kind == ROCE_COMPARE_SWAP ? compare_of(payload) : 0;
    pkt->packets = header->packets;
    pkt->length = header->length;
    pkt->payload = (RdmaReader){ .at = payload, .left = header->length };
    if (header->flags & FABRIC_ZERO_COPY) {
        pkt->payload.revoked =
            &rdma_fabric_slot(reader->memory, reader->consumed)->header.revoked;
    }
    pkt->sgid = reader->route.sgid;
    pkt->dgid = reader->route.dgid;
    pkt->ip_header = NULL;
}

bool rdma_soft_peek_burst(FabricReader *reader, RocePacket *pkt)
{
    RDMA_UNINITIALIZED FabricHeader header;
    const uint8_t *payload = rdma_fabric_peek(reader, &header);

    if (payload) {
        rdma_soft_decode_burst(reader, &header, payload, pkt);
    }
    return payload;
}

static void count_received(SoftRing *ring, uint32_t packets, uint32_t bytes)
{
    RdmaThread *thread = rdma_thread(ring->link.dev);

    thread->stats[RDMA_STAT_fabric_rx_packets] += packets;
    thread->stats[RDMA_STAT_fabric_rx_bytes] += bytes;
}

static RDMA_COLD bool break_ring(SoftRing *ring)
{
    RDMA_STORE(ring->reader->broken, true);
    return false;
}

/* Whether the priority ring's slots before this burst are consumed. */
static bool is_in_order(SoftRing *ring, const RocePacket *pkt)
{
    const FabricReader *priority = ring->peer->rings[FABRIC_PRIORITY].reader;
    uint32_t before = __atomic_load_n(&priority->consumed, __ATOMIC_ACQUIRE);

    if ((int32_t)(before - pkt->msn) >= 0) {
        return true;
    }
    /*
     * The peer wrote those slots first, so they must be there, unless another
     * thread is reading them.
     */
    if (!rdma_fabric_is_readable(priority) &&
        RDMA_LOAD(priority->consumed) == before) {
        break_ring(ring);
    }
    return false;
}

/* Gives only the burst's next part while short messages are passing. */
static RDMA_APART bool cut_bulk_burst(SoftRing *ring, RocePacket *pkt)
{
    ring->burst_packets = pkt->packets;
    if (!is_in_order(ring, pkt)) {
        return false;
    }
    if (pkt->payload.revoked) {
        if (!rdma_fabric_peer_find_pieces(ring->peer->connection,
                                          pkt->payload.at, pkt->length,
                                          ring->pieces)) {
            return break_ring(ring);
        }
        pkt->payload.left = 0;
        pkt->payload.next = ring->pieces;
    }
    if (ring->packets_taken &&
        !roce_skip_packets(pkt, ring->packets_taken, roce_burst_mtu(pkt))) {
        return break_ring(ring);
    }
    if (pkt->packets > 1) {
        roce_cut_burst(pkt, rdma_soft_burst_bytes(ring->link.links,
                                                  pkt->length + RDMA_MAX_MTU));
    }
    ring->packets_taken += pkt->packets;
    return true;
}

bool rdma_soft_next_burst(SoftRing *ring, RocePacket *pkt)
{
    if (!rdma_soft_peek_burst(ring->reader, pkt)) {
        return false;
    }
    if (ring->is_bulk) {
        return cut_bulk_burst(ring, pkt);
    }
    if (pkt->payload.revoked) {
        return break_ring(ring);
    }
    note_priority_traffic(ring, pkt->kind != ROCE_ACK);
    if (pkt->ack_by_word) {
        rdma_fabric_answer(ring->reader, false);
    }
    return true;
}

bool rdma_soft_admit_burst(SoftRing *ring, const RocePacket *pkt,
                           SoftPollRound *round)
{
    RdmaDevice *dev = ring->link.dev;

    if (rdma_reader_is_revoked(&pkt->payload)) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_revoked, pkt->dest_qpn,
                        pkt->psn);
        rdma_soft_spend(round, 0);
        return false;
    }
    rdma_soft_spend(round, pkt->length);
    count_received(ring, pkt->packets, pkt->length);
    if (pkt->kind == ROCE_DATAGRAM && !rdma_port_has_gid(dev, &pkt->dgid)) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_wrong_peer, pkt->dest_qpn, 0);
        return false;
    }
    return true;
}

void rdma_soft_consume_burst(SoftRing *ring, const RocePacket *pkt,
                             SoftPollRound *round)
{
    if (!ring->is_bulk) {
        rdma_fabric_consume(ring->reader);
    } else {
        if (ring->packets_taken == ring->burst_packets) {
            ring->packets_taken = 0;
            rdma_fabric_consume(ring->reader);
        }
        yield_to_short_messages(ring->shm, round);
    }
    if (pkt->packets > 1) {
        rdma_fabric_release(ring->reader);
    }
}

void rdma_soft_note_fast(SoftRing *ring, uint32_t packets, uint32_t bytes)
{
    note_priority_traffic(ring, true);
    count_received(ring, packets, bytes);
}

void rdma_soft_end_reading(SoftRing *ring, SoftPollRound *round)
{
    FabricReader *reader = ring->reader;

    rdma_fabric_release(reader);
    if (reader->broken) {
        rdma_fabric_reap_soon(ring->shm->fabric);
    }
    rdma_unlock(&ring->reading);
    RDMA_SET(ring->peer->moved, true);
    rdma_soft_flush_later(round, &ring->link);
}
