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
#define SHORT_RUNS 64
/* The least that a packet's headers add to its payload. */
#define LEAST_HEADER_BYTES \
    (ROCE_IPV4_BYTES + ROCE_UDP_BYTES + ROCE_BTH_BYTES + ROCE_ICRC_BYTES)

static RdmaDevice *device_of(const SoftLane *lane)
{
    return lane->link.soft->base.dev;
}

static void start_stall_timer(SoftLane *lane)
{
    lane->consumed_before_stall = lane->writer->consumed;
    rdma_timer_start(&device_of(lane)->timers, &lane->stall, STALL_NS);
}

static void check_stall(void *opaque)
{
    SoftLane *lane = opaque;

    if (rdma_fabric_has_room(lane->writer, false)) {
        return;
    }
    if (lane->writer->consumed == lane->consumed_before_stall) {
        RDMA_STORE(lane->peer->rings->stalled, true);
        rdma_fabric_reap_soon(lane->link.soft->fabric);
    } else {
        start_stall_timer(lane);
    }
}

static RDMA_APART void note_full(SoftLane *lane)
{
    if (!lane->full) {
        rdma_stats_note(device_of(lane), RDMA_STAT_fabric_full, 0, 0);
    }
    lane->full = true;
    if (lane->writer->broken) {
        rdma_fabric_reap_soon(lane->link.soft->fabric);
    } else if (!rdma_timer_is_running(&lane->stall)) {
        start_stall_timer(lane);
    }
}

/* With the lock for writing. */
static bool has_room(SoftLane *lane, bool final_ack)
{
    if (!rdma_fabric_has_room(lane->writer, final_ack)) {
        note_full(lane);
        return false;
    }
    lane->full = false;
    return true;
}

static bool lane_has_room(SoftLink *link)
{
    SoftLane *lane = (SoftLane *)link;
    bool room = rdma_trylock_briefly(&lane->writing);

    if (room) {
        room = has_room(lane, false);
        rdma_unlock(&lane->writing);
    }
    return room;
}

bool rdma_soft_lane_is_ready(SoftLane *lane)
{
    bool room = rdma_soft_has_senders(&lane->link);

    if (room && rdma_trylock(&lane->writing)) {
        room = has_room(lane, false);
        rdma_unlock(&lane->writing);
    }
    return room || rdma_fabric_is_readable(lane->reader);
}

static RDMA_FLATTEN bool lane_open(SoftLink *link, SoftOutput *out)
{
    SoftLane *lane = (SoftLane *)link;

    rdma_lock(&lane->writing);
    if (!has_room(lane, out->final)) {
        rdma_unlock(&lane->writing);
        return false;
    }
    out->place = out->sink.at =
        rdma_fabric_open(lane->writer, out->route, out->pkt.length);
    if (out->pkt.length >= FABRIC_SHORTEST_LENT_RUN) {
        rdma_soft_open_loan(lane->peer, out);
    }
    return true;
}

static void lane_cancel(SoftLink *link, SoftOutput *out G_GNUC_UNUSED)
{
    rdma_unlock(&((SoftLane *)link)->writing);
}

static RDMA_FLATTEN void lane_flush(SoftLink *link)
{
    SoftLane *lane = (SoftLane *)link;

    if (rdma_fabric_peer_notify(lane->peer->rings)) {
        rdma_thread(device_of(lane))->stats[RDMA_STAT_fabric_wakeups]++;
    }
}

static void note_express_packet(SoftLane *lane, const RocePacket *pkt)
{
    SoftBackend *soft = lane->link.soft;

    RDMA_SET(soft->recent_peer, lane->peer);
    if (pkt->kind != ROCE_ACK) {
        RDMA_SET(soft->short_runs, SHORT_RUNS);
    }
}

/* After each copy in the bulk lane. */
static void yield_to_short_messages(SoftBackend *soft, SoftPass *pass)
{
    const SoftPeer *recent = RDMA_LOAD(soft->recent_peer);

    if (recent && rdma_fabric_is_readable(recent->lanes[0].reader)) {
        pass->bytes_left = 0;
    }
}

static RDMA_APART bool prepare_bulk_run(SoftLane *lane, SoftOutput *out)
{
    out->pkt.msn = __atomic_load_n(
        &lane->peer->lanes[FABRIC_EXPRESS].writer->produced, __ATOMIC_ACQUIRE);
    out->sender->in_bulk_lane = true;
    out->sender->bulk_slot = lane->writer->produced + 1;
    yield_to_short_messages(lane->link.soft, out->pass);
    return rdma_soft_finish_loan(lane->peer, out);
}

/* What the netdev could not carry must not seem to work until it has to. */
static bool fits_ethernet(const SoftLink *link, uint32_t packet_bytes)
{
    return packet_bytes + LEAST_HEADER_BYTES <= link->soft->ethernet_mtu;
}

