/*
 * Rings in guest memory, and the page directories that describe them.
 *
 * Queues, event rings and commands call it with the device lock. If that lock
 * is shared, they also hold the lock of the ring's object.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_ring.h"

#include <inttypes.h>

#include "hw/rdma/util/rdma_state_stream.h"
#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_stats.h"
#include "pvrdma_abi.h"

#define TAIL offsetof(PvrdmaRingState, prod_tail)
#define HEAD offsetof(PvrdmaRingState, cons_head)

static bool is_aligned(RdmaDevice *dev, uint64_t page)
{
    if (page & RDMA_PAGE_MASK) {
        rdma_stats_guest_error(dev, RDMA_STAT_bad_dma,
                               "page address 0x%" PRIx64 " is not aligned",
                               page);
        return false;
    }
    return true;
}

static bool read_entries(RdmaDevice *dev, uint64_t page, uint32_t first,
                         uint32_t count, uint64_t *entries)
{
    return is_aligned(dev, page) &&
           rdma_dma_read(dev, page + first * sizeof(*entries), entries,
                         count * sizeof(*entries));
}

bool pvrdma_pages_read(RdmaDevice *dev, uint64_t directory, uint32_t first,
                       uint32_t count, uint64_t *pages)
{
    if ((uint64_t)first + count > PVRDMA_DIRECTORY_MAX_PAGES) {
        return false;
    }
    for (uint32_t done = 0, part; done < count; done += part) {
        uint32_t entry = (first + done) % PVRDMA_DIRECTORY_ENTRIES;
        uint64_t table;

        part = MIN(count - done, PVRDMA_DIRECTORY_ENTRIES - entry);
        if (!read_entries(dev, directory,
                          (first + done) / PVRDMA_DIRECTORY_ENTRIES, 1,
                          &table) ||
            !read_entries(dev, table, entry, part, pages + done)) {
            return false;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!is_aligned(dev, pages[i])) {
            return false;
        }
    }
    return true;
}

static uint32_t count_pages(const PvrdmaRing *ring)
{
    return ((uint64_t)ring->depth * ring->stride + RDMA_PAGE_MASK) >>
           RDMA_PAGE_SHIFT;
}

/* A ring without its addresses, or NULL if it does not fit so many pages. */
static PvrdmaRing *allocate(RdmaDevice *dev, uint32_t depth,
                            uint32_t entry_bytes, uint32_t slot_bytes,
                            uint32_t max_pages)
{
    PvrdmaRing shape = { .dev = dev,
                         .depth = depth,
                         .entry_bytes = entry_bytes,
                         .stride = 1U << g_bit_storage(
                                       MAX(entry_bytes, slot_bytes) - 1) };
    PvrdmaRing *ring;

    g_assert(shape.stride <= RDMA_PAGE_BYTES);
    if (!depth || depth & (depth - 1) || count_pages(&shape) > max_pages) {
        return NULL;
    }
    ring = rdma_budget_allocate(dev, sizeof(*ring) + count_pages(&shape) *
                                                         sizeof(uint64_t));
    if (ring) {
        *ring = shape;
    }
    return ring;
}

PvrdmaRing *pvrdma_ring_new(RdmaDevice *dev, const PvrdmaRingLayout *layout)
{
    PvrdmaRing *ring = NULL;

    if (layout->end_page <= PVRDMA_DIRECTORY_MAX_PAGES &&
        layout->first_page < layout->end_page) {
        ring =
            allocate(dev, layout->depth, layout->entry_bytes,
                     layout->slot_bytes, layout->end_page - layout->first_page);
    }
    if (!ring ||
        !pvrdma_pages_read(dev, layout->directory, 0, 1, &ring->state) ||
        !pvrdma_pages_read(dev, layout->directory, layout->first_page,
                           count_pages(ring), ring->pages)) {
        g_free(ring);
        return NULL;
    }
    ring->state += layout->is_send_queue ? 0 : sizeof(PvrdmaRingState);
    return ring;
}

PvrdmaRing *pvrdma_ring_new_in_pages(RdmaDevice *dev, uint32_t depth,
                                     uint32_t entry_bytes,
                                     const uint64_t *pages, uint32_t count)
{
    PvrdmaRing *ring =
        count ? allocate(dev, depth, entry_bytes, 0, count - 1) : NULL;

    if (ring) {
        ring->state = pages[0] + sizeof(PvrdmaRingState);
        memcpy(ring->pages, pages + 1, count_pages(ring) * sizeof(*pages));
    }
    return ring;
}

