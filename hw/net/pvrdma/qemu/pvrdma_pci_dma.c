/*
 * From DMA addresses to guest RAM.
 *
 * The core gets a table of the plain RAM in the device's address space, and
 * asks only for other addresses. A cache keeps what an IOMMU has translated.
 * Every change to the memory map, to bus mastering or to the IOMMU's tables
 * takes the device lock and renews the table and the cache. So neither needs a
 * reference to a region.
 *
 * QEMU's IOMMUs are asked only under the BQL. virtio-iommu calls our notifier
 * with its own lock held, amd-iommu's IOTLB has no lock, and intel-iommu sends
 * an interrupt for a fault.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "qemu/rcu.h"
#include "pvrdma_pci_dma.h"
#include "pvrdma_pci_hooks.h"
#include "pvrdma_pci_lock.h"

/* Direct-mapped, with an entry for each page. */
#define ENTRIES 1024

typedef struct Translation {
    uint64_t generation;
    hwaddr start;
    hwaddr len;
    uint8_t *ram;
} Translation;

typedef struct IommuWatch {
    IOMMUNotifier notifier;
    PvrdmaDma *dma;
    MemoryRegion *mr;
    hwaddr start;
    bool registered;
    QLIST_ENTRY(IommuWatch) next;
} IommuWatch;

struct PvrdmaDma {
    AddressSpace *as;
    PvrdmaPci *owner;
    MemoryListener device_listener;
    MemoryListener system_listener; /* for what lies behind an IOMMU */
    QLIST_HEAD(, IommuWatch) iommus;
    unsigned silent_iommus; /* report no unmaps, so the cache is not used */

    uint64_t generation;
    Translation entries[2][ENTRIES]; /* for reading, and for writing */
};

static void flush(PvrdmaDma *dma)
{
    pvrdma_pci_lock(dma->owner);
    dma->generation++;
    pvrdma_pci_unlock(dma->owner);
}

static bool is_plain_ram(MemoryRegion *mr, bool write)
{
    return memory_region_is_ram(mr) &&
           memory_access_is_direct(mr, write, MEMTXATTRS_UNSPECIFIED);
}

static uint8_t *translate(PvrdmaDma *dma, hwaddr addr, hwaddr *len, bool write)
{
    MemoryRegion *mr;
    hwaddr offset;

    assert(!dma->owner->behind_iommu || bql_locked());
    RCU_READ_LOCK_GUARD();
    mr = address_space_translate(dma->as, addr, &offset, len, write,
                                 MEMTXATTRS_UNSPECIFIED);
    return is_plain_ram(mr, write) ?
               (uint8_t *)memory_region_get_ram_ptr(mr) + offset :
               NULL;
}

static Translation look_up(PvrdmaDma *dma, hwaddr page, bool write)
{
    Translation *entry =
        &dma->entries[write][(page >> RDMA_PAGE_SHIFT) % ENTRIES];

    if (entry->generation != dma->generation || entry->start != page ||
        !entry->ram || dma->silent_iommus) {
        Translation fresh = { dma->generation, page, RDMA_PAGE_BYTES, NULL };

        fresh.ram = translate(dma, page, &fresh.len, write);
        *entry = fresh;
    }
    return *entry;
}

void *pvrdma_pci_dma_map(void *host, uint64_t addr, size_t *len, bool write)
{
    PvrdmaDma *dma = ((PvrdmaPci *)host)->dma;
    Translation found = { .start = addr, .len = *len };

    if (dma->owner->behind_iommu) {
        found = look_up(dma, addr & ~RDMA_PAGE_MASK, write);
    } else {
        found.ram = translate(dma, addr, &found.len, write);
    }
    if (!found.ram || addr - found.start >= found.len) {
        return NULL;
    }
    *len = MIN(*len, found.len - (addr - found.start));
    return found.ram + (addr - found.start);
}

/* There is no IOMMU, so the span is in the system's address space. */
void pvrdma_pci_dma_adapter_wrote(void *host G_GNUC_UNUSED, RdmaDmaSpan span)
{
    RCU_READ_LOCK_GUARD();

    for (hwaddr len, offset; (len = span.bytes);
         span.addr += len, span.bytes -= len) {
        MemoryRegion *mr =
            address_space_translate(&address_space_memory, span.addr, &offset,
                                    &len, true, MEMTXATTRS_UNSPECIFIED);

        if (is_plain_ram(mr, true)) {
            qemu_ram_written((uint8_t *)memory_region_get_ram_ptr(mr) + offset,
                             len);
        } else {
            len = MIN(len, RDMA_PAGE_BYTES);
        }
    }
}

typedef struct Survey {
    GArray *ranges;
    bool logged;
} Survey;

/*
 * Leaves out a display's RAM: its dirty log is always on, and one logged range
 * slows the writes to all ranges.
 */
