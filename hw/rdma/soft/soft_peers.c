/*
 * The links to other VMs on this host, over the rings that the fabric has set
 * up.
 *
 * The fabric's thread, a polling vCPU and the scheduler call it, with the
 * device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_peers.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/fabric/fabric.h"
#include "soft_deliver.h"
#include "soft_netdev.h"
#include "soft_run_codec.h"
#include "soft_scheduler.h"
#include "soft_state.h"

/* A peer that takes nothing from a full ring for this long is given up. */
#define STALL_NS 500000000
#define RUNS_PER_PASS 32
#define BYTES_PER_PASS (4 * FABRIC_RUN_BYTES)
/* The least that a packet's headers add to its payload. */
#define LEAST_HEADER_BYTES \
    (ROCE_IPV4_BYTES + ROCE_UDP_BYTES + ROCE_BTH_BYTES + ROCE_ICRC_BYTES)

static void notify_if_asleep(SoftPeer *peer)
{
    peer->moved = false;
    if (rdma_fabric_peer_notify(peer->rings)) {
        peer->link.soft->base.dev->stats[RDMA_STAT_fabric_wakeups]++;
    }
}

static void start_stall_timer(SoftPeer *peer)
{
    peer->consumed_before_stall = peer->rings->writer.consumed;
    rdma_timer_start(&peer->link.soft->base.dev->timers, &peer->stall,
                     STALL_NS);
}

static void check_stall(void *opaque)
{
    SoftPeer *peer = opaque;

    if (rdma_fabric_has_room(&peer->rings->writer, false)) {
        return;
    }
    if (peer->rings->writer.consumed == peer->consumed_before_stall) {
        peer->rings->stalled = true;
        rdma_fabric_kick(peer->link.soft->fabric, FABRIC_NOW);
    } else {
        start_stall_timer(peer);
    }
}

static bool peer_has_room(SoftLink *link, bool final_ack)
{
    SoftPeer *peer = (SoftPeer *)link;

    if (rdma_fabric_has_room(&peer->rings->writer, final_ack)) {
        link->full = false;
        return true;
    }
    if (!link->full) {
        rdma_stats_note(link->soft->base.dev, RDMA_STAT_fabric_full, 0, 0);
    }
    link->full = true;
    if (!rdma_timer_is_running(&peer->stall)) {
        start_stall_timer(peer);
    }
    return false;
}

static void peer_open_payload(SoftLink *link, SoftOutput *out)
{
    out->sink.at = rdma_fabric_payload(&((SoftPeer *)link)->rings->writer,
                                       out->route, out->pkt.length);
}

static void peer_transmit(SoftLink *link, SoftOutput *out)
{
    SoftPeer *peer = (SoftPeer *)link;
    RdmaDevice *dev = link->soft->base.dev;
    const RocePacket *pkt = &out->pkt;

    /* What the netdev could not carry must not seem to work until it has to. */
    if (MIN(pkt->length, out->mtu) + LEAST_HEADER_BYTES >
        link->soft->ethernet_mtu) {
        rdma_soft_drop_over_mtu(link->soft, pkt, link->soft->ethernet_mtu);
        return;
    }
    rdma_soft_write_run(&peer->rings->writer, out->route, pkt);
    dev->stats[RDMA_STAT_fabric_tx_packets] += pkt->packets;
    dev->stats[RDMA_STAT_fabric_tx_bytes] += pkt->length;
    peer->moved = true;
    /* The peer copies this out while we copy the next in. */
    if (pkt->packets > 1 || !link->soft->in_pass) {
        notify_if_asleep(peer);
    }
}

static const SoftLinkOps peer_ops = {
    .has_room = peer_has_room,
    .open_payload = peer_open_payload,
    .transmit = peer_transmit,
    .run_bytes = FABRIC_RUN_BYTES,
    .window_scale = SOFT_RELIABLE_WINDOW_SCALE,
    .peer_delays_acks = true,
};

static void deliver(SoftPeer *peer, RocePacket *pkt)
{
    RdmaDevice *dev = peer->link.soft->base.dev;

    dev->stats[RDMA_STAT_fabric_rx_packets] += pkt->packets;
    dev->stats[RDMA_STAT_fabric_rx_bytes] += pkt->length;
    if (pkt->kind == ROCE_DATAGRAM && !rdma_port_has_gid(dev, &pkt->dgid)) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_wrong_peer, pkt->dest_qpn, 0);
    } else {
        rdma_soft_deliver_run(dev, pkt, &peer->rings->reader.route);
    }
}

