/* SPDX-License-Identifier: GPL-2.0-or-later */

void qemu_ram_written(void *ram, size_t len)
{
    ram_addr_t offset;
    MemoryRegion *mr = memory_region_from_host(ram, &offset);

    if (mr) {
        invalidate_and_set_dirty(mr, offset, len);
    }
}