static bool add_range(Int128 start, Int128 len, const MemoryRegion *region,
                      hwaddr offset, void *opaque)
{
    MemoryRegion *mr = (MemoryRegion *)region;
    Survey *survey = opaque;
    RdmaRamRange range;

    if (!is_plain_ram(mr, true) ||
        memory_region_is_logging(mr, DIRTY_MEMORY_VGA)) {
        return false;
    }
    range = (RdmaRamRange){
        .addr = int128_get64(start),
        .bytes = int128_get64(len),
        .ram = (uint8_t *)memory_region_get_ram_ptr(mr) + offset,
        .fd = qemu_ram_is_shared(mr->ram_block) ? memory_region_get_fd(mr) : -1,
        .fd_offset = qemu_ram_get_fd_offset(mr->ram_block) + offset,
    };
    g_array_append_val(survey->ranges, range);
    survey->logged |= memory_region_get_dirty_log_mask(mr) != 0;
    return false;
}

void pvrdma_pci_dma_publish(PvrdmaDma *dma)
{
    PvrdmaPci *s = dma->owner;
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(RdmaRamRange));
    /* An adapter keeps its pages even while the device has no ranges. */
    Survey survey = { ranges, global_dirty_tracking };

    WITH_RCU_READ_LOCK_GUARD()
    {
        flatview_for_each_range(address_space_to_flatview(dma->as), add_range,
                                &survey);
    }
    pvrdma_pci_lock(s);
    if (s->core && !s->unplugged) {
        pvrdma_set_ram(s->core, (RdmaRamRange *)ranges->data, ranges->len,
                       survey.logged);
    }
    pvrdma_pci_unlock(s);
}

uint64_t pvrdma_pci_dma_generation(void *host)
{
    return ((PvrdmaPci *)host)->dma->generation;
}

static void iommu_unmapped(IOMMUNotifier *notifier,
                           IOMMUTLBEntry *unmapped G_GNUC_UNUSED)
{
    flush(container_of(notifier, IommuWatch, notifier)->dma);
}

/* amd-iommu accepts a notifier, but does not call it for every unmap. */
static bool reports_unmaps(MemoryRegion *iommu)
{
    const char *type = object_get_typename(OBJECT(iommu));

    return g_str_has_prefix(type, "intel-iommu") ||
           g_str_has_prefix(type, "virtio-iommu");
}

static void region_added(MemoryListener *listener, MemoryRegionSection *section)
{
    PvrdmaDma *dma = container_of(listener, PvrdmaDma, device_listener);
    hwaddr first = section->offset_within_region;
    IommuWatch *watch;

    if (!memory_region_is_iommu(section->mr)) {
        return;
    }
    pvrdma_pci_lock(dma->owner);
    dma->owner->behind_iommu = true;
    watch = g_new0(IommuWatch, 1);
    watch->dma = dma;
    watch->mr = section->mr;
    watch->start = first;
    iommu_notifier_init(
        &watch->notifier, iommu_unmapped, IOMMU_NOTIFIER_UNMAP, first,
        first + int128_get64(int128_sub(section->size, int128_one())),
        memory_region_iommu_attrs_to_index(IOMMU_MEMORY_REGION(section->mr),
                                           MEMTXATTRS_UNSPECIFIED));
    watch->registered =
        reports_unmaps(section->mr) && !memory_region_register_iommu_notifier(
                                           section->mr, &watch->notifier, NULL);
    dma->silent_iommus += !watch->registered;
    QLIST_INSERT_HEAD(&dma->iommus, watch, next);
    pvrdma_pci_unlock(dma->owner);
}

static void region_removed(MemoryListener *listener,
                           MemoryRegionSection *section)
{
    PvrdmaDma *dma = container_of(listener, PvrdmaDma, device_listener);
    IommuWatch *watch;

    QLIST_FOREACH(watch, &dma->iommus, next) {
        if (watch->mr == section->mr &&
            watch->start == section->offset_within_region) {
            if (watch->registered) {
                memory_region_unregister_iommu_notifier(watch->mr,
                                                        &watch->notifier);
            }
            dma->silent_iommus -= !watch->registered;
            QLIST_REMOVE(watch, next);
            g_free(watch);
            return;
        }
    }
}

/* QEMU also calls this when a migration's dirty log starts and ends. */
static void device_memory_changed(MemoryListener *listener)
{
    PvrdmaDma *dma = container_of(listener, PvrdmaDma, device_listener);

    pvrdma_pci_lock(dma->owner);
    flush(dma);
    dma->owner->behind_iommu = !QLIST_EMPTY(&dma->iommus);
    pvrdma_pci_dma_publish(dma);
    pvrdma_pci_unlock(dma->owner);
}

static void system_memory_changed(MemoryListener *listener)
{
    flush(container_of(listener, PvrdmaDma, system_listener));
}

PvrdmaDma *pvrdma_pci_dma_new(AddressSpace *as, PvrdmaPci *owner)
{
    PvrdmaDma *dma = g_new0(PvrdmaDma, 1);

    dma->as = as;
    dma->owner = owner;
    dma->device_listener = (MemoryListener){
        .name = "pvrdma",
        .region_add = region_added,
        .region_del = region_removed,
        .commit = device_memory_changed,
    };
    dma->system_listener = (MemoryListener){
        .name = "pvrdma-system",
        .commit = system_memory_changed,
    };
    memory_listener_register(&dma->device_listener, as);
    memory_listener_register(&dma->system_listener, &address_space_memory);
    return dma;
}

void pvrdma_pci_dma_free(PvrdmaDma *dma)
{
    memory_listener_unregister(&dma->system_listener);
    memory_listener_unregister(&dma->device_listener);
    g_free(dma);
}
