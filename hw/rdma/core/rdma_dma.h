/*
 * All access to guest memory, by DMA address.
 *
 * A function returns false, and counts the fault, if the address is not RAM
 * that the device may use. Every write is marked dirty.
 *
 * Regions, rings and commands call these with the device lock, which may be
 * shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_DMA_H
#define RDMA_DMA_H

#include "rdma_host.h"
#include "rdma_types.h"

/* With the device lock held exclusively. */
void rdma_dma_set_ram(RdmaDevice *dev, const RdmaRamRange *ranges, size_t count,
                      bool logged);
/* As RdmaHostOps.dma_map, for any address. Counts and marks nothing. */
void *rdma_dma_map(RdmaDevice *dev, uint64_t addr, size_t *len, bool write);

/* The fast path's lookup, for bytes in one page. NULL: use the other calls. */
uint8_t *rdma_dma_find(const RdmaDevice *dev, uint64_t addr);
/* After a write to RAM from rdma_dma_find. */
void rdma_dma_note_write(RdmaDevice *dev, void *ram, size_t len);
/* Writes a payload to such RAM. The last bytes land last. */
void rdma_dma_place(RdmaDevice *dev, uint8_t *ram, const uint8_t *data,
                    size_t len);

bool rdma_dma_read(RdmaDevice *dev, uint64_t addr, void *data, size_t len);
bool rdma_dma_write(RdmaDevice *dev, uint64_t addr, const void *data,
                    size_t len);

/* These two read and write payload. */
bool rdma_dma_gather(RdmaDevice *dev, uint64_t addr, RdmaSink *to, size_t len);
/*
 * With `ends`, the last bytes land last: programs spin on the end of a WRITE.
 * If the sender revokes `from`, returns false, and stores no byte read since.
 */
bool rdma_dma_scatter(RdmaDevice *dev, uint64_t addr, RdmaReader *from,
                      size_t len, bool ends);

/* Ring indices: a load acquires the guest's entries, a store releases ours. */
bool rdma_dma_load_index(RdmaDevice *dev, uint64_t addr, uint32_t *value);
bool rdma_dma_store_index(RdmaDevice *dev, uint64_t addr, uint32_t value);

/* Compare-and-swap or fetch-and-add; atomic against the guest's CPUs too. */
bool rdma_dma_atomic(RdmaDevice *dev, uint64_t addr, RdmaOpcode opcode,
                     uint64_t compare, uint64_t swap_or_add,
                     uint64_t *original);

#endif
