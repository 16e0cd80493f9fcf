/*
 * One lane of a same-host peer: a link that writes one ring, and reads another.
 *
 * A QP's packets must keep their order across the two lanes. So a short one
 * stays in the bulk lane while earlier ones are there, and each run in the bulk
 * lane says how much of the express lane comes before it.
 *
 * The scheduler and soft_serve.c call it with the device lock, which may be
 * shared. It takes the lock of the end that it uses.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "shm_ring.h"

#include "hw/rdma/core/engine/rdma_engine.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/soft/soft_causes.h"
#include "hw/rdma/soft/soft_deliver.h"
#include "hw/rdma/soft/soft_qp.h"
#include "hw/rdma/soft/soft_scheduler.h"
#include "hw/rdma/soft/soft_state.h"
#include "shm_codec.h"
#include "shm_peers.h"
#include "shm_zero_copy.h"

/* A peer that takes nothing from a full ring for this long is given up. */
#define STALL_NS 500000000
/* After a short message, this many copies are short too. */
#define SHORT_BURSTS 64
/* The least that a packet's headers add to its payload. */
#define LEAST_HEADER_BYTES \
    (ROCE_IPV4_BYTES + ROCE_UDP_BYTES + ROCE_BTH_BYTES + ROCE_ICRC_BYTES)

static RdmaDevice *device_of(const SoftRing *ring)
{
    return ring->link.soft->base.dev;
}

static void start_stall_timer(SoftRing *ring)
{
    ring->consumed_before_stall = ring->writer->consumed;
    rdma_timer_start(&device_of(ring)->timers, &ring->stall, STALL_NS);
}

static void check_stall(void *opaque)
{
    SoftRing *ring = opaque;

    if (rdma_fabric_has_room(ring->writer, false)) {
        return;
    }
    if (ring->writer->consumed == ring->consumed_before_stall) {
        RDMA_STORE(ring->peer->connection->stalled, true);
        rdma_fabric_reap_soon(ring->link.soft->fabric);
    } else {
        start_stall_timer(ring);
    }
}

static RDMA_APART void note_full(SoftRing *ring)
{
    if (!ring->full) {
        rdma_stats_note(device_of(ring), RDMA_STAT_fabric_full, 0, 0);
    }
    ring->full = true;
    if (ring->writer->broken) {
        rdma_fabric_reap_soon(ring->link.soft->fabric);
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
    return room || rdma_fabric_is_readable(ring->reader);
}

static RDMA_FLATTEN bool ring_reserve(SoftLink *link, SoftOutput *out)
{
    SoftRing *ring = (SoftRing *)link;

    rdma_lock(&ring->writing);
    if (!has_room(ring, out->final)) {
        rdma_unlock(&ring->writing);
        return false;
    }
    out->place = out->sink.at =
        rdma_fabric_open(ring->writer, out->route, out->pkt.length);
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
        rdma_thread(device_of(ring))->stats[RDMA_STAT_fabric_wakeups]++;
    }
}

static void note_priority_packet(SoftRing *ring, const RocePacket *pkt)
{
    SoftBackend *soft = ring->link.soft;

    RDMA_SET(soft->recent_peer, ring->peer);
    if (pkt->kind != ROCE_ACK) {
        RDMA_SET(soft->short_bursts, SHORT_BURSTS);
    }
}

/* After each copy in the bulk lane. */
static void yield_to_short_messages(SoftBackend *soft, SoftPollRound *round)
{
    const SoftPeer *recent = RDMA_LOAD(soft->recent_peer);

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
    yield_to_short_messages(ring->link.soft, out->round);
    return rdma_soft_finish_zero_copy(ring->peer, out);
}

/* What the netdev could not carry must not seem to work until it has to. */
static bool fits_ethernet(const SoftLink *link, uint32_t packet_bytes)
{
    return packet_bytes + LEAST_HEADER_BYTES <= link->soft->ethernet_mtu;
}

static void write_and_unlock(SoftRing *ring, const RocePacket *pkt,
                             uint8_t *place, bool zero_copy)
{
    RdmaThread *thread = rdma_thread(device_of(ring));

    if (G_LIKELY(!RDMA_LOAD(device_of(ring)->ram.lost))) {
        rdma_soft_write_burst(ring->writer, pkt, place, zero_copy);
    }
    rdma_unlock(&ring->writing);
    RDMA_SET(ring->peer->moved, true);
    thread->stats[RDMA_STAT_fabric_tx_packets] += pkt->packets;
    thread->stats[RDMA_STAT_fabric_tx_bytes] += pkt->length;
}

