/*
 * Rings in guest memory.
 *
 * An index runs modulo twice the depth. The device keeps its own indices and
 * never reads them back; it checks the guest's each time that it reads one.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_RING_H
#define PVRDMA_RING_H

#include "hw/rdma/core/rdma_guest.h"
#include "pvrdma_abi.h"

typedef struct PvrdmaRingLayout {
    uint64_t directory;
    uint32_t first_page; /* of the entries */
    uint32_t end_page; /* one past the entries' last page */
    uint32_t depth;
    uint32_t entry_bytes;
    bool is_send_queue;
    uint32_t slot_bytes; /* if a slot must be larger than an entry */
} PvrdmaRingLayout;

typedef struct PvrdmaRing {
    RdmaDevice *dev;
    uint64_t state; /* DMA address of its PvrdmaRingState */
    uint32_t depth;
    uint32_t entry_bytes;
    uint32_t stride;
    uint32_t published; /* our head or tail, as the guest sees it */
    uint32_t fetched; /* when consuming: may run ahead of the head */
    uint32_t known; /* entries after those, as of the last tail that was read */
    uint32_t guest_head; /* when producing: as last read */
    /* The page of the latest slot, while RdmaDevice.map_generation lasts. */
    uint32_t found_page;
    uint8_t *found_ram;
    uint64_t generation;
    bool held;
    void *watch; /* of a CQ; see pvrdma_cq_watch.h */
    uint64_t pages[];
} PvrdmaRing;

/* What a send queue's slots need, for payloads of this size. */
static inline uint32_t pvrdma_slot_bytes(uint32_t max_inline)
{
    return max_inline ? sizeof(PvrdmaSendWqe) + max_inline : 0;
}

/* Copies a directory's entries first to first + count - 1, all aligned. */
bool pvrdma_pages_read(RdmaDevice *dev, uint64_t directory, uint32_t first,
                       uint32_t count, uint64_t *pages);

/* Returns NULL if the layout is impossible. Free the ring with g_free. */
PvrdmaRing *pvrdma_ring_new(RdmaDevice *dev, const PvrdmaRingLayout *layout);
/* The same for a CQ or an SRQ, whose first page holds the state. */
PvrdmaRing *pvrdma_ring_new_in_pages(RdmaDevice *dev, uint32_t depth,
                                     uint32_t entry_bytes,
                                     const uint64_t *pages, uint32_t count);
/* Has a new ring count its first slots as full. */
void pvrdma_ring_start_at(PvrdmaRing *ring, uint32_t tail);
/* Has a new ring count its first slots as consumed. */
void pvrdma_ring_skip(PvrdmaRing *ring, uint32_t slots);
/* How many slots the device has released since its head had that value. */
uint32_t pvrdma_ring_released_since(const PvrdmaRing *ring, uint32_t head);
void pvrdma_ring_rewind(PvrdmaRing *ring);
/* The DMA address of an index's slot. */
uint64_t pvrdma_ring_slot(const PvrdmaRing *ring, uint32_t index);

/*
 * Copies out the entry that is `skip` places after the next, and sets *left to
 * the entries known to follow it, which is 0 only if none does. usual_bytes is
 * a constant, so that the compiler can inline the copy of an entry of that
 * size.
 */
RdmaQueueResult pvrdma_ring_peek(PvrdmaRing *ring, uint32_t skip, void *entry,
                                 size_t usual_bytes, uint32_t *left);
/* Peeks at the next entry, and moves past it. */
RdmaQueueResult pvrdma_ring_fetch(PvrdmaRing *ring, void *entry,
                                  size_t usual_bytes, uint32_t *left);
RdmaQueueResult pvrdma_ring_release(PvrdmaRing *ring, uint32_t slots);

/*
 * Checks for room `skip` places after the next entry. Sets *entry to that
 * slot's RAM, as from rdma_dma_find; or to NULL, and then pvrdma_ring_write
 * must do.
 */
RdmaQueueResult pvrdma_ring_claim(PvrdmaRing *ring, uint32_t skip,
                                  void **entry);
RdmaQueueResult pvrdma_ring_write(PvrdmaRing *ring, uint32_t skip,
                                  const void *entry);
/* Shows the guest the next entries that have been written. */
RdmaQueueResult pvrdma_ring_publish(PvrdmaRing *ring, uint32_t slots);
/* How many entries the guest has not taken; 0 if its index is impossible. */
uint32_t pvrdma_ring_unconsumed(PvrdmaRing *ring);
/* While held, the ring ignores room that the guest frees. */
void pvrdma_ring_hold(PvrdmaRing *ring, bool hold);

/* Saves the ring, or loads a new one. An event ring counts as a CQ. */
PvrdmaRing *pvrdma_ring_serialize(RdmaDevice *dev, PvrdmaRing *ring,
                                  RdmaQueueShape shape, uint32_t entry_bytes,
                                  RdmaStateStream *stream);

#endif
