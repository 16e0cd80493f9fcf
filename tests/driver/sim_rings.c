/*
 * The same-host link in the simulated world. The host sits between the devices'
 * rings, so runs cross the same cable as frames, and it cuts them where it
 * likes.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/mman.h>

#include "hw/rdma/soft/soft_peers.h"
#include "hw/rdma/soft/soft_run_codec.h"
#include "sim_internal.h"

struct SimRings {
    FabricPeer peer; /* the device's ends of the two rings */
    FabricReader from_device;
    FabricWriter to_device;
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

    rings->from_device.memory = sim_new_ring_memory(1);
    rings->to_device.memory = sim_new_ring_memory(1);
    rings->peer.lanes = 1;
    rings->peer.writers[0].memory = rings->from_device.memory;
    rings->peer.readers[0].memory = rings->to_device.memory;
    rings->peer.notify_fd = -1;
    memcpy(rings->peer.mac, sim_other(node)->link.mac, RDMA_MAC_BYTES);
    g_assert_true(rdma_soft_add_peer((SoftBackend *)sim_device(node)->backend,
                                     &rings->peer));
}

void sim_leave(SimNode *node)
{
    g_autofree SimRings *rings = g_steal_pointer(&node->rings);

    if (rings) {
        rdma_soft_drain_peer(rings->peer.link);
        rdma_soft_remove_peer(rings->peer.link);
        g_aligned_free(rings->from_device.memory);
        g_aligned_free(rings->to_device.memory);
    }
}

FabricMemory *sim_ring_memory(SimNode *node, bool to_device)
{
    return to_device ? node->rings->to_device.memory :
                       node->rings->from_device.memory;
}

/* Takes the first packets off a run. */
static RocePacket cut(RocePacket *run, uint32_t packets)
{
    RocePacket head = *run;
    uint32_t mtu = roce_run_mtu(run);

    if (packets == run->packets) {
        run->packets = 0;
    } else {
        roce_cut_run(&head, packets * mtu);
        g_assert_true(roce_skip_packets(run, packets, mtu));
    }
    return head;
}

static void record_as_frames(SimNode *node, RocePacket run, RdmaRoute route)
{
    uint8_t buffer[ROCE_HEADROOM + RDMA_MAX_MTU + ROCE_TAILROOM], *frame;
    RoceInterface from = sim_interface(node);
    size_t len;

    memcpy(route.dmac, sim_other(node)->link.mac, RDMA_MAC_BYTES);
    while (run.packets) {
        RocePacket pkt = cut(&run, 1);

        memcpy(buffer + ROCE_HEADROOM, pkt.payload.at, pkt.length);
        frame = roce_encode(&pkt, &route, &from, buffer + ROCE_HEADROOM, &len);
        sim_set_icrc(frame, len);
        g_queue_push_tail(&node->sim->recorded, g_bytes_new(frame, len));
    }
}

static void forward(SimNode *node, RocePacket run, const RdmaRoute *route)
{
    Sim *sim = node->sim;
    bool rough = sim->loss > 0 || sim->reordering > 0;

    if (sim->recording || sim->cut) {
        record_as_frames(node, run, *route);
    }
    while (run.packets) {
        SimRun head = { cut(&run, rough && g_rand_boolean(sim->rand) ?
                                      1 + g_rand_int(sim->rand) % run.packets :
                                      run.packets),
                        *route };

        sim_cable_carry(node, &head, head.pkt.payload.at, head.pkt.length);
    }
}

void sim_rings_collect(SimNode *node)
{
    SimRings *rings = node->rings;
    RocePacket run;

    while (rings && node->frames_in_flight < node->sim->link_capacity &&
           rdma_soft_peek_run(&rings->from_device, &run)) {
        forward(node, run, &rings->from_device.route);
        rdma_fabric_pass(&rings->from_device);
        rdma_fabric_release(&rings->from_device);
    }
}

bool sim_rings_serve(SimNode *node)
{
    SoftPeer *peer = node->rings ? node->rings->peer.link : NULL;

    if (peer && rdma_fabric_peer_has_failed(peer->rings)) {
        sim_leave(node);
    } else if (peer && rdma_soft_peer_is_ready(peer)) {
        rdma_soft_activate_peer(peer);
        rdma_polling_host_turn(sim_device(node));
    } else {
        return false;
    }
    return true;
}

void sim_rings_put(SimNode *node, const SimRun *run, const uint8_t *payload)
{
    FabricWriter *writer = node->rings ? &node->rings->to_device : NULL;

    if (writer && rdma_fabric_has_room(writer, false)) {
        uint8_t *place = rdma_fabric_open(writer, &run->route, run->pkt.length);

        memcpy(place, payload, run->pkt.length);
        rdma_soft_write_run(writer, &run->pkt, place, false);
    }
}

bool sim_inject(SimNode *node, const uint8_t *frame, size_t len)
{
    SimRun run = { 0 };

    if (!node->rings) {
        return sim_deliver(node, frame, len);
    }
    if (!roce_recognise(frame, len, &run.pkt) ||
        roce_decode(frame, len, &run.pkt) != ROCE_VALID) {
        return false;
    }
    run.route.sgid = run.pkt.sgid;
    run.route.dgid = run.pkt.dgid;
    sim_rings_put(node, &run, run.pkt.payload.at);
    rdma_soft_drain_peer(node->rings->peer.link);
    return true;
}