uint8_t *rdma_soft_reserve_fast(SoftLink *link, const RdmaRoute *route,
                                uint32_t length)
{
    SoftRing *ring = (SoftRing *)link;

    if (rdma_soft_has_senders(link) || !fits_ethernet(link, length)) {
        return NULL;
    }
    rdma_lock(&ring->writing);
    if (!has_room(ring, false)) {
        rdma_unlock(&ring->writing);
        return NULL;
    }
    return rdma_fabric_open(ring->writer, route, length);
}

void rdma_soft_commit_fast(SoftLink *link, const RocePacket *pkt,
                           uint8_t *place)
{
    write_and_unlock((SoftRing *)link, pkt, place, false);
    note_priority_packet((SoftRing *)link, pkt);
    ring_flush(link);
}

static RDMA_FLATTEN void ring_commit(SoftLink *link, SoftOutput *out)
{
    SoftRing *ring = (SoftRing *)link;
    const RocePacket *pkt = &out->pkt;

    if (!fits_ethernet(link, pkt->packets > 1 ? out->sender->sqp->qp->attr.mtu :
                                                pkt->length)) {
        rdma_unlock(&ring->writing);
        rdma_soft_note_over_mtu(out->sender->sqp->qp, pkt);
        return;
    }
    if (ring->is_bulk) {
        bool zero_copy = prepare_bulk_burst(ring, out);

        write_and_unlock(ring, pkt, out->place, zero_copy);
    } else {
        write_and_unlock(ring, pkt, out->place, false);
        note_priority_packet(ring, pkt);
    }
    /* The peer copies this out while we copy the next in. */
    if (pkt->packets > 1) {
        ring_flush(link);
    }
}

static void ring_activate(SoftLink *link)
{
    rdma_soft_activate_peer(((SoftRing *)link)->peer);
    rdma_engine_link_ready(link->soft->base.dev);
}

static const SoftLinkOps ring_ops = {
    .has_room = ring_has_room,
    .reserve = ring_reserve,
    .commit = ring_commit,
    .cancel = ring_cancel,
    .flush = ring_flush,
    .activate = ring_activate,
    .burst_bytes = FABRIC_BURST_BYTES,
    .window_scale = SOFT_RELIABLE_WINDOW_SCALE,
    .peer_delays_acks = true,
    .has_fast_path = true,
};

void rdma_soft_ring_init(SoftRing *ring, SoftBackend *soft, SoftPeer *peer,
                         unsigned index)
{
    ring->link = (SoftLink){ .ops = &ring_ops, .soft = soft };
    ring->peer = peer;
    ring->writer = &peer->connection->writers[index];
    ring->reader = &peer->connection->readers[index];
    ring->is_bulk = index == FABRIC_BULK;
    rdma_timer_init(&ring->stall, &ring->writing, check_stall, ring);
}

bool rdma_soft_is_in_bulk_lane(SoftSender *sender, SoftLink *bulk)
{
    if (sender->in_bulk_ring &&
        rdma_fabric_has_consumed(&((SoftRing *)bulk)->writer->memory->consumed,
                                 sender->bulk_slot)) {
        sender->in_bulk_ring = false;
    }
    return sender->in_bulk_ring;
}

static void count_received(SoftRing *ring, const RocePacket *pkt,
                           SoftPollRound *round)
{
    RdmaThread *thread = rdma_thread(device_of(ring));

    rdma_soft_spend(round, pkt->length);
    thread->stats[RDMA_STAT_fabric_rx_packets] += pkt->packets;
    thread->stats[RDMA_STAT_fabric_rx_bytes] += pkt->length;
}

static RDMA_APART RDMA_FLATTEN void deliver(SoftRing *ring, RocePacket *pkt,
                                            SoftPollRound *round)
{
    RdmaDevice *dev = device_of(ring);

    count_received(ring, pkt, round);
    if (pkt->kind == ROCE_DATAGRAM && !rdma_port_has_gid(dev, &pkt->dgid)) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_wrong_peer, pkt->dest_qpn, 0);
    } else {
        rdma_soft_deliver(dev, pkt, &ring->reader->route);
    }
}

