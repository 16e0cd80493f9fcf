/*
 * A process's side of a ring that it shares with the device.
 *
 * The caller holds the lock of the ring's queue.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PROVIDER_RING_H
#define PROVIDER_RING_H

#include <stdbool.h>
#include <stddef.h>

#include "fence.h"
#include "hw/net/pvrdma/pvrdma_abi_extension.h"

#define PAGE_BYTES 4096UL

typedef struct Ring {
    PvrdmaRingState *state;
    uint8_t *slots;
    uint32_t depth; /* a power of two */
    uint32_t stride;
    uint32_t index; /* of the next slot to fill, or in a CQ to take */
} Ring;

/* The value is at most 2^31. */
static inline uint32_t round_up_to_power_of_two(uint32_t value)
{
    return value > 1 ? 2U << (31 - __builtin_clz(value - 1)) : 1;
}

/* A ring without memory yet. The device works out the same stride. */
static inline Ring ring_shape(uint32_t entries, uint32_t entry_bytes)
{
    return (Ring){ .depth = round_up_to_power_of_two(entries),
                   .stride = round_up_to_power_of_two(entry_bytes) };
}

/* Of its slots, in whole pages. */
static inline size_t ring_bytes(const Ring *ring)
{
    return ((size_t)ring->depth * ring->stride + PAGE_BYTES - 1) & -PAGE_BYTES;
}

/*
 * Indices run modulo twice the depth, so that a full ring differs from an empty
 * one.
 */
static inline uint32_t ring_wrap(const Ring *ring, uint32_t index)
{
    return index & (2 * ring->depth - 1);
}

static inline void *ring_slot(const Ring *ring, uint32_t index)
{
    return ring->slots + (size_t)(index & (ring->depth - 1)) * ring->stride;
}

/*
 * Returns the next free slot, or NULL. The device sees it after ring_publish.
 */
static inline void *ring_claim(Ring *ring)
{
    uint32_t head = __atomic_load_n(&ring->state->cons_head, __ATOMIC_ACQUIRE);
    void *slot = ring_slot(ring, ring->index);

    if (ring_wrap(ring, ring->index - head) == ring->depth) {
        return NULL;
    }
    ring->index = ring_wrap(ring, ring->index + 1);
    return slot;
}

/* Returns whether there was any slot to publish. */
static inline bool ring_publish(Ring *ring)
{
    if (ring->state->prod_tail == ring->index) {
        return false;
    }
    __atomic_store_n(&ring->state->prod_tail, ring->index, __ATOMIC_RELEASE);
    return true;
}

/* A word that the device writes, in the page of the ring's state. */
static inline uint32_t *ring_word(const Ring *ring, unsigned offset)
{
    return (uint32_t *)(((uintptr_t)ring->state & -PAGE_BYTES) + offset);
}

static inline uint32_t ring_load(const Ring *ring, unsigned offset)
{
    return __atomic_load_n(ring_word(ring, offset), __ATOMIC_RELAXED);
}

/*
 * After ring_publish. Pairs with the device's fence after it stores the word.
 */
static inline uint32_t ring_fence_and_load(const Ring *ring, unsigned offset)
{
    fence();
    return ring_load(ring, offset);
}

/* Gives back the slots that are claimed and not published. */
static inline void ring_retract(Ring *ring)
{
    ring->index = ring->state->prod_tail;
}

/* The entries that the device has put in a CQ's ring. */
static inline uint32_t ring_waiting(const Ring *ring)
{
    return ring_wrap(
        ring, __atomic_load_n(&ring->state->prod_tail, __ATOMIC_ACQUIRE) -
                  ring->index);
}

static inline void ring_consume(Ring *ring)
{
    ring->index = ring_wrap(ring, ring->index + 1);
    __atomic_store_n(&ring->state->cons_head, ring->index, __ATOMIC_RELEASE);
}

static inline void ring_rewind(Ring *ring)
{
    ring->index = 0;
    *ring->state = (PvrdmaRingState){ 0 };
}

#endif
