/*
 * The other VMs on this host, once the fabric has set up rings with them.
 *
 * The fabric and the backend add and remove them with the device lock alone.
 * The rest may share it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "shm_peers.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/soft/soft_qp.h"
#include "hw/rdma/soft/soft_scheduler.h"
#include "hw/rdma/soft/soft_state.h"
#include "shm_zero_copy.h"

/* Enough for full rings, which a peer that goes on writing cannot prolong. */
#define DRAIN_ROUNDS 64

static SoftBackend *backend_of(const SoftPeer *peer)
{
    return peer->rings[0].link.soft;
}

void rdma_soft_activate_peer(SoftPeer *peer)
{
    uint64_t *word = &backend_of(peer)->active_peers[peer->index / 64];
    uint64_t bit = 1ULL << peer->index % 64;

    /* Pairs with the clearing of the bit, before a last look for work. */
    rdma_fence();
    if (!(RDMA_LOAD(*word) & bit)) {
        __atomic_fetch_or(word, bit, __ATOMIC_SEQ_CST);
    }
}

bool rdma_soft_peer_is_ready(SoftPeer *peer)
{
    return backend_of(peer)->peers_usable &&
           (rdma_soft_ring_is_ready(&peer->rings[FABRIC_PRIORITY]) ||
            rdma_soft_ring_is_ready(&peer->rings[FABRIC_BULK]));
}

void rdma_soft_drain_peer(SoftPeer *peer)
{
    for (int i = 0; i < DRAIN_ROUNDS && backend_of(peer)->peers_usable; i++) {
        SoftPollRound *round = rdma_soft_begin_round(backend_of(peer));

        /* What it wakes may be for a link that is about to go. */
        round->open = false;
        for (unsigned ring = 0; ring < FABRIC_RINGS; ring++) {
            rdma_soft_receive_ring(&peer->rings[ring], round);
        }
        rdma_soft_end_round(round);
    }
}

SoftLink *rdma_soft_peer_link(SoftBackend *soft, const uint8_t *mac)
{
    for (uint32_t i = 0; i < soft->peers_end && soft->peers_usable; i++) {
        SoftPeer *peer = soft->peers[i];

        if (peer && memcmp(peer->connection->mac, mac, RDMA_MAC_BYTES) == 0) {
            return &peer->rings[FABRIC_PRIORITY].link;
        }
    }
    return NULL;
}

static void set_usable(SoftBackend *soft, bool usable, const uint8_t *mac)
{
    if (usable == soft->peers_usable) {
        return;
    }
    soft->peers_usable = usable;
    rdma_soft_choose_links(soft);
    rdma_fabric_set_member(soft->fabric, usable ? mac : NULL);
    for (uint32_t i = 0; i < soft->peers_end && usable; i++) {
        if (soft->peers[i]) {
            rdma_soft_activate_peer(soft->peers[i]);
        }
    }
}

void rdma_soft_follow_port(SoftBackend *soft)
{
    RdmaDevice *dev = soft->base.dev;
    RdmaLinkState port = rdma_port_link(dev);

    soft->ethernet_mtu = port.mtu;
    set_usable(soft,
               port.up && !port.frames_only && dev->active && !dev->paused,
               port.mac);
}

void rdma_soft_rejoin(SoftBackend *soft)
{
    set_usable(soft, false, NULL);
    for (uint32_t i = 0; i < soft->peers_end; i++) {
        if (soft->peers[i]) {
            g_clear_pointer(&soft->peers[i]->descriptors, g_free);
        }
    }
    rdma_soft_follow_port(soft);
}

bool rdma_soft_add_peer(SoftBackend *soft, FabricPeer *connection)
{
    RdmaDevice *dev = soft->base.dev;
    SoftPeer *peer = RDMA_NEW(dev, SoftPeer, 1);

    if (!peer) {
        return false;
    }
    while (soft->peers[peer->index]) {
        peer->index++;
    }
    peer->connection = connection;
    for (unsigned ring = 0; ring < FABRIC_RINGS; ring++) {
        rdma_soft_ring_init(&peer->rings[ring], soft, peer, ring);
    }
    peer->rings[FABRIC_PRIORITY].link.bulk = &peer->rings[FABRIC_BULK].link;
    peer->descriptors = connection->copies_once ?
                            RDMA_NEW(dev, SoftDescriptor, FABRIC_SLOTS) :
                            NULL;
    connection->link = soft->peers[peer->index] = soft->recent_peer = peer;
    soft->peers_end = MAX(soft->peers_end, peer->index + 1);
    rdma_thread(dev)->stats[RDMA_STAT_fabric_joins]++;
    rdma_soft_choose_links(soft);
    peer->rings[0].link.ops->activate(&peer->rings[0].link);
    return true;
}

void rdma_soft_remove_peer(SoftPeer *peer)
{
    SoftBackend *soft = backend_of(peer);
    RdmaDevice *dev = soft->base.dev;

    rdma_thread(dev)->stats[RDMA_STAT_fabric_leaves]++;
    if (rdma_fabric_peer_has_failed(peer->connection)) {
        rdma_stats_note(dev, RDMA_STAT_fabric_failures, 0,
                        peer->connection->stalled);
    }
    soft->peers[peer->index] = NULL;
    while (soft->peers_end && !soft->peers[soft->peers_end - 1]) {
        soft->peers_end--;
    }
    if (soft->recent_peer == peer) {
        soft->recent_peer = NULL;
    }
    rdma_soft_choose_links(soft);
    __atomic_fetch_and(&soft->active_peers[peer->index / 64],
                       ~(1ULL << peer->index % 64), __ATOMIC_SEQ_CST);
    for (unsigned ring = 0; ring < FABRIC_RINGS; ring++) {
        rdma_timer_remove(&dev->timers, &peer->rings[ring].stall);
    }
    g_free(peer->descriptors);
    g_free(peer);
}
