/*
 * A hostile VM that shares its RAM.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"
#include "hw/rdma/fabric/fabric_peer.h"

static void spoil_ring(FuzzInput *in, const FabricWriter *writer)
{
    FabricMemory *memory = writer->memory;
    FabricSlot *slot =
        rdma_fabric_slot(memory, writer->produced - 1 - fuzz_pick(in, 2));
    uint32_t list = slot->header.data_offset % FABRIC_DATA_BYTES;

    switch (fuzz_pick(in, 4)) {
    case 0:
        fuzz_damage(in,
                    fuzz_pick(in, 2) ? &memory->consumed : &memory->ram_files,
                    sizeof(uint32_t));
        break;
    case 1:
        fuzz_damage(in, memory->data + list,
                    MIN(2 * sizeof(FabricPiece), FABRIC_DATA_BYTES - list));
        break;
    default:
        fuzz_damage(in, slot, sizeof(*slot));
        break;
    }
}

/* The run stays in its ring, as nothing serves the other end meanwhile. */
static void send_run(Scene *scene, int side)
{
    End *end = scene->ends[side];

    if (scene->pair->setup.type == PVRDMA_TYPE_RC &&
        ring_count(&end->qp->sq) < end->qp->sq.depth) {
        post(end, wqe_to(scene->ends[!side], PVRDMA_WQE_RDMA_WRITE),
             END_BYTES >> fuzz_pick(scene->in, 12));
    }
}

void fuzz_shm(FuzzInput *in)
{
    Scene scene;

    scene_begin(&scene, in, ON_SHM);
    while (in->left) {
        uint32_t choice = fuzz_pick(in, 16);
        int side = (int)choice % 2;
        SimNode *node = scene.ends[side]->node;

        if (choice < 6) {
            scene_behave(&scene);
        } else if (!node->shm) {
            sim_join_shm(node->sim);
        } else if (choice < 10) {
            send_run(&scene, side);
        } else {
            spoil_ring(in, &node->shm->writers[fuzz_pick(in, FABRIC_RINGS)]);
        }
    }
    sim_leave_shm(scene.pair->sim);
    scene_end(&scene);
}
