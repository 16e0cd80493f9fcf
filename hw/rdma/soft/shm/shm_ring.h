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

#include "hw/rdma/fabric/fabric_peer.h"
#include "hw/rdma/soft/soft_link.h"
#include "hw/rdma/util/rdma_timer.h"

typedef struct SoftPeer SoftPeer;

typedef struct SoftRing {
    SoftLink link; /* first: its operations get the lane */
    SoftPeer *peer;
    FabricWriter *writer;
    FabricReader *reader;
    bool is_bulk;

    RdmaLock writing;
    bool full;
    uint32_t consumed_before_stall;
    RdmaTimer stall;
    uint8_t apart[RDMA_CACHE_LINES_BYTES];

    RdmaLock reading;
    uint32_t packets_taken; /* of the run that is next in the ring */
    struct iovec pieces[FABRIC_MAX_PIECES];
} SoftRing;

void rdma_soft_ring_init(SoftRing *ring, SoftBackend *soft, SoftPeer *peer,
                         unsigned index);
/* Whether the peer has yet to read something that this sender put there. */
bool rdma_soft_is_in_bulk_lane(SoftSender *sender, SoftLink *bulk);
/*
 * For a short message in an express lane, outside any pass. Returns the place
 * for its payload, or NULL if it must take the long way. The next must follow.
 */
uint8_t *rdma_soft_reserve_fast(SoftLink *link, const RdmaRoute *route,
                                uint32_t length);
void rdma_soft_commit_fast(SoftLink *link, const RocePacket *pkt,
                           uint8_t *place);
/* Receives, within the pass's budget, unless another thread is doing so. */
void rdma_soft_receive_ring(SoftRing *ring, SoftPollRound *round);

/* Whether there may be something to receive or send. */
static inline bool rdma_soft_ring_has_work(const SoftRing *ring)
{
    return rdma_fabric_is_readable(ring->reader) ||
           rdma_soft_has_senders(&ring->link);
}

/* Whether serving it now would move anything. */
bool rdma_soft_ring_is_ready(SoftRing *ring);

#endif
