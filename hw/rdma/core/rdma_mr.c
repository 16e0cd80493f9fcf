/*
 * Memory regions, and access to guest memory by key.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_mr.h"

#include "rdma_budget.h"
#include "rdma_cq.h"
#include "rdma_device.h"
#include "rdma_dma.h"
#include "rdma_pd.h"
#include "rdma_rewrites.h"
#include "rdma_srq.h"
#include "rdma_stats.h"

static void *key_index(uint32_t key)
{
    return GUINT_TO_POINTER(key >> RDMA_KEY_INDEX_SHIFT);
}

bool rdma_mr_key_is_free(const RdmaDevice *dev, uint32_t key)
{
    return key_index(key) &&
           !g_hash_table_contains(dev->mrs_by_key, key_index(key));
}

/* Random, so that knowing one key tells a peer nothing of the others. */
static uint32_t new_key(RdmaDevice *dev)
{
    uint32_t key;

    do {
        key = dev->host_ops->random(dev->host);
    } while (!rdma_mr_key_is_free(dev, key));
    return key;
}

static RdmaMr **recent_slot(RdmaDevice *dev, uint32_t key)
{
    return &dev->recent_mrs[(key >> RDMA_KEY_INDEX_SHIFT) %
                            RDMA_RECENT_OBJECTS];
}

static RDMA_APART RdmaMr *look_up(RdmaDevice *dev, uint32_t key)
{
    RdmaMr *mr = g_hash_table_lookup(dev->mrs_by_key, key_index(key));

    RDMA_STORE(*recent_slot(dev, key), mr);
    return mr;
}

RdmaMr *rdma_mr_find(const RdmaPd *pd, uint32_t key)
{
    RdmaDevice *dev = pd->context->dev;
    RdmaMr *mr = RDMA_LOAD(*recent_slot(dev, key));

    if (G_UNLIKELY(!mr || key_index(RDMA_LOAD(mr->key) ^ key))) {
        mr = look_up(dev, key);
    }
    return mr && mr->pd == pd ? mr : NULL;
}

RdmaMr *rdma_mr_of_context(const RdmaContext *context, uint32_t key)
{
    RdmaMr *mr = g_hash_table_lookup(context->dev->mrs_by_key, key_index(key));

    return mr && mr->pd->context == context && mr->key == key ? mr : NULL;
}

/* Remote changes need local write access too (IBA 10.6.3.1). */
static bool access_is_valid(uint32_t access)
{
    return access & RDMA_ACCESS_LOCAL_WRITE ||
           !(access & RDMA_ACCESS_REMOTE_CHANGE);
}

static bool range_wraps(uint64_t addr, uint64_t length)
{
    return length && length - 1 > UINT64_MAX - addr;
}

static uint32_t offset_of(const RdmaMrInit *init)
{
    return (init->joined ? init->offset : init->iova) & RDMA_PAGE_MASK;
}

static bool init_is_valid(const RdmaPd *pd, const RdmaMrInit *init)
{
    const RdmaLimits *limits = &pd->context->dev->limits;
    bool kernel = rdma_context_is_kernel(pd->context);

    switch (init->kind) {
    case RDMA_MR_USER:
        return init->length &&
               init->length <= (init->joined ? limits->max_joined_size :
                                               limits->max_mr_size) &&
               (limits->unaligned_iovas ||
                offset_of(init) == (init->iova & RDMA_PAGE_MASK)) &&
               !range_wraps(init->iova, init->length) &&
               init->page_count ==
                   rdma_pages_spanned(offset_of(init), init->length) &&
               access_is_valid(init->access);
    case RDMA_MR_DMA:
        return kernel && !(init->access & RDMA_ACCESS_REMOTE);
    case RDMA_MR_FAST_REG:
        return kernel && init->page_count &&
               init->page_count <= limits->max_fast_reg_pages;
    case RDMA_MR_WINDOW_1:
    case RDMA_MR_WINDOW_2:
        return pd->context->extended && limits->windows && !init->page_count;
    }
    return false;
}

