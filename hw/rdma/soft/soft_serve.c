/*
 * One poll round over the links that have work, and enable_notify for the rest.
 *
 * A peer with notification enabled wakes the engine, which marks the peer
 * active again. So a round costs the same with any number of idle peers. Short
 * messages go first, and a vCPU that has got a completion from them takes it to
 * the guest before any long copy.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_serve.h"

#include "hw/rdma/soft/eth/eth_socket.h"
#include "hw/rdma/soft/shm/shm_peers.h"
#include "soft_receive.h"
#include "soft_scheduler.h"

/* The engine may have no processor, so vCPUs check inactive peers too. */
#define POLLS_PER_VISIT 4
/* Of the rounds that could stop early, one in this many serves all links. */
#define ROUNDS_PER_FULL_ROUND 8
/* A receiver that keeps up finds one burst or GSO frame at a time. */
#define BULK_BYTES (48U * 1024)

/* Enough for full rings; a peer that goes on writing gets no more. */
#define DRAIN_ROUNDS 64

#define FOREACH_ACTIVE_PEER(peer, soft) \
    for (uint32_t word_ = 0; word_ < SOFT_PEER_WORDS; word_++) \
        for (uint64_t bits_ = RDMA_LOAD((soft)->shm.active_peers[word_]); \
             bits_ && \
             ((peer) = \
                  (soft)->shm.peers[word_ * 64 + __builtin_ctzll(bits_)]); \
             bits_ &= bits_ - 1)

static bool has_bulk_work(const SoftPeer *peer)
{
    return rdma_soft_ring_has_work(&peer->rings[FABRIC_BULK]);
}

static bool has_work(const SoftPeer *peer)
{
    return rdma_soft_ring_has_work(&peer->rings[FABRIC_PRIORITY]) ||
           has_bulk_work(peer);
}

static bool socket_is_active(const SoftBackend *soft)
{
    return soft->eth.socket.attached && RDMA_LOAD(soft->eth.socket.active);
}

static bool any_peer_has_work(SoftBackend *soft, SoftPollRound *round)
{
    SoftPeer *recent = RDMA_LOAD(soft->shm.recent_peer), *peer;

    if (recent && has_work(recent)) {
        if (!(RDMA_LOAD(soft->shm.active_peers[recent->index / 64]) &
              1ULL << recent->index % 64)) {
            rdma_soft_activate_peer(recent);
        }
        return true;
    }
    if (++round->polls % POLLS_PER_VISIT == 0) {
        round->visited =
            round->visited + 1 < soft->shm.peers_end ? round->visited + 1 : 0;
        peer = soft->shm.peers[round->visited];
        if (peer && has_work(peer)) {
            rdma_soft_activate_peer(peer);
        }
    }
    FOREACH_ACTIVE_PEER(peer, soft)
    {
        if (peer != recent && has_work(peer)) {
            return true;
        }
    }
    return false;
}

static void serve_ring(SoftRing *ring, SoftPollRound *round)
{
    if (rdma_soft_ring_has_input(ring)) {
        rdma_soft_receive_ring(ring, round);
    }
    if (round->woken_count) {
        rdma_soft_renew_budget(round);
        rdma_soft_run_woken(round);
    }
    if (rdma_soft_has_senders(&ring->link)) {
        rdma_soft_run_link(round, &ring->link);
    }
}

/* Returns whether a bulk ring has work. */
static bool serve_priority_rings(SoftBackend *soft, SoftPollRound *round,
                                 bool by_vcpu)
{
    bool bulk = false;
    SoftPeer *peer;

    FOREACH_ACTIVE_PEER(peer, soft)
    {
        if (!by_vcpu && peer->notify_enabled) {
            peer->notify_enabled = false;
            rdma_fabric_peer_listen(peer->connection, false, false);
        }
        serve_ring(&peer->rings[FABRIC_PRIORITY], round);
        bulk |= has_bulk_work(peer);
    }
    return bulk;
}

static RDMA_APART void serve_bulk_rings(SoftBackend *soft, SoftPollRound *round)
{
    SoftPeer *peer;

    FOREACH_ACTIVE_PEER(peer, soft)
    {
        if (has_bulk_work(peer)) {
            serve_ring(&peer->rings[FABRIC_BULK], round);
        }
    }
    /* The bulk copies may have stopped because a short message came. */
    peer = RDMA_LOAD(soft->shm.recent_peer);
    if (peer) {
        serve_ring(&peer->rings[FABRIC_PRIORITY], round);
    }
}