void pvrdma_ring_start_at(PvrdmaRing *ring, uint32_t tail)
{
    ring->published = tail;
    rdma_dma_store_index(ring->dev, ring->state + TAIL, tail);
}

void pvrdma_ring_rewind(PvrdmaRing *ring)
{
    ring->published = ring->fetched = ring->known = ring->guest_head = 0;
}

static uint32_t wrap(const PvrdmaRing *ring, uint32_t index)
{
    return index & (2 * ring->depth - 1);
}

uint32_t pvrdma_ring_released_since(const PvrdmaRing *ring, uint32_t head)
{
    return wrap(ring, ring->published - head);
}

void pvrdma_ring_skip(PvrdmaRing *ring, uint32_t slots)
{
    ring->fetched = slots;
    pvrdma_ring_release(ring, slots);
}

uint64_t pvrdma_ring_slot(const PvrdmaRing *ring, uint32_t index)
{
    uint64_t offset = (uint64_t)(index & (ring->depth - 1)) * ring->stride;

    return ring->pages[offset >> RDMA_PAGE_SHIFT] + (offset & RDMA_PAGE_MASK);
}

/* The guest's index must lie within span steps of lowest. */
static bool load_guest_index(PvrdmaRing *ring, size_t which, uint32_t lowest,
                             uint32_t span, uint32_t *index)
{
    uint32_t value;

    if (!rdma_dma_load_index(ring->dev, ring->state + which, &value)) {
        return false;
    }
    if (value != wrap(ring, value) || wrap(ring, value - lowest) > span) {
        rdma_stats_guest_error(ring->dev, RDMA_STAT_bad_rings,
                               "index %u is impossible in a ring of %u whose "
                               "other index is %u",
                               value, ring->depth, ring->published);
        return false;
    }
    *index = value;
    return true;
}

static RdmaQueueResult publish(PvrdmaRing *ring, size_t which, uint32_t slots)
{
    ring->published = wrap(ring, ring->published + slots);
    return rdma_dma_store_index(ring->dev, ring->state + which,
                                ring->published) ?
               RDMA_QUEUE_OK :
               RDMA_QUEUE_BROKEN;
}

/* NULL if the slot is slow to find. */
static uint8_t *find_slot(PvrdmaRing *ring, uint32_t index)
{
    uint32_t offset = (index & (ring->depth - 1)) * ring->stride;
    uint32_t page = offset >> RDMA_PAGE_SHIFT;

    if (G_UNLIKELY(page != ring->found_page || !ring->found_ram ||
                   ring->generation != ring->dev->map_generation)) {
        ring->found_page = page;
        ring->generation = ring->dev->map_generation;
        ring->found_ram = rdma_dma_find(ring->dev, ring->pages[page]);
        if (!ring->found_ram) {
            return NULL;
        }
    }
    return ring->found_ram + (offset & RDMA_PAGE_MASK);
}

static RDMA_APART bool read_slot(PvrdmaRing *ring, uint32_t index, void *entry)
{
    return rdma_dma_read(ring->dev, pvrdma_ring_slot(ring, index), entry,
                         ring->entry_bytes);
}

RdmaQueueResult pvrdma_ring_peek(PvrdmaRing *ring, uint32_t skip, void *entry,
                                 size_t usual_bytes, uint32_t *left)
{
    const uint8_t *slot;

    /*
     * The tail is read again for the last entry, so that *left is 0 in truth.
     */
    if (ring->known <= skip + 1) {
        uint32_t in_flight = wrap(ring, ring->fetched - ring->published), tail;

        if (!load_guest_index(ring, TAIL, ring->fetched,
                              ring->depth - in_flight, &tail)) {
            return RDMA_QUEUE_BROKEN;
        }
        ring->known = wrap(ring, tail - ring->fetched);
        if (ring->known <= skip) {
            return RDMA_QUEUE_WAIT;
        }
    }
    *left = ring->known - skip - 1;
    slot = find_slot(ring, ring->fetched + skip);
    if (G_LIKELY(slot && ring->entry_bytes == usual_bytes)) {
        rdma_copy_out(entry, slot, usual_bytes);
        return RDMA_QUEUE_OK;
    }
    return read_slot(ring, ring->fetched + skip, entry) ? RDMA_QUEUE_OK :
                                                          RDMA_QUEUE_BROKEN;
}