static void write_and_unlock(SoftLane *lane, const RocePacket *pkt,
                             uint8_t *place, bool lent)
{
    RdmaThread *thread = rdma_thread(device_of(lane));

    if (G_LIKELY(!RDMA_LOAD(device_of(lane)->ram.lost))) {
        rdma_soft_write_run(lane->writer, pkt, place, lent);
    }
    rdma_unlock(&lane->writing);
    RDMA_SET(lane->peer->moved, true);
    thread->stats[RDMA_STAT_fabric_tx_packets] += pkt->packets;
    thread->stats[RDMA_STAT_fabric_tx_bytes] += pkt->length;
}

uint8_t *rdma_soft_lane_open_short(SoftLink *link, const RdmaRoute *route,
                                   uint32_t length)
{
    SoftLane *lane = (SoftLane *)link;

    if (rdma_soft_has_senders(link) || !fits_ethernet(link, length)) {
        return NULL;
    }
    rdma_lock(&lane->writing);
    if (!has_room(lane, false)) {
        rdma_unlock(&lane->writing);
        return NULL;
    }
    return rdma_fabric_open(lane->writer, route, length);
}

void rdma_soft_lane_send_short(SoftLink *link, const RocePacket *pkt,
                               uint8_t *place)
{
    write_and_unlock((SoftLane *)link, pkt, place, false);
    note_express_packet((SoftLane *)link, pkt);
    lane_flush(link);
}

static RDMA_FLATTEN void lane_transmit(SoftLink *link, SoftOutput *out)
{
    SoftLane *lane = (SoftLane *)link;
    const RocePacket *pkt = &out->pkt;

    if (!fits_ethernet(link, pkt->packets > 1 ? out->sender->sqp->qp->attr.mtu :
                                                pkt->length)) {
        rdma_unlock(&lane->writing);
        rdma_soft_note_over_mtu(out->sender->sqp->qp, pkt);
        return;
    }
    if (lane->is_bulk) {
        bool lent = prepare_bulk_run(lane, out);

        write_and_unlock(lane, pkt, out->place, lent);
    } else {
        write_and_unlock(lane, pkt, out->place, false);
        note_express_packet(lane, pkt);
    }
    /* The peer copies this out while we copy the next in. */
    if (pkt->packets > 1) {
        lane_flush(link);
    }
}

static void lane_activate(SoftLink *link)
{
    rdma_soft_activate_peer(((SoftLane *)link)->peer);
    rdma_polling_link_ready(link->soft->base.dev);
}

static const SoftLinkOps lane_ops = {
    .has_room = lane_has_room,
    .open = lane_open,
    .transmit = lane_transmit,
    .cancel = lane_cancel,
    .flush = lane_flush,
    .activate = lane_activate,
    .run_bytes = FABRIC_RUN_BYTES,
    .window_scale = SOFT_RELIABLE_WINDOW_SCALE,
    .peer_delays_acks = true,
    .takes_short_way = true,
};

void rdma_soft_lane_init(SoftLane *lane, SoftBackend *soft, SoftPeer *peer,
                         unsigned index)
{
    lane->link = (SoftLink){ .ops = &lane_ops, .soft = soft };
    lane->peer = peer;
    lane->writer = &peer->rings->writers[index];
    lane->reader = &peer->rings->readers[index];
    lane->is_bulk = index == FABRIC_BULK;
    rdma_timer_init(&lane->stall, &lane->writing, check_stall, lane);
}

bool rdma_soft_is_in_bulk_lane(SoftSender *sender, SoftLink *bulk)
{
    if (sender->in_bulk_lane &&
        rdma_fabric_has_passed(&((SoftLane *)bulk)->writer->memory->consumed,
                               sender->bulk_slot)) {
        sender->in_bulk_lane = false;
    }
    return sender->in_bulk_lane;
}

static void count_received(SoftLane *lane, const RocePacket *pkt,
                           SoftPass *pass)
{
    RdmaThread *thread = rdma_thread(device_of(lane));

    rdma_soft_spend(pass, pkt->length);
    thread->stats[RDMA_STAT_fabric_rx_packets] += pkt->packets;
    thread->stats[RDMA_STAT_fabric_rx_bytes] += pkt->length;
}

static RDMA_APART RDMA_FLATTEN void deliver(SoftLane *lane, RocePacket *pkt,
                                            SoftPass *pass)
{
    RdmaDevice *dev = device_of(lane);

    count_received(lane, pkt, pass);
    if (pkt->kind == ROCE_DATAGRAM && !rdma_port_has_gid(dev, &pkt->dgid)) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_wrong_peer, pkt->dest_qpn, 0);
    } else {
        rdma_soft_deliver(dev, pkt, &lane->reader->route);
    }
}

