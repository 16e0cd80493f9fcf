/*
 * All access to guest memory, by DMA address.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_dma.h"

#include <inttypes.h>

#include "rdma_device.h"
#include "rdma_stats.h"

#define BLOCK_SHIFT 21
#define BLOCK_BYTES (1ULL << BLOCK_SHIFT)
/* 1 TiB. Higher RAM is found in the list of ranges. */
#define MAX_BLOCKS (1U << 19)

static uint64_t end_block(const RdmaRamRange *range)
{
    return MIN((range->addr + range->bytes) >> BLOCK_SHIFT, MAX_BLOCKS);
}

static uint64_t first_block(const RdmaRamRange *range)
{
    return (range->addr + BLOCK_BYTES - 1) >> BLOCK_SHIFT;
}

static void index_blocks(RdmaRam *ram)
{
    const RdmaRamRange *end = ram->ranges + ram->count;

    for (const RdmaRamRange *range = ram->ranges; range < end; range++) {
        if (first_block(range) < end_block(range)) {
            ram->block_count = MAX(ram->block_count, end_block(range));
        }
    }
    ram->blocks = g_new0(uint8_t *, ram->block_count);
    for (const RdmaRamRange *range = ram->ranges; range < end; range++) {
        for (uint64_t i = first_block(range); i < end_block(range); i++) {
            ram->blocks[i] = range->ram + (i * BLOCK_BYTES - range->addr);
        }
    }
}

void rdma_dma_set_ram(RdmaDevice *dev, const RdmaRamRange *ranges, size_t count,
                      bool logged)
{
    RdmaRam *ram = &dev->ram;

    g_free(ram->ranges);
    g_free(ram->blocks);
    dev->map_generation++;
    *ram = (RdmaRam){ .ranges = g_memdup2(ranges, count * sizeof(*ranges)),
                      .count = count,
                      .lost = count && RDMA_LOAD(ram->lost),
                      .logged = logged };
    if (count) {
        index_blocks(ram);
    }
    RDMA_BACKEND_CALL(dev, ram_changed, dev->backend);
}

uint8_t *rdma_dma_find(const RdmaDevice *dev, uint64_t addr)
{
    uint64_t i = addr >> BLOCK_SHIFT;
    uint8_t *block = i < dev->ram.block_count ? dev->ram.blocks[i] : NULL;

    return G_LIKELY(block) ? block + addr % BLOCK_BYTES : NULL;
}

static inline uint8_t *find_in_block(const RdmaDevice *dev, uint64_t addr,
                                     size_t len)
{
    return G_LIKELY(len <= BLOCK_BYTES - addr % BLOCK_BYTES) ?
               rdma_dma_find(dev, addr) :
               NULL;
}

static inline uint32_t *find_index(const RdmaDevice *dev, uint64_t addr)
{
    uint8_t *ram = rdma_dma_find(dev, addr);

    return (addr | (uintptr_t)ram) % sizeof(uint32_t) ? NULL : (uint32_t *)ram;
}

void rdma_dma_note_write(RdmaDevice *dev, void *ram, size_t len)
{
    if (dev->ram.logged) {
        dev->host_ops->dma_dirty(dev->host, ram, len);
    }
}

void *rdma_dma_map(RdmaDevice *dev, uint64_t addr, size_t *len, bool write)
{
    if (*len - 1 > UINT64_MAX - addr) {
        return NULL;
    }
    for (size_t i = 0; i < dev->ram.count; i++) {
        const RdmaRamRange *range = &dev->ram.ranges[i];
        uint64_t offset = addr - range->addr;

        if (offset < range->bytes) {
            *len = MIN(*len, range->bytes - offset);
            return range->ram + offset;
        }
    }
    return dev->host_ops->dma_map(dev->host, addr, len, write);
}

static RDMA_COLD void *refuse(RdmaDevice *dev, uint64_t addr, bool write)
{
    rdma_stats_guest_error(dev, RDMA_STAT_bad_dma,
                           "cannot %s DMA address 0x%" PRIx64,
                           write ? "write" : "read", addr);
    return NULL;
}