RdmaMr *rdma_mr_allocate(RdmaPd *pd, const RdmaMrInit *init, int *error)
{
    uint32_t capacity = init->kind == RDMA_MR_DMA ? 0 : init->page_count;
    RdmaDevice *dev = pd->context->dev;
    RdmaMr *mr = NULL;

    *error = init_is_valid(pd, init) ? ENOMEM : EINVAL;
    if (*error == ENOMEM && rdma_table_make_room(&dev->mrs)) {
        mr = rdma_budget_new_object(
            dev, sizeof(*mr) + capacity * sizeof(mr->pages[0]),
            rdma_budget_for_mr(capacity));
    }
    if (mr) {
        *mr = (RdmaMr){
            .pd = pd,
            .kind = init->kind,
            .valid = init->kind < RDMA_MR_FAST_REG,
            .page_shift = RDMA_PAGE_SHIFT,
            .access = init->access,
            .page_capacity = capacity,
            .iova = init->iova,
            .length = init->length,
            .base = init->iova - offset_of(init),
            .joined = init->joined,
        };
    }
    return mr;
}

/* Owns `mr`, and frees it on failure. */
static int add(RdmaMr *mr)
{
    RdmaDevice *dev = mr->pd->context->dev;
    int error = RDMA_BACKEND_TRY(dev, create_mr, dev->backend, mr);

    if (error) {
        g_free(mr);
        return error;
    }
    mr->handle = rdma_table_add(&dev->mrs, mr);
    g_hash_table_insert(dev->mrs_by_key, key_index(mr->key), mr);
    dev->reserved += rdma_budget_for_mr(mr->page_capacity);
    mr->pd->users++;
    mr->pd->windows += rdma_mr_is_window(mr);
    return 0;
}

int rdma_mr_add(RdmaMr *mr)
{
    mr->key = mr->rkey = new_key(mr->pd->context->dev);
    return add(mr);
}

int rdma_mr_create(RdmaPd *pd, const RdmaMrInit *init, RdmaMr **created)
{
    RdmaDevice *dev = pd->context->dev;
    int error;
    RdmaMr *mr = rdma_mr_allocate(pd, init, &error);

    if (!mr) {
        return error;
    }
    if (init->kind == RDMA_MR_USER &&
        !dev->guest_ops->read_page_list(dev, init->page_list, init->page_count,
                                        mr->pages)) {
        g_free(mr);
        return EFAULT;
    }
    error = rdma_mr_add(mr);
    *created = error ? NULL : mr;
    return error;
}

static bool registration_is_valid(uint64_t iova, uint32_t length,
                                  uint32_t access, uint32_t pages,
                                  unsigned shift)
{
    return shift >= RDMA_PAGE_SHIFT &&
           pages >= rdma_blocks_spanned(iova, length, shift) &&
           !range_wraps(iova, length) && access_is_valid(access);
}

static bool saved_is_valid(const RdmaMr *saved)
{
    if (saved->kind == RDMA_MR_FAST_REG) {
        return !saved->valid ||
               (saved->length <= UINT32_MAX &&
                registration_is_valid(saved->iova, saved->length, saved->access,
                                      saved->page_capacity, saved->page_shift));
    }
    /* A window needs no check, as each access checks its region again. */
    return saved->page_shift == RDMA_PAGE_SHIFT &&
           (saved->valid || rdma_mr_is_window(saved));
}

int rdma_mr_restore(const RdmaMr *saved, const void *pages)
{
    RdmaMrInit init = { saved->kind,
                        saved->access,
                        saved->iova,
                        saved->length,
                        0,
                        saved->page_capacity,
                        saved->joined,
                        saved->iova - saved->base };
    RdmaMr *mr;
    int error;

    if (!rdma_mr_key_is_free(saved->pd->context->dev, saved->key) ||
        !saved_is_valid(saved)) {
        return EINVAL;
    }
    mr = rdma_mr_allocate(saved->pd, &init, &error);
    if (!mr) {
        return error;
    }
    mr->key = saved->key;
    mr->rkey = saved->rkey;
    mr->restored = true;
    mr->valid = saved->valid;
    mr->page_shift = saved->page_shift;
    mr->base = saved->base;
    mr->window = saved->window;
    memcpy(mr->pages, pages, rdma_mr_pages_in_use(mr) * sizeof(mr->pages[0]));
    return add(mr);
}

