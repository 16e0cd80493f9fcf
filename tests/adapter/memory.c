/*
 * The strict adapter's protection domains, regions and type 2 windows.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "strict_internal.h"

#define PAGE_BYTES 4096
#define INDEX_SHIFT 8
#define REMOTE_CHANGES (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static GHashTable *keys; /* of StrictKey, by the upper 24 bits */
static const struct iovec *lasting;
static size_t lasting_count;

__attribute__((constructor)) static void init_keys(void)
{
    keys = g_hash_table_new(NULL, NULL);
}

static StrictKey *find(uint32_t key)
{
    return g_hash_table_lookup(keys, GUINT_TO_POINTER(key >> INDEX_SHIFT));
}

static StrictKey *new_key(struct ibv_pd *pd)
{
    static uint32_t serial;
    StrictKey *key = STRICT_NEW(StrictKey);

    serial = strict_conditions.reuses_numbers ? 0 : serial;
    do {
        key->key = ++serial << INDEX_SHIFT;
    } while (!key->key || find(key->key));
    key->pd = pd;
    ((StrictPd *)pd)->users++;
    g_hash_table_insert(keys, GUINT_TO_POINTER(key->key >> INDEX_SHIFT), key);
    return key;
}

static int free_key(StrictKey *key)
{
    ((StrictPd *)key->pd)->users--;
    g_hash_table_remove(keys, GUINT_TO_POINTER(key->key >> INDEX_SHIFT));
    return strict_free(key);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    STRICT_LOCK_GUARD();
    StrictPd *pd = STRICT_NEW(StrictPd);

    pd->base.context = context;
    return &pd->base;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    STRICT_LOCK_GUARD();

    return ((StrictPd *)pd)->users ? EBUSY : strict_free(pd);
}

void strict_set_lasting_memory(const struct iovec *ranges, size_t count)
{
    STRICT_LOCK_GUARD();

    lasting = ranges;
    lasting_count = count;
}

static bool is_lasting(const uint8_t *addr, size_t length)
{
    for (size_t i = 0; i < lasting_count; i++) {
        size_t offset = (uintptr_t)addr - (uintptr_t)lasting[i].iov_base;

        if (offset < lasting[i].iov_len) {
            g_assert_cmpuint(length, <=, lasting[i].iov_len - offset);
            return true;
        }
    }
    return false;
}

/*
 * A registration outlives its caller's mapping, so shared pages are mapped
 * again. These are raw calls, which the tests' injected failures leave alone.
 */
static void pin(StrictKey *region, uint8_t *addr)
{
    size_t offset = (uintptr_t)addr % PAGE_BYTES;
    size_t bytes = (offset + region->length + PAGE_BYTES - 1) & -PAGE_BYTES;
    uint8_t *copy = (uint8_t *)syscall(SYS_mmap, NULL, bytes, PROT_NONE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);

    g_assert_true(copy != MAP_FAILED);
    for (size_t at = 0; at < bytes; at += PAGE_BYTES) {
        if (syscall(SYS_mremap, addr - offset + at, 0L, (long)PAGE_BYTES,
                    MREMAP_MAYMOVE | MREMAP_FIXED, copy + at) == -1) {
            /* Private memory, which its owner keeps. */
            g_assert_true(errno == EINVAL && !at);
            munmap(copy, bytes);
            region->memory = addr;
            return;
        }
    }
    region->memory = copy + offset;
    region->mapped_bytes = bytes;
}