/* Maps the start of a range that is not empty. */
static void *map(RdmaDevice *dev, uint64_t addr, size_t *len, bool write)
{
    return rdma_dma_map(dev, addr, len, write) ?: refuse(dev, addr, write);
}

static RDMA_APART void *map_word(RdmaDevice *dev, uint64_t addr, size_t size,
                                 bool write)
{
    size_t len = size;
    void *ram = map(dev, addr, &len, write);

    if (ram && (len != size || (uintptr_t)ram % size)) {
        return refuse(dev, addr, write);
    }
    return ram;
}

static RDMA_APART bool gather_parts(RdmaDevice *dev, uint64_t addr,
                                    RdmaSink *to, size_t len)
{
    for (size_t part; (part = len); addr += part, len -= part) {
        void *ram = map(dev, addr, &part, false);

        if (!ram || !rdma_sink_put(to, ram, part)) {
            return false;
        }
    }
    return true;
}

bool rdma_dma_gather(RdmaDevice *dev, uint64_t addr, RdmaSink *to, size_t len)
{
    void *ram = find_in_block(dev, addr, len);

    return ram ? rdma_sink_put(to, ram, len) : gather_parts(dev, addr, to, len);
}

static RDMA_APART bool read_parts(RdmaDevice *dev, uint64_t addr, void *data,
                                  size_t len)
{
    return gather_parts(dev, addr, &(RdmaSink){ .at = data }, len);
}

bool rdma_dma_read(RdmaDevice *dev, uint64_t addr, void *data, size_t len)
{
    const void *ram = find_in_block(dev, addr, len);

    if (!ram) {
        return read_parts(dev, addr, data, len);
    }
    rdma_copy_out(data, ram, len);
    return true;
}

typedef uint8_t Vector __attribute__((vector_size(16), aligned(1), may_alias));

/*
 * Another VM may reuse its bytes as soon as it has revoked them. So each block
 * is loaded into registers, and stored only if it was not revoked by then. This
 * is as fast as memcpy, and neither VM ever waits for the other.
 */
static RDMA_APART bool copy_until_revoked(uint8_t *to, const uint8_t *bytes,
                                          size_t len, const uint8_t *revoked)
{
    const RdmaReader from = { .revoked = revoked };
    RDMA_UNINITIALIZED uint8_t tail[16 * sizeof(Vector)];

    for (; len >= sizeof(tail); len -= sizeof(tail)) {
        RDMA_UNINITIALIZED Vector registers[16];

#pragma GCC unroll 16
        for (int i = 0; i < 16; i++, bytes += sizeof(Vector)) {
            registers[i] = *(const Vector *)bytes;
        }
        if (rdma_reader_is_revoked(&from)) {
            return false;
        }
#pragma GCC unroll 16
        for (int i = 0; i < 16; i++, to += sizeof(Vector)) {
            *(Vector *)to = registers[i];
        }
    }
    if (len) {
        rdma_copy_out(tail, bytes, len);
        if (rdma_reader_is_revoked(&from)) {
            return false;
        }
        memcpy(to, tail, len);
    }
    return true;
}

/* Returns false if the source was revoked. */
static inline bool copy_from(uint8_t *to, RdmaReader *from, size_t len)
{
    for (size_t part; (part = len); to += part, len -= part) {
        const uint8_t *bytes = rdma_reader_take(from, &part);

        if (!from->revoked) {
            /* A guest can send from the very bytes that it receives into. */
            memmove(to, bytes, part);
        } else if (!copy_until_revoked(to, bytes, part, from->revoked)) {
            return false;
        }
    }
    return true;
}

/* memmove stores in any order, so the last word is stored apart, and last. */
static RDMA_APART bool copy_pieces_in_order(uint8_t *to, RdmaReader *from,
                                            size_t len)
{
    size_t body = len > sizeof(uint64_t) ? len - sizeof(uint64_t) : 0;
    uint8_t last[sizeof(uint64_t)];

    if (!copy_from(to, from, body) || !copy_from(last, from, len - body)) {
        return false;
    }
    /* Pairs with the load of the guest that spins on the last byte. */
    __atomic_thread_fence(__ATOMIC_RELEASE);
    memcpy(to + body, last, len - body);
    return true;
}