static void receive(SoftPeer *peer, uint32_t runs, uint32_t bytes)
{
    uint32_t before = peer->rings->reader.consumed;
    RDMA_UNINITIALIZED RocePacket pkt;

    for (uint32_t done = 0; runs-- && done < bytes &&
                            rdma_soft_read_run(&peer->rings->reader, &pkt);
         done += pkt.length) {
        deliver(peer, &pkt);
        if (pkt.packets > 1) {
            rdma_fabric_release(&peer->rings->reader);
        }
    }
    if (peer->rings->reader.consumed != before) {
        rdma_fabric_release(&peer->rings->reader);
        peer->moved = true;
        peer->link.soft->base.dev->progress.fabric_receives++;
    }
}

void rdma_soft_peer_receive(SoftPeer *peer)
{
    if (peer->link.soft->peers_usable) {
        receive(peer, FABRIC_SLOTS, FABRIC_DATA_BYTES);
    }
}

bool rdma_soft_peer_is_ready(SoftPeer *peer)
{
    return peer->link.soft->peers_usable &&
           rdma_fabric_peer_is_ready(peer->rings,
                                     rdma_soft_has_senders(&peer->link));
}

void rdma_soft_run_peers(SoftBackend *soft)
{
    for (unsigned i = 0; i < soft->peers->len; i++) {
        SoftPeer *peer = soft->peers->pdata[i];

        if (rdma_soft_has_senders(&peer->link)) {
            rdma_soft_run_link(&peer->link);
        }
        if (peer->moved) {
            notify_if_asleep(peer);
        }
        if (rdma_fabric_peer_has_failed(peer->rings)) {
            rdma_fabric_kick(soft->fabric, FABRIC_NOW);
        } else if (rdma_soft_has_senders(&peer->link)) {
            rdma_fabric_kick(soft->fabric, FABRIC_UNLESS_POLLED);
        }
    }
}

void rdma_soft_serve(SoftBackend *soft)
{
    bool any = rdma_soft_has_senders(&soft->loopback);

    for (unsigned i = 0; i < soft->peers->len && !any; i++) {
        any = rdma_soft_peer_is_ready(soft->peers->pdata[i]);
    }
    if (!any || soft->base.dev->paused) {
        return;
    }
    rdma_soft_begin_pass(soft);
    for (unsigned i = 0; i < soft->peers->len && soft->peers_usable; i++) {
        receive(soft->peers->pdata[i], RUNS_PER_PASS, BYTES_PER_PASS);
    }
    rdma_soft_end_pass(soft, false);
}

SoftLink *rdma_soft_peer_link(SoftBackend *soft, const uint8_t *mac)
{
    for (unsigned i = 0; i < soft->peers->len && soft->peers_usable; i++) {
        SoftPeer *peer = soft->peers->pdata[i];

        if (memcmp(peer->rings->mac, mac, RDMA_MAC_BYTES) == 0) {
            return &peer->link;
        }
    }
    return NULL;
}

/* Peers know a VM by the MAC on its command line, and only while it runs. */
void rdma_soft_follow_port(SoftBackend *soft)
{
    RdmaDevice *dev = soft->base.dev;
    RdmaLinkState port = rdma_port_link(dev);
    bool usable = port.up && !port.mac_changed && dev->active && !dev->paused;

    soft->ethernet_mtu = port.mtu;
    if (usable != soft->peers_usable) {
        soft->peers_usable = usable;
        rdma_soft_choose_links(soft);
        rdma_fabric_set_member(soft->fabric, usable ? port.mac : NULL);
    }
}

bool rdma_soft_add_peer(SoftBackend *soft, FabricPeer *rings)
{
    SoftPeer *peer = RDMA_NEW(soft->base.dev, SoftPeer, 1);

    if (!peer) {
        return false;
    }
    peer->link = (SoftLink){ .ops = &peer_ops, .soft = soft };
    peer->rings = rings;
    rings->link = peer;
    rdma_timer_init(&peer->stall, check_stall, peer);
    g_ptr_array_add(soft->peers, peer);
    soft->base.dev->stats[RDMA_STAT_fabric_joins]++;
    rdma_soft_choose_links(soft);
    return true;
}

void rdma_soft_remove_peer(SoftPeer *peer)
{
    SoftBackend *soft = peer->link.soft;
    RdmaDevice *dev = soft->base.dev;

    dev->stats[RDMA_STAT_fabric_leaves]++;
    if (rdma_fabric_peer_has_failed(peer->rings)) {
        rdma_stats_note(dev, RDMA_STAT_fabric_failures, 0,
                        peer->rings->stalled);
    }
    g_ptr_array_remove_fast(soft->peers, peer);
    rdma_soft_choose_links(soft);
    rdma_timer_destroy(&peer->stall);
    g_free(peer);
}
