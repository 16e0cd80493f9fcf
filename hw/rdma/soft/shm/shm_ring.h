/*
 * A link to a same-host peer: it writes packets to one ring, and reads another.
 *
 * The scheduler and soft_receive.c call it with the device lock, which may be
 * shared. Each end of a ring has a lock too.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SHM_RING_H
#define SHM_RING_H

#include "shm_link.h"

void rdma_soft_ring_init(SoftRing *ring, SoftShm *shm, SoftPeer *peer,
                         unsigned index);
/*
 * The fast path into a priority ring, outside any poll round. If beginning
 * succeeds, it takes the ring for one QP's packets, and the end must follow.
 */
bool rdma_soft_begin_writing(SoftRing *ring, const RdmaRoute *route);
/* Returns the place for the payload, or NULL for the slow path. */
uint8_t *rdma_soft_reserve_fast(SoftRing *ring, uint32_t length);
/* With pkt->ack_by_word, asks for a word if one is free. */
void rdma_soft_commit_fast(SoftRing *ring, RocePacket *pkt, uint8_t *place);
void rdma_soft_end_writing(SoftRing *ring, uint32_t packets, uint32_t bytes);

static inline bool rdma_soft_ring_has_answer(const SoftRing *ring)
{
    return rdma_fabric_peek_answer(ring->writer, &(bool){ false });
}

static inline bool rdma_soft_ring_has_input(const SoftRing *ring)
{
    return rdma_fabric_is_readable(ring->reader) ||
           rdma_soft_ring_has_answer(ring);
}

/* Whether there may be something to receive or send. */
static inline bool rdma_soft_ring_has_work(const SoftRing *ring)
{
    return rdma_soft_ring_has_input(ring) || rdma_soft_has_senders(&ring->link);
}

/* Whether serving the peer now would move anything. */
bool rdma_soft_ring_is_ready(SoftRing *ring);

/* The payload, or its descriptor, is at `place`, from rdma_fabric_place. */
void rdma_soft_write_burst(FabricWriter *writer, const RocePacket *pkt,
                           uint8_t *place, bool zero_copy);
/*
 * Returns false if there is no burst. The payload stays in the ring until it is
 * consumed and released. With zero copy the payload is a descriptor, and
 * payload.revoked is set.
 */
bool rdma_soft_peek_burst(FabricReader *reader, RocePacket *pkt);
/* Its second step, for what rdma_fabric_peek gave. */
void rdma_soft_decode_burst(const FabricReader *reader,
                            const FabricHeader *header, const uint8_t *payload,
                            RocePacket *pkt);

/* Has the peer polled until the next enable_notify. Needs no lock. */
void rdma_soft_activate_peer(SoftPeer *peer);

/*
 * Receiving, with ring->reading held. rdma_soft_next_burst returns false if no
 * burst can be taken yet. Otherwise the caller delivers the burst if it is
 * admitted, and consumes it either way.
 */
bool rdma_soft_next_burst(SoftRing *ring, RocePacket *pkt);
bool rdma_soft_admit_burst(SoftRing *ring, const RocePacket *pkt,
                           SoftPollRound *round);
void rdma_soft_consume_burst(SoftRing *ring, const RocePacket *pkt,
                             SoftPollRound *round);
/* The fast path has delivered and consumed so much. */
void rdma_soft_note_fast(SoftRing *ring, uint32_t packets, uint32_t bytes);
/* Takes the next answer by word. Its `qpn` is 0 unless it is an ACK. */
bool rdma_soft_take_answer(SoftRing *ring, SoftAwaitedAck *ack);
/* Gives the consumed slots back to the peer, and unlocks ring->reading. */
void rdma_soft_end_reading(SoftRing *ring, SoftPollRound *round);

#endif