static inline void move_in_order(uint8_t *to, const uint8_t *from, size_t len)
{
    uint64_t last;
    size_t body = len - sizeof(last);

    if (len < sizeof(last)) {
        memmove(to, from, len);
        return;
    }
    memcpy(&last, from + body, sizeof(last));
    memmove(to, from, body);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    memcpy(to + body, &last, sizeof(last));
}

void rdma_dma_place(RdmaDevice *dev, uint8_t *ram, const uint8_t *data,
                    size_t len)
{
    move_in_order(ram, data, len);
    rdma_dma_note_write(dev, ram, len);
}

static inline bool copy_in_order(uint8_t *to, RdmaReader *from, size_t len)
{
    if (len > from->left || len < sizeof(uint64_t) || from->revoked) {
        return copy_pieces_in_order(to, from, len);
    }
    move_in_order(to, from->at, len);
    rdma_reader_skip(from, len);
    return true;
}

static inline bool copy(uint8_t *to, RdmaReader *from, size_t len, bool ends)
{
    return ends ? copy_in_order(to, from, len) : copy_from(to, from, len);
}

static RDMA_APART bool scatter_parts(RdmaDevice *dev, uint64_t addr,
                                     RdmaReader *from, size_t len, bool ends)
{
    bool copied = true;

    for (size_t part; copied && (part = len); addr += part, len -= part) {
        void *ram = map(dev, addr, &part, true);

        if (!ram) {
            return false;
        }
        copied = copy(ram, from, part, ends && part == len);
        dev->host_ops->dma_dirty(dev->host, ram, part);
    }
    return copied;
}

bool rdma_dma_scatter(RdmaDevice *dev, uint64_t addr, RdmaReader *from,
                      size_t len, bool ends)
{
    void *ram = find_in_block(dev, addr, len);
    bool copied;

    if (!ram) {
        return scatter_parts(dev, addr, from, len, ends);
    }
    copied = copy(ram, from, len, ends);
    rdma_dma_note_write(dev, ram, len);
    return copied;
}

static RDMA_APART bool write_parts(RdmaDevice *dev, uint64_t addr,
                                   const void *data, size_t len)
{
    return scatter_parts(dev, addr, &(RdmaReader){ .at = data, .left = len },
                         len, false);
}

bool rdma_dma_write(RdmaDevice *dev, uint64_t addr, const void *data,
                    size_t len)
{
    void *ram = find_in_block(dev, addr, len);

    if (!ram) {
        return write_parts(dev, addr, data, len);
    }
    memcpy(ram, data, len);
    rdma_dma_note_write(dev, ram, len);
    return true;
}

bool rdma_dma_load_index(RdmaDevice *dev, uint64_t addr, uint32_t *value)
{
    uint32_t *ram =
        find_index(dev, addr) ?: map_word(dev, addr, sizeof(*ram), false);

    if (!ram) {
        return false;
    }
    *value = __atomic_load_n(ram, __ATOMIC_ACQUIRE);
    return true;
}

bool rdma_dma_store_index(RdmaDevice *dev, uint64_t addr, uint32_t value)
{
    uint32_t *ram = find_index(dev, addr);
    bool usual = ram;

    if (!usual && !(ram = map_word(dev, addr, sizeof(*ram), true))) {
        return false;
    }
    __atomic_store_n(ram, value, __ATOMIC_RELEASE);
    if (!usual || dev->ram.logged) {
        dev->host_ops->dma_dirty(dev->host, ram, sizeof(*ram));
    }
    return true;
}

bool rdma_dma_atomic(RdmaDevice *dev, uint64_t addr, RdmaOpcode opcode,
                     uint64_t compare, uint64_t swap_or_add, uint64_t *original)
{
    uint64_t *ram = map_word(dev, addr, sizeof(*ram), true);

    if (!ram) {
        return false;
    }
    *original = opcode == RDMA_OP_FETCH_ADD ?
                    __atomic_fetch_add(ram, swap_or_add, __ATOMIC_SEQ_CST) :
                    __sync_val_compare_and_swap(ram, compare, swap_or_add);
    dev->host_ops->dma_dirty(dev->host, ram, sizeof(*ram));
    return true;
}
