/*
 * Registering guest pages with the host.
 *
 * The host wants one range of addresses, so each extent of contiguous pages is
 * mapped a second time, next to the previous extent. A second mapping needs
 * shared RAM. The registration pins the pages, and the second mapping is then
 * removed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_alias.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/mman.h>

#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/trace.h"

/* Pages that are translated before others get a turn at the lock. */
#define PAGES_PER_LOCK 4096
/* A process that has no mappings left cannot even allocate memory. */
#define SPARE_MAPPINGS 4096
#define EXTENTS_WORTH_COUNTING 512

typedef struct Extent {
    uint8_t *ram;
    size_t len;
} Extent;

/* Mappings belong to the process, which may have several devices. */
static GMutex alias_lock;

static void add_extent(GArray *extents, uint8_t *ram, size_t len)
{
    Extent *last =
        extents->len ? &g_array_index(extents, Extent, extents->len - 1) : NULL;
    Extent extent = { ram, len };

    if (last && last->ram + last->len == ram) {
        last->len += len;
    } else {
        g_array_append_val(extents, extent);
    }
}

static bool find_extents(VerbsBackend *verbs, const uint64_t *pages,
                         size_t count, bool write, GArray *extents)
{
    RdmaDevice *dev = verbs->base.dev;

    for (size_t i = 0; i < count; i++) {
        size_t len = RDMA_PAGE_BYTES;
        void *ram = rdma_dma_map(dev, pages[i], &len, write);

        if (!ram || len != RDMA_PAGE_BYTES || (uintptr_t)ram & RDMA_PAGE_MASK) {
            rdma_stats_guest_error(dev, RDMA_STAT_bad_dma,
                                   "cannot register DMA address 0x%" PRIx64,
                                   pages[i]);
            return false;
        }
        add_extent(extents, ram, len);
        if (i % PAGES_PER_LOCK == PAGES_PER_LOCK - 1) {
            VERBS_UNLOCKED(verbs, sched_yield());
        }
    }
    return true;
}

static uint64_t count_mappings(void)
{
    g_autofree char *maps = NULL;
    uint64_t lines = 0;

    g_file_get_contents("/proc/self/maps", &maps, NULL, NULL);
    for (const char *at = maps; at && *at; at++) {
        lines += *at == '\n';
    }
    return lines;
}

static bool mappings_suffice(size_t extents)
{
    g_autofree char *limit = NULL;

    return extents < EXTENTS_WORTH_COUNTING ||
           (g_file_get_contents("/proc/sys/vm/max_map_count", &limit, NULL,
                                NULL) &&
            count_mappings() + extents + SPARE_MAPPINGS <=
                g_ascii_strtoull(limit, NULL, 10));
}

/* Returns NULL with errno set. */
static uint8_t *map_alias(const GArray *extents, size_t bytes)
{
    uint8_t *alias = mmap(NULL, bytes, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    size_t offset = 0;

    if (alias == MAP_FAILED) {
        return NULL;
    }
    for (unsigned i = 0; i < extents->len; i++) {
        const Extent *extent = &g_array_index(extents, Extent, i);

        /* An old size of 0 makes a second mapping of the same pages. */
        if (mremap(extent->ram, 0, extent->len, MREMAP_MAYMOVE | MREMAP_FIXED,
                   alias + offset) == MAP_FAILED) {
            int error = errno;

            munmap(alias, bytes);
            errno = error;
            return NULL;
        }
        offset += extent->len;
    }
    return alias;
}

typedef struct Registration {
    struct ibv_pd *pd;
    uint64_t iova;
    uint64_t length;
    int access;
    size_t bytes; /* of whole pages */
    struct ibv_mr *mr;
    const char *obstacle; /* other than the adapter's refusal */
} Registration;

static int register_at(Registration *reg, uint8_t *first_page)
{
    reg->mr =
        (ibv_reg_mr_iova)(reg->pd, first_page + (reg->iova & RDMA_PAGE_MASK),
                          reg->length, reg->iova, reg->access);
    if (!reg->mr && errno == EFAULT) {
        reg->obstacle = "the host cannot pin its pages: keep guest RAM in "
                        "memory-backend-memfd, or in a file on tmpfs";
    }
    return reg->mr ? 0 : errno ?: EIO;
}

static int register_alias(Registration *reg, const GArray *extents)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED =
        g_mutex_locker_new(&alias_lock);
    uint8_t *alias = NULL;
    int error;

    errno = ENOMEM;
    if (mappings_suffice(extents->len)) {
        alias = map_alias(extents, reg->bytes);
    }
    if (!alias) {
        reg->obstacle = errno == ENOMEM ?
                            "its pages are too scattered for the host's "
                            "vm.max_map_count: raise that with sysctl" :
                            "its pages are not in RAM with share=on";
        return errno;
    }
    error = register_at(reg, alias);
    munmap(alias, reg->bytes);
    return error;
}

static int register_extents(Registration *reg, const GArray *extents)
{
    return extents->len == 1 ?
               register_at(reg, g_array_index(extents, Extent, 0).ram) :
               register_alias(reg, extents);
}

int rdma_verbs_register(VerbsBackend *verbs, struct ibv_pd *pd,
                        const uint64_t *pages, uint64_t iova, uint64_t length,
                        int access, struct ibv_mr **registered)
{
    RdmaDevice *dev = verbs->base.dev;
    size_t count = rdma_pages_spanned(iova, length);
    g_autoptr(GArray) extents = g_array_new(false, false, sizeof(Extent));
    Registration reg = { .pd = pd,
                         .iova = iova,
                         .length = length,
                         .access = access,
                         .bytes = count * RDMA_PAGE_BYTES };
    bool is_ram;
    int error;

    dev->host_ops->hold_ram(dev->host, true);
    is_ram = find_extents(verbs, pages, count, access & IBV_ACCESS_LOCAL_WRITE,
                          extents);
    error = is_ram ? VERBS_UNLOCKED(verbs, register_extents(&reg, extents)) :
                     EFAULT;
    dev->host_ops->hold_ram(dev->host, false);

    trace_rdma_verbs_register(length, extents->len, error);
    if (reg.obstacle) {
        rdma_verbs_warn(verbs, RDMA_STAT_verbs_errors,
                        "cannot register a region of the guest's: %s",
                        reg.obstacle);
    } else if (error && is_ram) {
        rdma_verbs_host_error(verbs, "register memory", error);
    }
    *registered = reg.mr;
    return error;
}

void rdma_verbs_note_written(VerbsBackend *verbs, const uint64_t *pages,
                             uint64_t first, size_t count)
{
    RdmaDevice *dev = verbs->base.dev;

    if (!verbs->migrates || !dev->ram.logged) {
        return;
    }
    for (size_t i = 0, run; i < count; i += run) {
        for (run = pages ? 1 : count;
             i + run < count &&
             pages[i + run] == pages[i] + run * RDMA_PAGE_BYTES;
             run++) {
        }
        dev->host_ops->adapter_wrote(
            dev->host,
            (RdmaDmaSpan){ pages ? pages[i] : first, run * RDMA_PAGE_BYTES });
    }
}