static RDMA_COLD bool break_ring(SoftRing *ring)
{
    RDMA_STORE(ring->reader->broken, true);
    return false;
}

static bool take_express_run(SoftRing *ring, RocePacket *pkt,
                             SoftPollRound *round)
{
    if (pkt->payload.revoked) {
        return break_ring(ring);
    }
    note_priority_packet(ring, pkt);
    deliver(ring, pkt, round);
    rdma_fabric_consume(ring->reader);
    return true;
}

/* Whether the express lane's slots that come before this run are taken. */
static bool is_in_order(SoftRing *ring, const RocePacket *pkt)
{
    const FabricReader *priority = ring->peer->rings[FABRIC_PRIORITY].reader;
    uint32_t before = __atomic_load_n(&priority->consumed, __ATOMIC_ACQUIRE);

    if (rdma_fabric_has_consumed(&before, pkt->msn)) {
        return true;
    }
    /* They were written first, so unless they are being read, they are there.
     */
    if (!rdma_fabric_is_readable(priority) &&
        RDMA_LOAD(priority->consumed) == before) {
        break_ring(ring);
    }
    return false;
}

/* Takes a part of it only, while short messages are about. */
static RDMA_APART bool take_bulk_run(SoftRing *ring, RocePacket *pkt,
                                     SoftPollRound *round)
{
    SoftBackend *soft = ring->link.soft;
    uint32_t packets = pkt->packets;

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
        roce_cut_burst(pkt,
                       rdma_soft_burst_bytes(soft, pkt->length + RDMA_MAX_MTU));
    }
    ring->packets_taken += pkt->packets;
    if (rdma_reader_is_revoked(&pkt->payload)) {
        rdma_stats_note(device_of(ring), RDMA_STAT_rx_drop_revoked,
                        pkt->dest_qpn, pkt->psn);
        rdma_soft_spend(round, 0);
    } else {
        deliver(ring, pkt, round);
    }
    if (ring->packets_taken == packets) {
        ring->packets_taken = 0;
        rdma_fabric_consume(ring->reader);
    }
    yield_to_short_messages(soft, round);
    return true;
}

/* Returns false if there is no run, or it cannot be taken yet. */
static RDMA_APART RDMA_FLATTEN bool take_any_run(SoftRing *ring,
                                                 SoftPollRound *round)
{
    RDMA_UNINITIALIZED RocePacket pkt;

    if (!rdma_soft_peek_burst(ring->reader, &pkt) ||
        !(ring->is_bulk ? take_bulk_run(ring, &pkt, round) :
                          take_express_run(ring, &pkt, round))) {
        return false;
    }
    if (pkt.packets > 1) {
        rdma_fabric_release(ring->reader);
    }
    return true;
}

/* The packet's address goes nowhere, so the compiler keeps only what is used.
 */
static bool take_short_message(SoftRing *ring, SoftPollRound *round)
{
    RDMA_UNINITIALIZED RocePacket pkt;

    if (!rdma_soft_peek_burst(ring->reader, &pkt) ||
        !rdma_soft_deliver_short(device_of(ring), &pkt)) {
        return false;
    }
    note_priority_packet(ring, &pkt);
    count_received(ring, &pkt, round);
    rdma_fabric_consume(ring->reader);
    return true;
}

RDMA_APART RDMA_FLATTEN void rdma_soft_receive_ring(SoftRing *ring,
                                                    SoftPollRound *round)
{
    FabricReader *reader = ring->reader;

    if (!rdma_trylock(&ring->reading)) {
        return;
    }
    rdma_soft_renew_budget(round);
    while (((!ring->is_bulk && take_short_message(ring, round)) ||
            take_any_run(ring, round)) &&
           rdma_soft_has_budget(round) && rdma_fabric_is_readable(reader)) {
    }
    rdma_fabric_release(reader);
    if (reader->broken) {
        rdma_fabric_reap_soon(ring->link.soft->fabric);
    }
    rdma_unlock(&ring->reading);
    RDMA_SET(ring->peer->moved, true);
    rdma_soft_flush_later(round, &ring->link);
}
