/*
 * The same-host link between two devices of one process, without its sockets.
 * Unlike in sim_rings.c, nothing comes between the two, and they can share RAM.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/soft/shm/shm_peers.h"
#include "hw/rdma/soft/soft_serve.h"
#include "sim_internal.h"

void sim_join_shm(Sim *sim)
{
    FabricMemory *memory[2];

    for (int i = 0; i < 2; i++) {
        memory[i] = sim_new_ring_memory(FABRIC_RINGS);
    }
    for (int i = 0; i < 2; i++) {
        SimNode *node = &sim->nodes[i], *other = sim_other(node);
        FabricPeer *peer = node->shm = g_new0(FabricPeer, 1);

        memcpy(peer->mac, other->link.mac, RDMA_MAC_BYTES);
        peer->notify_fd = -1;
        for (int ring = 0; ring < FABRIC_RINGS; ring++) {
            peer->writers[ring].memory = &memory[i][ring];
            peer->readers[ring].memory = &memory[!i][ring];
        }
        peer->copies_once = node->ram_fd >= 0 && other->ram_fd >= 0;
        peer->ram[0] = (struct iovec){ other->ram, SIM_RAM_BYTES };
        peer->ram_files = memory[!i][FABRIC_BULK].ram_files = peer->copies_once;
        g_assert_true(
            rdma_soft_add_peer(&rdma_soft_of(sim_device(node))->shm, peer));
    }
}

void sim_leave_shm(Sim *sim)
{
    for (int i = 0; i < 2 && sim->nodes[i].shm; i++) {
        rdma_soft_drain_peer(sim->nodes[i].shm->link);
        rdma_soft_remove_peer(sim->nodes[i].shm);
    }
    for (int i = 0; i < 2 && sim->nodes[i].shm; i++) {
        g_aligned_free(sim->nodes[i].shm->writers[0].memory);
        g_clear_pointer(&sim->nodes[i].shm, g_free);
    }
}

/*
 * It hears only what it has asked to, so a wake-up that is lost hangs a test.
 */
bool sim_shm_serve(SimNode *node)
{
    FabricPeer *peer = node->shm;
    SoftPeer *soft_peer = peer ? peer->link : NULL;

    if (peer && rdma_fabric_peer_has_failed(peer)) {
        sim_leave_shm(node->sim);
        return true;
    }
    if (!peer || node->deaf || node->scheduled ||
        !rdma_soft_peer_is_ready(soft_peer) ||
        (peer->readers[0].memory->reader_asleep &&
         (peer->writers[0].memory->writer_asleep ||
          !(rdma_soft_has_senders(&soft_peer->rings[FABRIC_PRIORITY].link) ||
            rdma_soft_has_senders(&soft_peer->rings[FABRIC_BULK].link))))) {
        return false;
    }
    rdma_soft_activate_peer(soft_peer);
    node->scheduled = true;
    return true;
}
