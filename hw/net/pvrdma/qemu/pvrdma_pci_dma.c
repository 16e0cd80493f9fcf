/*
 * The translation cache: from DMA addresses to guest RAM, and nothing else.
 *
 * Every change to the memory map, to bus mastering or to the IOMMU's tables
 * empties it. That takes the device's lock, as all lookups do, so an entry
 * needs no reference to its region.
 *
 * QEMU's IOMMUs are asked only under the BQL. virtio-iommu calls our
 * notifier with its own lock held, amd-iommu's IOTLB has no lock, and
 * intel-iommu sends an interrupt for a fault.
 *
 * The core calls it with the device lock. QEMU's listeners and notifiers come
 * with the BQL, and take that lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/lockable.h"
#include "qemu/main-loop.h"
#include "qemu/rcu.h"
#include "pvrdma_pci_dma.h"

/* Direct-mapped. Without an IOMMU an entry is a large block, else one page. */
#define ENTRIES 1024
#define BLOCK_SHIFT 21
#define PAGE_SHIFT_IOMMU 12

typedef struct Translation {
    uint64_t generation;
    hwaddr start;
    hwaddr len;
    MemoryRegion *mr;
    hwaddr offset; /* in mr */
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
    QemuRecMutex *lock;
    MemoryListener device_listener;
    MemoryListener system_listener; /* for what lies behind an IOMMU */
    QLIST_HEAD(, IommuWatch) iommus;
    unsigned silent_iommus; /* cannot report unmaps, so nothing is kept */
    bool behind_iommu; /* in the map that is in use, or in the next */

    uint64_t generation;
    Translation entries[2][ENTRIES]; /* for reading, and for writing */
    MemoryRegionCache latest;
};

static void flush(PvrdmaDma *dma)
{
    QEMU_LOCK_GUARD(dma->lock);
    dma->generation++;
}

bool pvrdma_pci_dma_is_allowed(const PvrdmaDma *dma)
{
    return !dma->behind_iommu || bql_locked();
}

static bool translate(PvrdmaDma *dma, hwaddr start, hwaddr len, bool write,
                      Translation *entry)
{
    MemoryRegion *mr;
    hwaddr offset;

    assert(pvrdma_pci_dma_is_allowed(dma));
    RCU_READ_LOCK_GUARD();
    mr = address_space_translate(dma->as, start, &offset, &len, write,
                                 MEMTXATTRS_UNSPECIFIED);
    if (!memory_region_is_ram(mr) ||
        !memory_access_is_direct(mr, write, MEMTXATTRS_UNSPECIFIED)) {
        return false;
    }
    *entry = (Translation){
        .generation = dma->generation,
        .start = start,
        .len = len,
        .mr = mr,
        .offset = offset,
        .ram = (uint8_t *)memory_region_get_ram_ptr(mr) + offset,
    };
    return true;
}

static const Translation *lookup(PvrdmaDma *dma, hwaddr addr, bool write)
{
    bool direct = !dma->behind_iommu;
    unsigned shift = direct ? BLOCK_SHIFT : PAGE_SHIFT_IOMMU;
    hwaddr start = addr >> shift << shift;
    hwaddr len = 1ULL << shift;
    Translation *entry = &dma->entries[write][(addr >> shift) % ENTRIES];

    if (entry->generation == dma->generation &&
        addr - entry->start < entry->len && !dma->silent_iommus) {
        return entry;
    }
    /* The block may start with something else, as low memory does. */
    if (direct && translate(dma, start, len, write, entry) &&
        addr - start < entry->len) {
        return entry;
    }
    if (direct) {
        len -= addr - start;
        start = addr;
    }
    return translate(dma, start, len, write, entry) &&
                   addr - start < entry->len ?
               entry :
               NULL;
}

void *pvrdma_pci_dma_map(PvrdmaDma *dma, uint64_t addr, size_t *len, bool write)
{
    const Translation *entry = lookup(dma, addr, write);
    hwaddr skip;

    if (!entry) {
        return NULL;
    }
    skip = addr - entry->start;
    *len = MIN(*len, entry->len - skip);
    if (write) {
        dma->latest.ptr = entry->ram + skip;
        dma->latest.xlat = entry->offset + skip;
        dma->latest.mrs.mr = entry->mr;
        dma->latest.is_write = true;
    }
    return entry->ram + skip;
}

/* Unlike memory_region_set_dirty, this also drops TCG's translated code. */
void pvrdma_pci_dma_dirty(PvrdmaDma *dma, size_t len)
{
    address_space_cache_invalidate(&dma->latest, 0, len);
}

uint64_t pvrdma_pci_dma_generation(const PvrdmaDma *dma)
{
    return dma->generation;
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

    QEMU_LOCK_GUARD(dma->lock);
    flush(dma);
    if (!memory_region_is_iommu(section->mr)) {
        return;
    }
    dma->behind_iommu = true;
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
}

static void region_removed(MemoryListener *listener,
                           MemoryRegionSection *section)
{
    PvrdmaDma *dma = container_of(listener, PvrdmaDma, device_listener);
    IommuWatch *watch;

    QEMU_LOCK_GUARD(dma->lock);
    flush(dma);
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

/* Another thread may have used the old map since region_del. */
static void device_memory_changed(MemoryListener *listener)
{
    PvrdmaDma *dma = container_of(listener, PvrdmaDma, device_listener);

    QEMU_LOCK_GUARD(dma->lock);
    flush(dma);
    dma->behind_iommu = !QLIST_EMPTY(&dma->iommus);
}

static void system_memory_changed(MemoryListener *listener)
{
    flush(container_of(listener, PvrdmaDma, system_listener));
}

PvrdmaDma *pvrdma_pci_dma_new(AddressSpace *as, QemuRecMutex *lock)
{
    PvrdmaDma *dma = g_new0(PvrdmaDma, 1);

    dma->as = as;
    dma->lock = lock;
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