RdmaQueueResult pvrdma_ring_fetch(PvrdmaRing *ring, void *entry,
                                  size_t usual_bytes, uint32_t *left)
{
    RdmaQueueResult result =
        pvrdma_ring_peek(ring, 0, entry, usual_bytes, left);

    if (result == RDMA_QUEUE_OK) {
        ring->fetched = wrap(ring, ring->fetched + 1);
        ring->known--;
    }
    return result;
}

RdmaQueueResult pvrdma_ring_release(PvrdmaRing *ring, uint32_t slots)
{
    return publish(ring, HEAD, slots);
}

static bool refresh_head(PvrdmaRing *ring)
{
    return load_guest_index(ring, HEAD, ring->published - ring->depth,
                            ring->depth, &ring->guest_head);
}

static bool looks_full(const PvrdmaRing *ring, uint32_t skip)
{
    return wrap(ring, ring->published - ring->guest_head) + skip >= ring->depth;
}

RdmaQueueResult pvrdma_ring_claim(PvrdmaRing *ring, uint32_t skip, void **entry)
{
    if (looks_full(ring, skip) && !ring->held && !refresh_head(ring)) {
        return RDMA_QUEUE_BROKEN;
    }
    if (looks_full(ring, skip)) {
        return RDMA_QUEUE_WAIT;
    }
    *entry = find_slot(ring, ring->published + skip);
    return RDMA_QUEUE_OK;
}

RdmaQueueResult pvrdma_ring_write(PvrdmaRing *ring, uint32_t skip,
                                  const void *entry)
{
    return rdma_dma_write(ring->dev,
                          pvrdma_ring_slot(ring, ring->published + skip), entry,
                          ring->entry_bytes) ?
               RDMA_QUEUE_OK :
               RDMA_QUEUE_BROKEN;
}

RdmaQueueResult pvrdma_ring_publish(PvrdmaRing *ring, uint32_t slots)
{
    return publish(ring, TAIL, slots);
}

uint32_t pvrdma_ring_unconsumed(PvrdmaRing *ring)
{
    uint32_t head;

    return load_guest_index(ring, HEAD, ring->published - ring->depth,
                            ring->depth, &head) ?
               wrap(ring, ring->published - head) :
               0;
}

void pvrdma_ring_hold(PvrdmaRing *ring, bool hold)
{
    /* A bad head leaves the last good one in force. */
    if (hold) {
        refresh_head(ring);
    }
    ring->held = hold;
}

PvrdmaRing *pvrdma_ring_serialize(RdmaDevice *dev, PvrdmaRing *ring,
                                  RdmaQueueShape shape, uint32_t entry_bytes,
                                  RdmaStateStream *stream)
{
    const void *pages;

    if (rdma_state_is_loading(stream)) {
        ring = allocate(dev, shape.depth, entry_bytes,
                        pvrdma_slot_bytes(shape.max_inline),
                        PVRDMA_DIRECTORY_MAX_PAGES - 1);
    }
    if (!rdma_state_check(stream, ring, "ring size")) {
        return ring;
    }
    RDMA_STATE_FIELD(stream, ring->state, UINT64_MAX);
    RDMA_STATE_FIELD(stream, ring->published, 2 * ring->depth - 1);
    if (shape.kind == RDMA_QUEUE_CQ) {
        RDMA_STATE_FIELD(stream, ring->guest_head, 2 * ring->depth - 1);
        RDMA_STATE_FIELD(stream, ring->held, true);
    }
    pages = rdma_state_pages(stream, ring->pages, count_pages(ring));
    rdma_state_check(
        stream,
        (ring->state & RDMA_PAGE_MASK) ==
                (shape.kind == RDMA_QUEUE_SEND ? 0 : sizeof(PvrdmaRingState)) &&
            (shape.kind != RDMA_QUEUE_CQ ||
             wrap(ring, ring->published - ring->guest_head) <= ring->depth),
        "ring state");
    if (rdma_state_is_loading(stream)) {
        memcpy(ring->pages, pages, count_pages(ring) * sizeof(uint64_t));
        ring->fetched = wrap(ring, ring->published + shape.fetched);
    }
    return ring;
}