static RDMA_APART void serve_socket(SoftBackend *soft, SoftPollRound *round)
{
    rdma_soft_poll_socket(&soft->eth, rdma_soft_receive_from_socket, soft);
    rdma_soft_end_batch(round);
    rdma_soft_renew_budget(round);
    rdma_soft_run_woken(round);
    if (!soft->base.dev->paused && rdma_soft_has_senders(&soft->eth.link)) {
        rdma_soft_run_link(round, &soft->eth.link);
    }
}

static bool may_stop_early(SoftBackend *soft, SoftPollRound *round,
                           bool by_vcpu, uint32_t completions)
{
    return by_vcpu && completions != rdma_thread(soft->base.dev)->completions &&
           ++round->early_stops % ROUNDS_PER_FULL_ROUND;
}

static RDMA_APART RDMA_FLATTEN void
serve_all(SoftBackend *soft, SoftPollRound *round, bool by_vcpu)
{
    uint32_t completions = rdma_thread(soft->base.dev)->completions;
    bool bulk =
        soft->shm.peers_usable && serve_priority_rings(soft, round, by_vcpu);

    if (socket_is_active(soft)) {
        serve_socket(soft, round);
    }
    if (bulk && !may_stop_early(soft, round, by_vcpu, completions)) {
        serve_bulk_rings(soft, round);
    }
    if (rdma_soft_has_senders(&soft->loopback) && !soft->base.dev->paused) {
        rdma_soft_run_link(round, &soft->loopback);
    }
}

static RDMA_APART RDMA_FLATTEN RdmaServed serve(SoftBackend *soft, bool by_vcpu)
{
    uint32_t completions = rdma_thread(soft->base.dev)->completions;
    SoftPeer *recent = RDMA_LOAD(soft->shm.recent_peer);
    SoftPollRound *round = rdma_soft_begin_round(&soft->links);

    if (recent && soft->shm.peers_usable &&
        rdma_soft_ring_has_input(&recent->rings[FABRIC_PRIORITY])) {
        rdma_soft_receive_ring(&recent->rings[FABRIC_PRIORITY], round);
        rdma_soft_renew_budget(round);
    }
    if (!may_stop_early(soft, round, by_vcpu, completions)) {
        serve_all(soft, round, by_vcpu);
    }
    rdma_soft_end_round(round);
    return round->bytes_moved >= BULK_BYTES ? RDMA_SERVED_BULK :
           round->bytes_moved               ? RDMA_SERVED_SOME :
                                              RDMA_SERVED_NOTHING;
}

RDMA_FLATTEN RdmaServed rdma_soft_serve(RdmaBackend *backend, bool by_vcpu)
{
    SoftBackend *soft = (SoftBackend *)backend;

    return (soft->shm.peers_usable && soft->shm.peers_end &&
            any_peer_has_work(soft, rdma_soft_this_round(&soft->links))) ||
                   rdma_soft_has_senders(&soft->loopback) ||
                   socket_is_active(soft) ?
               serve(soft, by_vcpu) :
               RDMA_SERVED_NOTHING;
}

static bool enable_peer_notify(SoftBackend *soft, SoftPeer *peer)
{
    __atomic_fetch_and(&soft->shm.active_peers[peer->index / 64],
                       ~(1ULL << peer->index % 64), __ATOMIC_SEQ_CST);
    peer->notify_enabled = true;
    rdma_fabric_peer_listen(
        peer->connection, true,
        rdma_soft_has_senders(&peer->rings[FABRIC_PRIORITY].link) ||
            rdma_soft_has_senders(&peer->rings[FABRIC_BULK].link));
    if (rdma_soft_peer_is_ready(peer)) {
        rdma_soft_activate_peer(peer);
        return false;
    }
    return true;
}

bool rdma_soft_enable_notify(RdmaBackend *backend, bool all)
{
    SoftBackend *soft = (SoftBackend *)backend;
    bool idle = backend->dev->paused || !rdma_soft_has_senders(&soft->loopback);
    SoftPeer *peer;

    FOREACH_ACTIVE_PEER(peer, soft)
    {
        if (!RDMA_TAKE(peer->moved) || all) {
            idle &= enable_peer_notify(soft, peer);
        }
    }
    return (!soft->eth.socket.attached ||
            rdma_soft_socket_enable_notify(&soft->eth, all)) &&
           idle;
}

void rdma_soft_drain_peer(SoftPeer *peer)
{
    for (int i = 0; i < DRAIN_ROUNDS && peer->rings->shm->peers_usable; i++) {
        SoftPollRound *round = rdma_soft_begin_round(peer->rings->link.links);

        /* Woken senders must queue, not run: their link may be leaving. */
        round->open = false;
        for (unsigned ring = 0; ring < FABRIC_RINGS; ring++) {
            rdma_soft_receive_ring(&peer->rings[ring], round);
        }
        rdma_soft_end_round(round);
    }
}
