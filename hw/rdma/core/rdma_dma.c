/*
 * All access to guest memory, by DMA address.
 *
 * Regions, rings and commands call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_dma.h"

#include <inttypes.h>

#include "rdma_device.h"

static void *refuse(RdmaDevice *dev, uint64_t addr, bool write)
{
    rdma_stats_guest_error(dev, RDMA_STAT_bad_dma,
                           "cannot %s DMA address 0x%" PRIx64,
                           write ? "write" : "read", addr);
    return NULL;
}

/* Maps the start of a range that is not empty. */
static inline void *map(RdmaDevice *dev, uint64_t addr, size_t *len, bool write)
{
    void *ram = NULL;

    if (*len - 1 <= UINT64_MAX - addr) {
        ram = dev->host_ops->dma_map(dev->host, addr, len, write);
    }
    return ram ? ram : refuse(dev, addr, write);
}

static inline void *map_word(RdmaDevice *dev, uint64_t addr, size_t size,
                             bool write)
{
    size_t len = size;
    void *ram = map(dev, addr, &len, write);

    if (ram && (len != size || (uintptr_t)ram % size)) {
        return refuse(dev, addr, write);
    }
    return ram;
}

static inline bool gather(RdmaDevice *dev, uint64_t addr, RdmaSink *to,
                          size_t len)
{
    for (size_t part; (part = len); addr += part, len -= part) {
        void *ram = map(dev, addr, &part, false);

        if (ram && to->at) {
            to->at = mempcpy(to->at, ram, part);
        } else if (ram && to->piece < to->pieces_end) {
            *to->piece++ = (struct iovec){ ram, part };
        } else {
            return false;
        }
    }
    return true;
}

bool rdma_dma_gather(RdmaDevice *dev, uint64_t addr, RdmaSink *to, size_t len)
{
    return gather(dev, addr, to, len);
}

bool rdma_dma_read(RdmaDevice *dev, uint64_t addr, void *data, size_t len)
{
    return gather(dev, addr, &(RdmaSink){ .at = data }, len);
}

/* A guest can send from the very bytes that it receives into. */
static inline void copy_from(uint8_t *to, RdmaReader *from, size_t len)
{
    for (size_t part; (part = len); to += part, len -= part) {
        const uint8_t *bytes = rdma_reader_take(from, &part);

        memmove(to, bytes, part);
    }
}

/* memmove stores in any order. The last word is not split, nor stored early. */
static inline void copy_in_order(uint8_t *to, RdmaReader *from, size_t len)
{
    size_t body = len > sizeof(uint64_t) ? len - sizeof(uint64_t) : 0;

    copy_from(to, from, body);
    /* Pairs with the load of the guest that spins on the last byte. */
    __atomic_thread_fence(__ATOMIC_RELEASE);
    copy_from(to + body, from, len - body);
}

static inline bool scatter(RdmaDevice *dev, uint64_t addr, RdmaReader *from,
                           size_t len, bool ends)
{
    for (size_t part; (part = len); addr += part, len -= part) {
        void *ram = map(dev, addr, &part, true);

        if (!ram) {
            return false;
        }
        if (ends && part == len) {
            copy_in_order(ram, from, part);
        } else {
            copy_from(ram, from, part);
        }
        dev->host_ops->dma_dirty(dev->host, part);
    }
    return true;
}

bool rdma_dma_scatter(RdmaDevice *dev, uint64_t addr, RdmaReader *from,
                      size_t len, bool ends)
{
    return scatter(dev, addr, from, len, ends);
}

bool rdma_dma_write(RdmaDevice *dev, uint64_t addr, const void *data,
                    size_t len)
{
    return scatter(dev, addr, &(RdmaReader){ .at = data, .left = len }, len,
                   false);
}

bool rdma_dma_load_index(RdmaDevice *dev, uint64_t addr, uint32_t *value)
{
    uint32_t *ram = map_word(dev, addr, sizeof(*ram), false);

    if (!ram) {
        return false;
    }
    *value = __atomic_load_n(ram, __ATOMIC_ACQUIRE);
    return true;
}

bool rdma_dma_store_index(RdmaDevice *dev, uint64_t addr, uint32_t value)
{
    uint32_t *ram = map_word(dev, addr, sizeof(*ram), true);

    if (!ram) {
        return false;
    }
    __atomic_store_n(ram, value, __ATOMIC_RELEASE);
    dev->host_ops->dma_dirty(dev->host, sizeof(*ram));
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
    dev->host_ops->dma_dirty(dev->host, sizeof(*ram));
    return true;
}
