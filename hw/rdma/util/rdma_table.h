/*
 * Tables of objects by handle.
 *
 * The guest forgets a handle some time after it destroys the object, so a freed
 * handle is the last to be given out again.
 *
 * The core changes them and every layer reads them, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_TABLE_H
#define RDMA_TABLE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Returns zeroed memory that g_free can take, or NULL. */
typedef void *RdmaTableAllocator(void *owner, size_t bytes);

typedef struct RdmaTableSlot {
    void *object;
    uint32_t next_free;
} RdmaTableSlot;

typedef struct RdmaTable {
    RdmaTableAllocator *allocate;
    void *owner;
    RdmaTableSlot *slots; /* grows with use */
    uint32_t slot_count;
    uint32_t reserved; /* handles below this are only set by rdma_table_put */
    uint32_t limit;
    uint32_t fresh; /* the first handle never given out */
    uint32_t free_head;
    uint32_t free_tail;
    uint32_t free_count;
    uint32_t count;
} RdmaTable;

void rdma_table_init(RdmaTable *table, RdmaTableAllocator *allocate,
                     void *owner, uint32_t reserved, uint32_t limit);
void rdma_table_destroy(RdmaTable *table);

/*
 * rdma_table_put needs a successful grow first, and rdma_table_add make_room.
 */
bool rdma_table_grow(RdmaTable *table);
bool rdma_table_make_room(RdmaTable *table);
uint32_t rdma_table_add(RdmaTable *table, void *object);
/* The handle must be reserved and empty. */
void rdma_table_put(RdmaTable *table, uint32_t handle, void *object);
void rdma_table_remove(RdmaTable *table, uint32_t handle);
/* After loading: every empty handle below `fresh` is free, from first_free. */
bool rdma_table_restore(RdmaTable *table, uint32_t fresh, uint32_t first_free);

static inline void *rdma_table_get(const RdmaTable *table, uint32_t handle)
{
    return handle < table->slot_count ? table->slots[handle].object : NULL;
}

/* The body may remove any object. */
#define RDMA_TABLE_FOREACH(item, table) \
    for (uint32_t handle_ = 0; handle_ < (table)->slot_count; handle_++) \
        if (((item) = (table)->slots[handle_].object))

#endif