static void release_key(RdmaDevice *dev, const RdmaMr *mr)
{
    *recent_slot(dev, mr->key) = NULL;
    dev->map_generation++;
    g_hash_table_remove(dev->mrs_by_key, key_index(mr->key));
    RDMA_BACKEND_CALL(dev, release_key, mr);
}

static void destroy(RdmaMr *mr)
{
    RdmaDevice *dev = mr->pd->context->dev;

    for (const GSList *piece = mr->pieces; piece; piece = piece->next) {
        ((RdmaMr *)piece->data)->whole = NULL;
    }
    g_slist_free(mr->pieces);
    if (mr->cq) {
        rdma_cq_lose_ring(mr->cq);
    }
    if (mr->srq) {
        mr->srq->region = NULL;
        rdma_srq_fail(mr->srq);
    }
    dev->diag_ops->mr_destroyed(mr);
    release_key(dev, mr);
    rdma_table_remove(&dev->mrs, mr->handle);
    RDMA_BACKEND_CALL(dev, destroy_mr, mr);
    rdma_budget_release(dev, rdma_budget_for_mr(mr->page_capacity));
    mr->pd->users--;
    mr->pd->windows -= rdma_mr_is_window(mr);
    g_free(mr);
}

/* The guest's kernel is about to free the pages, which the whole also lists. */
void rdma_mr_destroy(RdmaMr *mr)
{
    if (mr->whole) {
        destroy(mr->whole);
    }
    destroy(mr);
}

static void take_key(RdmaDevice *dev, RdmaMr *mr, uint32_t key)
{
    mr->key = key;
    /* A backend that makes regions has remote keys of its own. */
    mr->rkey = dev->backend->ops->create_mr ? mr->rkey : key;
    g_hash_table_insert(dev->mrs_by_key, key_index(key), mr);
}

void rdma_mr_swap_keys(RdmaMr *a, RdmaMr *b)
{
    RdmaDevice *dev = a->pd->context->dev;
    uint32_t first = a->key, second = b->key;

    release_key(dev, a);
    release_key(dev, b);
    take_key(dev, a, second);
    take_key(dev, b, first);
}

RdmaMr *rdma_mr_take(const RdmaPd *pd, uint32_t key)
{
    RdmaMr *mr = rdma_mr_find(pd, key);

    if (mr && rdma_mr_can_change(mr)) {
        rdma_lock(&mr->lock);
    }
    return mr;
}

void rdma_mr_put(RdmaMr *mr)
{
    if (mr && rdma_mr_can_change(mr)) {
        rdma_unlock(&mr->lock);
    }
}

/*
 * The driver reports 4 KiB pages, whatever size it built the list with. But
 * iova starts as the first byte's address, so it shows that byte's offset in
 * its page, and only one page size gives this page count. For a single page,
 * any size that holds the range will do.
 */
static unsigned page_shift_of(const RdmaFastReg *request, const uint64_t *pages)
{
    uint64_t all = 0;

    for (uint32_t i = 0; i < request->page_count; i++) {
        all |= pages[i];
    }
    for (unsigned shift = RDMA_PAGE_SHIFT;
         request->page_count && shift <= RDMA_MAX_PAGE_SHIFT; shift++) {
        uint64_t mask = (1ULL << shift) - 1;

        if (!(all & mask) && pages[0] == (request->iova & ~mask) &&
            request->page_count ==
                rdma_blocks_spanned(request->iova, request->length, shift)) {
            return shift;
        }
    }
    return RDMA_PAGE_SHIFT;
}

RDMA_APART bool rdma_mr_fast_register(RdmaPd *pd, const RdmaFastReg *request)
{
    RdmaDevice *dev = pd->context->dev;
    RdmaMr *mr = rdma_mr_take(pd, request->key);
    bool allowed = mr && mr->kind == RDMA_MR_FAST_REG && !mr->valid &&
                   request->page_count <= mr->page_capacity &&
                   dev->guest_ops->read_page_list(
                       dev, request->page_list, request->page_count, mr->pages);
    unsigned shift = allowed ? page_shift_of(request, mr->pages) : 0;

    allowed &=
        registration_is_valid(request->iova, request->length, request->access,
                              request->page_count, shift);
    if (allowed) {
        mr->page_shift = shift;
        RDMA_STORE(mr->key, request->key);
        mr->iova = request->iova;
        mr->base = request->iova >> shift << shift;
        mr->length = request->length;
        mr->access = request->access;
        mr->valid = true;
    }
    rdma_mr_put(mr);
    return allowed;
}