static RDMA_COLD bool break_ring(SoftLane *lane)
{
    RDMA_STORE(lane->reader->broken, true);
    return false;
}

static bool take_express_run(SoftLane *lane, RocePacket *pkt, SoftPass *pass)
{
    if (pkt->payload.revoked) {
        return break_ring(lane);
    }
    note_express_packet(lane, pkt);
    deliver(lane, pkt, pass);
    rdma_fabric_pass(lane->reader);
    return true;
}

/* Whether the express lane's slots that come before this run are taken. */
static bool is_in_order(SoftLane *lane, const RocePacket *pkt)
{
    const FabricReader *express = lane->peer->lanes[FABRIC_EXPRESS].reader;
    uint32_t before = __atomic_load_n(&express->consumed, __ATOMIC_ACQUIRE);

    if (rdma_fabric_has_passed(&before, pkt->msn)) {
        return true;
    }
    /* They were written first, so unless they are being read, they are there.
     */
    if (!rdma_fabric_is_readable(express) &&
        RDMA_LOAD(express->consumed) == before) {
        break_ring(lane);
    }
    return false;
}

/* Takes a part of it only, while short messages are about. */
static RDMA_APART bool take_bulk_run(SoftLane *lane, RocePacket *pkt,
                                     SoftPass *pass)
{
    SoftBackend *soft = lane->link.soft;
    uint32_t packets = pkt->packets;

    if (!is_in_order(lane, pkt)) {
        return false;
    }
    if (pkt->payload.revoked) {
        if (!rdma_fabric_peer_find_pieces(lane->peer->rings, pkt->payload.at,
                                          pkt->length, lane->pieces)) {
            return break_ring(lane);
        }
        pkt->payload.left = 0;
        pkt->payload.next = lane->pieces;
    }
    if (lane->packets_taken &&
        !roce_skip_packets(pkt, lane->packets_taken, roce_burst_mtu(pkt))) {
        return break_ring(lane);
    }
    if (pkt->packets > 1) {
        roce_cut_burst(pkt,
                       rdma_soft_run_bytes(soft, pkt->length + RDMA_MAX_MTU));
    }
    lane->packets_taken += pkt->packets;
    if (rdma_reader_is_revoked(&pkt->payload)) {
        rdma_stats_note(device_of(lane), RDMA_STAT_rx_drop_revoked,
                        pkt->dest_qpn, pkt->psn);
        rdma_soft_spend(pass, 0);
    } else {
        deliver(lane, pkt, pass);
    }
    if (lane->packets_taken == packets) {
        lane->packets_taken = 0;
        rdma_fabric_pass(lane->reader);
    }
    yield_to_short_messages(soft, pass);
    return true;
}

/* Returns false if there is no run, or it cannot be taken yet. */
static RDMA_APART RDMA_FLATTEN bool take_any_run(SoftLane *lane, SoftPass *pass)
{
    RDMA_UNINITIALIZED RocePacket pkt;

    if (!rdma_soft_peek_run(lane->reader, &pkt) ||
        !(lane->is_bulk ? take_bulk_run(lane, &pkt, pass) :
                          take_express_run(lane, &pkt, pass))) {
        return false;
    }
    if (pkt.packets > 1) {
        rdma_fabric_release(lane->reader);
    }
    return true;
}

/* The packet's address goes nowhere, so the compiler keeps only what is used.
 */
static bool take_short_message(SoftLane *lane, SoftPass *pass)
{
    RDMA_UNINITIALIZED RocePacket pkt;

    if (!rdma_soft_peek_run(lane->reader, &pkt) ||
        !rdma_soft_deliver_short(device_of(lane), &pkt)) {
        return false;
    }
    note_express_packet(lane, &pkt);
    count_received(lane, &pkt, pass);
    rdma_fabric_pass(lane->reader);
    return true;
}

RDMA_APART RDMA_FLATTEN void rdma_soft_lane_receive(SoftLane *lane,
                                                    SoftPass *pass)
{
    FabricReader *reader = lane->reader;

    if (!rdma_trylock(&lane->reading)) {
        return;
    }
    rdma_soft_renew_budget(pass);
    while (((!lane->is_bulk && take_short_message(lane, pass)) ||
            take_any_run(lane, pass)) &&
           rdma_soft_has_budget(pass) && rdma_fabric_is_readable(reader)) {
    }
    rdma_fabric_release(reader);
    if (reader->broken) {
        rdma_fabric_reap_soon(lane->link.soft->fabric);
    }
    rdma_unlock(&lane->reading);
    RDMA_SET(lane->peer->moved, true);
    rdma_soft_flush_later(pass, &lane->link);
}
