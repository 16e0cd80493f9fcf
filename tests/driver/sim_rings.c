/*
 * The same-host link in the simulated world. The host sits between the devices'
 * rings, so bursts cross the same cable as frames, and it cuts them where it
 * likes.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/mman.h>

#include "hw/rdma/core/engine/rdma_polling.h"
#include "hw/rdma/soft/shm/shm_peers.h"
#include "hw/rdma/soft/soft_serve.h"
#include "sim_internal.h"

struct SimRings {
    FabricPeer peer; /* the device's ends of the rings */
    FabricReader from_device[FABRIC_RINGS];
    FabricWriter to_device[FABRIC_RINGS];
};

/* The kernel zeroes only the pages that are used, which are few. */
FabricMemory *sim_new_ring_memory(size_t count)
{
    FabricMemory *memory =
        g_aligned_alloc(count, sizeof(*memory), RDMA_PAGE_BYTES);

    g_assert_no_errno(madvise(memory, count * sizeof(*memory), MADV_DONTNEED));
    return memory;
}

void sim_join(SimNode *node)
{
    SimRings *rings = node->rings = g_new0(SimRings, 1);
    FabricMemory *from = sim_new_ring_memory(FABRIC_RINGS);
    FabricMemory *to = sim_new_ring_memory(FABRIC_RINGS);

    for (int ring = 0; ring < FABRIC_RINGS; ring++) {
        rings->peer.writers[ring].memory = rings->from_device[ring].memory =
            &from[ring];
        rings->peer.readers[ring].memory = rings->to_device[ring].memory =
            &to[ring];
    }
    rings->peer.notify_fd = -1;
    memcpy(rings->peer.mac, sim_other(node)->link.mac, RDMA_MAC_BYTES);
    g_assert_true(
        rdma_soft_add_peer(&rdma_soft_of(sim_device(node))->shm, &rings->peer));
}

void sim_leave(SimNode *node)
{
    g_autofree SimRings *rings = g_steal_pointer(&node->rings);

    if (rings) {
        rdma_soft_drain_peer(rings->peer.link);
        rdma_soft_remove_peer(&rings->peer);
        g_aligned_free(rings->from_device->memory);
        g_aligned_free(rings->to_device->memory);
    }
}

FabricMemory *sim_ring_memory(SimNode *node, bool to_device)
{
    return to_device ? node->rings->to_device->memory :
                       node->rings->from_device->memory;
}

/* Takes the first packets off a burst. */
static RocePacket cut(RocePacket *burst, uint32_t packets)
{
    RocePacket head = *burst;
    uint32_t mtu = roce_burst_mtu(burst);

    if (packets == burst->packets) {
        burst->packets = 0;
    } else {
        roce_cut_burst(&head, packets * mtu);
        g_assert_true(roce_skip_packets(burst, packets, mtu));
    }
    return head;
}

static void record_as_frames(SimNode *node, RocePacket burst, RdmaRoute route)
{
    uint8_t buffer[ROCE_HEADROOM + RDMA_MAX_MTU + ROCE_TAILROOM], *frame;
    RoceInterface from = sim_interface(node);
    size_t len;

    memcpy(route.dmac, sim_other(node)->link.mac, RDMA_MAC_BYTES);
    while (burst.packets) {
        RocePacket pkt = cut(&burst, 1);

        memcpy(buffer + ROCE_HEADROOM, pkt.payload.at, pkt.length);
        frame = roce_encode(&pkt, &route, &from, buffer + ROCE_HEADROOM, &len);
        sim_set_icrc(frame, len);
        g_queue_push_tail(&node->sim->recorded, g_bytes_new(frame, len));
    }
}

static void forward(SimNode *node, RocePacket burst, const RdmaRoute *route)
{
    Sim *sim = node->sim;
    bool rough = sim->loss > 0 || sim->reordering > 0;

    /* Only packets cross the cable. */
    burst.ack_by_word = false;
    if (sim->recording || sim->cut) {
        record_as_frames(node, burst, *route);
    }
    while (burst.packets) {
        SimBurst head = { cut(&burst,
                              rough && g_rand_boolean(sim->rand) ?
                                  1 + g_rand_int(sim->rand) % burst.packets :
                                  burst.packets),
                          *route };

        sim_cable_carry(node, &head, head.pkt.payload.at, head.pkt.length);
    }
}

/* A QP's priority packets never come after its bulk ones that still wait. */
void sim_rings_collect(SimNode *node)
{
    RocePacket burst;

    for (int ring = 0; node->rings && ring < FABRIC_RINGS; ring++) {
        FabricReader *reader = &node->rings->from_device[ring];

        while (node->frames_in_flight < node->sim->link_capacity &&
               rdma_soft_peek_burst(reader, &burst)) {
            forward(node, burst, &reader->route);
            rdma_fabric_consume(reader);
            rdma_fabric_release(reader);
        }
    }
}

bool sim_rings_serve(SimNode *node)
{
    SoftPeer *peer = node->rings ? node->rings->peer.link : NULL;

    if (peer && rdma_fabric_peer_has_failed(peer->connection)) {
        sim_leave(node);
    } else if (peer && rdma_soft_peer_is_ready(peer)) {
        rdma_soft_activate_peer(peer);
        rdma_polling_host_turn(sim_device(node));
    } else {
        return false;
    }
    return true;
}

/* A short burst keeps behind any in the bulk ring, as a device's does. */
void sim_rings_put(SimNode *node, const SimBurst *burst, const uint8_t *payload)
{
    RocePacket pkt = burst->pkt;
    FabricWriter *writer, *bulk;

    if (!node->rings) {
        return;
    }
    writer = &node->rings->to_device[FABRIC_PRIORITY];
    bulk = &node->rings->to_device[FABRIC_BULK];
    if (pkt.length > SOFT_SHORT_BYTES || pkt.packets > 1 ||
        bulk->memory->consumed != bulk->produced) {
        pkt.msn = writer->produced;
        writer = bulk;
    }
    if (rdma_fabric_has_room(writer, false)) {
        uint8_t *place;

        rdma_fabric_set_route(writer, &burst->route);
        place = rdma_fabric_place(writer, pkt.length);
        memcpy(place, payload, pkt.length);
        rdma_soft_write_burst(writer, &pkt, place, false);
    }
}

bool sim_inject(SimNode *node, const uint8_t *frame, size_t len)
{
    SimBurst burst = { 0 };

    if (!node->rings) {
        return sim_deliver(node, frame, len);
    }
    if (!roce_recognise(frame, len, &burst.pkt) ||
        roce_decode(frame, len, &burst.pkt) != ROCE_VALID) {
        return false;
    }
    burst.route.sgid = burst.pkt.sgid;
    burst.route.dgid = burst.pkt.dgid;
    sim_rings_put(node, &burst, burst.pkt.payload.at);
    rdma_soft_drain_peer(node->rings->peer.link);
    return true;
}