struct ibv_mr *(ibv_reg_mr_iova)(struct ibv_pd *pd, void *addr, size_t length,
                                 uint64_t iova, int access)
{
    STRICT_LOCK_GUARD();
    StrictKey *region;

    if (!length || ((uintptr_t)addr ^ iova) % PAGE_BYTES ||
        (access & REMOTE_CHANGES && !(access & IBV_ACCESS_LOCAL_WRITE)) ||
        (access & IBV_ACCESS_REMOTE_ATOMIC &&
         !strict_profile(pd->context)->attr.atomic_cap)) {
        return strict_refuse(EINVAL);
    }
    region = new_key(pd);
    region->mr = (struct ibv_mr){ pd->context, pd,          addr,       length,
                                  0,           region->key, region->key };
    region->access = access;
    region->iova = iova;
    region->length = length;
    if (is_lasting(addr, length)) {
        region->memory = addr;
    } else {
        pin(region, addr);
    }
    return &region->mr;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length,
                            int access)
{
    return (ibv_reg_mr_iova)(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    STRICT_LOCK_GUARD();
    StrictKey *region = (StrictKey *)mr;

    if (region->windows) {
        return EBUSY;
    }
    if (region->mapped_bytes) {
        munmap(region->memory - region->iova % PAGE_BYTES,
               region->mapped_bytes);
    }
    return free_key(region);
}

struct ibv_mw *strict_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    STRICT_LOCK_GUARD();
    StrictKey *window;

    if (!strict_profile(pd->context)->allocates_windows) {
        return strict_refuse(EOPNOTSUPP);
    }
    g_assert_cmpint(type, ==, IBV_MW_TYPE_2);
    window = new_key(pd);
    window->is_window = true;
    strict_totals.windows_made++;
    window->mw = (struct ibv_mw){ pd->context, pd, window->key, 0, type };
    return &window->mw;
}

static void unbind(StrictKey *window)
{
    if (window->region) {
        window->region->windows--;
    }
    window->region = NULL;
    window->memory = NULL;
    window->qp = NULL;
}

int strict_dealloc_mw(struct ibv_mw *mw)
{
    STRICT_LOCK_GUARD();

    unbind((StrictKey *)mw);
    return free_key((StrictKey *)mw);
}

uint8_t *strict_access(struct ibv_pd *pd, const StrictQp *remote,
                       struct ibv_sge range, int access)
{
    const StrictKey *key = find(range.lkey);

    if (!key || key->key != range.lkey || key->pd != pd || !key->memory ||
        (key->is_window && key->qp != remote) ||
        (key->access & access) != access || range.addr < key->iova ||
        range.length > key->length ||
        range.addr - key->iova > key->length - range.length) {
        return NULL;
    }
    return key->memory + (range.addr - key->iova);
}

bool strict_bind(StrictQp *qp, const StrictSend *send)
{
    const struct ibv_mw_bind_info *info = &send->wr.bind_mw.bind_info;
    StrictKey *window = find(send->window_key);
    uint8_t *memory = strict_access(
        qp->base.pd, NULL,
        (struct ibv_sge){ info->addr, info->length, send->region_key },
        IBV_ACCESS_MW_BIND |
            (info->mw_access_flags & REMOTE_CHANGES ? IBV_ACCESS_LOCAL_WRITE :
                                                      0));

    if (!strict_profile(qp->base.context)->binds_windows || !memory ||
        !window || !window->is_window || window->region ||
        window->pd != qp->base.pd || find(send->wr.bind_mw.rkey) != window) {
        return false;
    }
    window->key = send->wr.bind_mw.rkey;
    window->access = (int)info->mw_access_flags;
    window->iova = info->addr;
    window->length = info->length;
    window->memory = memory;
    window->qp = qp;
    window->region = find(send->region_key);
    window->region->windows++;
    return true;
}

bool strict_invalidate(const StrictQp *qp, uint32_t key)
{
    StrictKey *window = find(key);

    if (!window || window->key != key) {
        return false;
    }
    if (window->is_window && !window->qp &&
        strict_profile(qp->base.context)->crashes_on_unbound_window) {
        g_error("the host has crashed: window 0x%x was not bound", key);
    }
    if (window->qp != qp) {
        return false;
    }
    unbind(window);
    return true;
}

static gboolean is_bound_on(void *index G_GNUC_UNUSED, void *key, void *qp)
{
    return ((StrictKey *)key)->qp == qp;
}

bool strict_has_windows(const StrictQp *qp)
{
    return g_hash_table_find(keys, is_bound_on, (void *)qp);
}
