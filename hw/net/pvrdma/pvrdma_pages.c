/*
 * Reading the guest's page directories.
 *
 * Whatever creates a ring or a region calls it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_pages.h"

#include <inttypes.h>

#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_stats.h"
#include "pvrdma_abi.h"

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
