/*
 * A hostile VM at the other end of the same-host link.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"
#include "hw/rdma/fabric/fabric_peer.h"
#include "tests/driver/sim_internal.h"

static FabricSlot *latest_slot(FabricMemory *memory)
{
    uint32_t next = memory->consumed;

    while (memory->slots[next % FABRIC_SLOTS].header.stamp == next + 1) {
        next++;
    }
    return &memory->slots[(next - 1) % FABRIC_SLOTS];
}

static void send_run(Scene *scene, int side)
{
    static const uint8_t payload[FABRIC_BURST_BYTES];
    FuzzInput *in = scene->in;
    SimNode *node = scene->ends[side]->node;
    int gid = scene->pair->setup.gid;
    SimBurst burst = { scene_packet(scene, side),
                       { .sgid = driver_gid(scene->ends[!side]->node, gid),
                         .dgid = driver_gid(node, gid) } };

    burst.pkt.packets += fuzz_pick(in, 4);
    burst.pkt.length += (burst.pkt.packets - 1) * scene->pair->setup.mtu;
    sim_rings_put(node, &burst, payload);
    for (uint32_t left = fuzz_pick(in, 4); left; left--) {
        fuzz_damage(
            in, latest_slot(sim_ring_memory(node, true) + left % FABRIC_RINGS),
            sizeof(FabricSlot));
    }
}

static void spoil_indices(FuzzInput *in, SimNode *node)
{
    uint32_t ring = fuzz_pick(in, 2 * FABRIC_RINGS);
    FabricMemory *memory = sim_ring_memory(node, ring % 2) + ring / 2;
    uint32_t *words[] = { &memory->consumed, &memory->reader_asleep,
                          &memory->writer_asleep };

    fuzz_damage(in, words[fuzz_pick(in, G_N_ELEMENTS(words))],
                sizeof(uint32_t));
}

void fuzz_rings(FuzzInput *in)
{
    Scene scene;

    scene_begin(&scene, in, ON_RINGS);
    while (in->left) {
        uint32_t choice = fuzz_pick(in, 16);
        int side = (int)choice % 2;
        SimNode *node = scene.ends[side]->node;

        if (choice < 6) {
            scene_behave(&scene);
        } else if (!node->rings) {
            sim_join(node);
        } else if (choice < 12) {
            send_run(&scene, side);
        } else if (choice < 14) {
            spoil_indices(in, node);
        } else {
            sim_leave(node);
        }
    }
    scene_end(&scene);
}
