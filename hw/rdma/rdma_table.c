/*
 * Handle tables.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_table.h"

void rdma_table_init(RdmaTable *table, uint32_t reserved, uint32_t limit)
{
    *table = (RdmaTable){
        .reserved = reserved,
        .fresh = reserved,
        .limit = limit,
    };
}

void rdma_table_destroy(RdmaTable *table)
{
    g_assert(table->count == 0);
    g_free(table->slots);
    rdma_table_init(table, table->reserved, table->limit);
}

bool rdma_table_is_full(const RdmaTable *table)
{
    return table->fresh >= table->limit && table->free_count == 0;
}

static void make_slot(RdmaTable *table, uint32_t handle)
{
    if (handle >= table->slot_count) {
        uint32_t count = MIN(2 * (handle + 8), table->limit);

        table->slots = g_renew(RdmaTableSlot, table->slots, count);
        memset(table->slots + table->slot_count, 0,
               (count - table->slot_count) * sizeof(*table->slots));
        table->slot_count = count;
    }
}

static void store(RdmaTable *table, uint32_t handle, void *object)
{
    make_slot(table, handle);
    g_assert(!table->slots[handle].object);
    table->slots[handle].object = object;
    table->count++;
}

uint32_t rdma_table_add(RdmaTable *table, void *object)
{
    uint32_t handle;

    g_assert(!rdma_table_is_full(table));
    if (table->fresh < table->limit) {
        handle = table->fresh++;
    } else {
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

void rdma_table_restore(RdmaTable *table, uint32_t fresh, uint32_t first_free)
{
    table->fresh = fresh;
    for (uint32_t i = 0; i < fresh; i++) {
        uint32_t handle = (first_free + i) % fresh;

        make_slot(table, handle);
        if (!table->slots[handle].object) {
            release(table, handle);
        }
    }
}