RDMA_APART bool rdma_mr_invalidate(RdmaPd *pd, uint32_t key)
{
    RdmaMr *mr = rdma_mr_take(pd, key);
    /* Linux invalidates regions that it never registered, with any key byte. */
    bool allowed =
        mr && mr->kind == RDMA_MR_FAST_REG && (!mr->valid || mr->key == key);

    if (allowed) {
        mr->valid = false;
    }
    rdma_mr_put(mr);
    return allowed;
}

static bool covers(const RdmaMr *mr, uint64_t addr, uint64_t length)
{
    if (mr->kind == RDMA_MR_DMA) {
        return !range_wraps(addr, length);
    }
    return addr >= mr->iova && length <= mr->length &&
           addr - mr->iova <= mr->length - length;
}

bool rdma_mr_grants(const RdmaMr *mr, uint32_t key, uint64_t addr,
                    uint64_t length, uint32_t access)
{
    return mr->valid && mr->key == key && (mr->access & access) == access &&
           covers(mr, addr, length);
}

RDMA_COLD void rdma_mr_log_refusal(RdmaPd *pd, RdmaSge range, uint32_t access)
{
    char cause[RDMA_TEXT_BYTES] = "a key was refused";

    pd->context->dev->diag_ops->explain_key(pd, range, access, cause);
    rdma_stats_guest_error(pd->context->dev,
                           access & RDMA_ACCESS_REMOTE ?
                               RDMA_STAT_bad_remote_keys :
                               RDMA_STAT_bad_local_keys,
                           "%s", cause);
}

RdmaMr *rdma_mr_get(RdmaPd *pd, uint32_t key, uint64_t addr, uint64_t length,
                    uint32_t access)
{
    RdmaMr *mr = rdma_mr_take(pd, key);

    if (mr && !rdma_mr_is_window(mr) &&
        rdma_mr_grants(mr, key, addr, length, access)) {
        return mr;
    }
    rdma_mr_put(mr);
    rdma_mr_log_refusal(pd, (RdmaSge){ addr, length, key }, access);
    return NULL;
}

RdmaMr *rdma_mr_check(RdmaPd *pd, uint32_t key, uint64_t addr, uint64_t length,
                      uint32_t access)
{
    RdmaMr *mr = rdma_mr_get(pd, key, addr, length, access);

    rdma_mr_put(mr);
    return mr;
}

/* Returns addr's DMA address, and shortens *len to the contiguous part. */
static inline uint64_t next_extent(const RdmaMr *mr, uint64_t addr, size_t *len)
{
    unsigned shift = mr->page_shift;
    uint64_t page_bytes = 1ULL << shift;
    uint64_t offset = (addr - mr->base) & (page_bytes - 1);
    size_t extent = page_bytes - offset;
    const uint64_t *first, *page;

    if (mr->kind == RDMA_MR_DMA) {
        return addr;
    }
    first = page = &mr->pages[(addr - mr->base) >> shift];
    for (; extent < *len && page[1] == page[0] + page_bytes; page++) {
        extent += page_bytes;
    }
    *len = MIN(*len, extent);
    return *first + offset;
}

uint64_t rdma_mr_dma_address(const RdmaMr *mr, uint64_t addr)
{
    return next_extent(mr, addr, &(size_t){ 1 });
}

static RDMA_APART RDMA_FLATTEN uint8_t *
check_and_cache(RdmaPd *pd, RdmaKeyCache *cache, RdmaSge sge, uint32_t access,
                uint32_t len)
{
    RdmaDevice *dev = pd->context->dev;
    const RdmaMr *mr = rdma_mr_find(pd, sge.lkey);
    uint32_t room;
    uint8_t *ram;

    if (!mr || rdma_mr_can_change(mr) ||
        !rdma_mr_grants(mr, sge.lkey, sge.addr, sge.length, access)) {
        return NULL;
    }
    room = RDMA_PAGE_BYTES - ((sge.addr - mr->base) & RDMA_PAGE_MASK);
    ram = len <= room ? rdma_dma_find(dev, rdma_mr_dma_address(mr, sge.addr)) :
                        NULL;
    if (ram && mr->kind == RDMA_MR_USER) {
        *cache = (RdmaKeyCache){ dev->map_generation,
                                 sge.lkey,
                                 access,
                                 MIN(room, mr->length - (sge.addr - mr->iova)),
                                 sge.addr,
                                 ram };
    }
    return ram;
}

