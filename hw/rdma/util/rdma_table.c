/*
 * Tables of objects by handle.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_table.h"

#include <string.h>

void rdma_table_init(RdmaTable *table, RdmaTableAllocator *allocate,
                     void *owner, uint32_t reserved, uint32_t limit)
{
    *table = (RdmaTable){
        .allocate = allocate,
        .owner = owner,
        .reserved = reserved,
        .fresh = reserved,
        .limit = limit,
    };
}

void rdma_table_destroy(RdmaTable *table)
{
    g_assert(table->count == 0);
    g_free(table->slots);
    rdma_table_init(table, table->allocate, table->owner, table->reserved,
                    table->limit);
}

bool rdma_table_grow(RdmaTable *table)
{
    uint32_t count = MIN(2 * (table->fresh + 8), table->limit);
    RdmaTableSlot *slots;

    if (table->slot_count >= MIN(table->fresh + 1, table->limit)) {
        return true;
    }
    slots = table->allocate(table->owner, count * sizeof(*slots));
    if (!slots) {
        return false;
    }
    if (table->slots) {
        memcpy(slots, table->slots, table->slot_count * sizeof(*slots));
        g_free(table->slots);
    }
    table->slots = slots;
    table->slot_count = count;
    return true;
}

bool rdma_table_make_room(RdmaTable *table)
{
    return (table->fresh < table->limit || table->free_count) &&
           rdma_table_grow(table);
}

static void store(RdmaTable *table, uint32_t handle, void *object)
{
    g_assert(handle < table->slot_count && !table->slots[handle].object);
    table->slots[handle].object = object;
    table->count++;
}

uint32_t rdma_table_add(RdmaTable *table, void *object)
{
    uint32_t handle;

    if (table->fresh < table->limit) {
        handle = table->fresh++;
    } else {
        g_assert(table->free_count);
        handle = table->free_head;
        table->free_head = table->slots[handle].next_free;
        table->free_count--;
    }
    store(table, handle, object);
    return handle;
}

void rdma_table_put(RdmaTable *table, uint32_t handle, void *object)
{
    g_assert(handle < table->reserved);
    store(table, handle, object);
}

static void release(RdmaTable *table, uint32_t handle)
{
    if (handle < table->reserved) {
        return;
    }
    if (table->free_count++) {
        table->slots[table->free_tail].next_free = handle;
    } else {
        table->free_head = handle;
    }
    table->free_tail = handle;
}

void rdma_table_remove(RdmaTable *table, uint32_t handle)
{
    table->slots[handle].object = NULL;
    table->count--;
    release(table, handle);
}

bool rdma_table_restore(RdmaTable *table, uint32_t fresh, uint32_t first_free)
{
    table->fresh = fresh;
    if (!rdma_table_grow(table)) {
        return false;
    }
    for (uint32_t i = 0; i < fresh; i++) {
        uint32_t handle = (first_free + i) % fresh;

        if (!table->slots[handle].object) {
            release(table, handle);
        }
    }
    return true;
}
