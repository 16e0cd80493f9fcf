/*
 * One lane of a same-host peer: a link that writes one ring, and reads another.
 *
 * The scheduler and soft_serve.c call it with the device lock, which may be
 * shared. It takes the lock of the end that it uses.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SHM_RING_H
#define SHM_RING_H

#include "shm_link.h"

void rdma_soft_ring_init(SoftRing *ring, SoftShm *shm, SoftPeer *peer,
                         unsigned index);
/*
 * For a short message in an express lane, outside any pass. Returns the place
 * for its payload, or NULL if it must take the long way. The next must follow.
 */
uint8_t *rdma_soft_reserve_fast(SoftLink *link, const RdmaRoute *route,
                                uint32_t length);
void rdma_soft_commit_fast(SoftLink *link, const RocePacket *pkt,
                           uint8_t *place);

/* Whether there may be something to receive or send. */
static inline bool rdma_soft_ring_has_work(const SoftRing *ring)
{
    return rdma_fabric_is_readable(ring->reader) ||
           rdma_soft_has_senders(&ring->link);
}

/* Whether serving it now would move anything. */
bool rdma_soft_ring_is_ready(SoftRing *ring);

/* The payload, or its list, is at `place`, as rdma_fabric_open said. */
void rdma_soft_write_burst(FabricWriter *writer, const RocePacket *pkt,
                           uint8_t *place, bool zero_copy);
/*
 * False if there is none. The payload is in the ring until the run is passed
 * and released. For a lent run, that is its list, and payload.revoked is set.
 */
bool rdma_soft_peek_burst(FabricReader *reader, RocePacket *pkt);

/* Has it served until it is next parked. This needs no lock. */
void rdma_soft_activate_peer(SoftPeer *peer);

/*
 * Receiving, with ring->reading held. Each burst takes these three steps, and
 * the caller delivers it before the third if the second returns true. The first
 * returns false if there is no burst, or it cannot be taken yet.
 */
bool rdma_soft_next_burst(SoftRing *ring, RocePacket *pkt);
bool rdma_soft_admit_burst(SoftRing *ring, const RocePacket *pkt,
                           SoftPollRound *round);
void rdma_soft_consume_burst(SoftRing *ring, const RocePacket *pkt,
                             SoftPollRound *round);
/* The fast path has delivered what rdma_soft_peek_burst gave. */
void rdma_soft_consume_fast(SoftRing *ring, const RocePacket *pkt,
                            SoftPollRound *round);
/* Gives the consumed slots back to the peer, and unlocks ring->reading. */
void rdma_soft_end_reading(SoftRing *ring, SoftPollRound *round);

#endif