uint8_t *rdma_mr_find_ram(RdmaDevice *dev, RdmaPd *pd, RdmaKeyCache *cache,
                          RdmaSge sge, uint32_t access, uint32_t len)
{
    uint64_t offset = sge.addr - cache->addr;

    if (!len || len > sge.length) {
        return NULL;
    }
    return cache->key == sge.lkey && cache->access == access &&
                   cache->generation == dev->map_generation &&
                   offset < cache->length &&
                   sge.length <= cache->length - offset ?
               cache->ram + offset :
               check_and_cache(pd, cache, sge, access, len);
}

bool rdma_mr_read(const RdmaMr *mr, uint64_t addr, RdmaSink *to, size_t len)
{
    RdmaDevice *dev = mr->pd->context->dev;

    for (size_t part; (part = len); addr += part, len -= part) {
        uint64_t dma = next_extent(mr, addr, &part);

        if (!rdma_dma_gather(dev, dma, to, part)) {
            return false;
        }
    }
    return true;
}

bool rdma_mr_write(const RdmaMr *mr, uint64_t addr, RdmaReader *from,
                   size_t len)
{
    RdmaDevice *dev = mr->pd->context->dev;

    for (size_t part; (part = len); addr += part, len -= part) {
        uint64_t dma = next_extent(mr, addr, &part);

        if (!rdma_dma_scatter(dev, dma, from, part, part == len)) {
            return false;
        }
        if (mr->kind == RDMA_MR_FAST_REG && dev->rewrites.enabled &&
            !rdma_rewrites_add(dev, dma, part)) {
            return false;
        }
    }
    return true;
}

bool rdma_sg_check(RdmaPd *pd, const RdmaSgList *list, uint32_t access)
{
    for (uint32_t i = 0; i < list->count; i++) {
        const RdmaSge *sge = &list->sge[i];

        if (sge->length &&
            !rdma_mr_check(pd, sge->lkey, sge->addr, sge->length, access)) {
            return false;
        }
    }
    return true;
}

/* Reads into `to`, or if `to` is NULL, writes from `from`. */
static inline bool sg_copy(RdmaPd *pd, const RdmaSgList *list, uint64_t offset,
                           RdmaSink *to, RdmaReader *from, size_t len)
{
    size_t done = 0;

    g_assert(offset + len <= list->length);
    for (const RdmaSge *sge = list->sge; done < len; sge++) {
        RdmaMr *mr;
        size_t part;
        bool copied;

        if (offset >= sge->length) {
            offset -= sge->length;
            continue;
        }
        part = MIN(len - done, sge->length - offset);
        /* As on Soft-RoCE, a receive's unused end may lie past its region. */
        mr = to ? rdma_mr_get(pd, sge->lkey, sge->addr, sge->length,
                              RDMA_ACCESS_LOCAL_READ) :
                  rdma_mr_get(pd, sge->lkey, sge->addr, offset + part,
                              RDMA_ACCESS_LOCAL_WRITE);
        copied = mr && (to ? rdma_mr_read(mr, sge->addr + offset, to, part) :
                             rdma_mr_write(mr, sge->addr + offset, from, part));
        rdma_mr_put(mr);
        if (!copied) {
            return false;
        }
        done += part;
        offset = 0;
    }
    return true;
}

bool rdma_sg_read(RdmaPd *pd, const RdmaSgList *list, uint64_t offset,
                  RdmaSink *to, size_t len)
{
    return sg_copy(pd, list, offset, to, NULL, len);
}

bool rdma_sg_write(RdmaPd *pd, const RdmaSgList *list, uint64_t offset,
                   RdmaReader *from, size_t len)
{
    return sg_copy(pd, list, offset, NULL, from, len);
}
