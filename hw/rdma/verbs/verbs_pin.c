/*
 * The cache of host registrations (pins) that stand in for the guest kernel's
 * regions.
 *
 * libibverbs has no region that covers all of memory, and cannot re-key a
 * region. So workers register the pages that requests name, as the requests
 * come, and only the QPs that need those pages wait. No pin grants remote
 * access by itself, so the cache can safely keep a pin after use.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_pin.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/util/rdma_signals.h"
#include "verbs_alias.h"

#define MAX_WORKERS 2
/* Neighbouring pages are likely to be wanted soon. */
#define CHUNK_BYTES (256 * 1024ULL)

/*
 * Has no padding. `pages` is left out if each page's DMA address is its iova.
 */
typedef struct PinKey {
    VerbsPd *pd;
    uint64_t ram_generation;
    uint64_t iova;
    uint64_t bytes;
    uint64_t pages[];
} PinKey;

struct VerbsPin {
    GBytes *key;
    VerbsBackend *verbs;
    struct ibv_mr *host; /* NULL while pending, or after a failure */
    bool pending;
    bool cached;
    uint32_t users; /* requests, windows, and the worker that is making it */
    GList idle_link;
    GList pd_link;
    GQueue waiting; /* of VerbsQp */
};

static const PinKey *key_of(const VerbsPin *pin)
{
    return g_bytes_get_data(pin->key, NULL);
}

static bool is_listed(const VerbsPin *pin)
{
    return g_bytes_get_size(pin->key) > sizeof(PinKey);
}

static void note_written(const VerbsPin *pin)
{
    const PinKey *key = key_of(pin);

    rdma_verbs_note_written(pin->verbs, is_listed(pin) ? key->pages : NULL,
                            key->iova, key->bytes / RDMA_PAGE_BYTES);
}

static void queue_work(VerbsPin *pin)
{
    g_thread_pool_push(pin->verbs->pin_cache.workers, pin, NULL);
}

static void set_idle(VerbsPin *pin, bool idle)
{
    VerbsPinCache *cache = &pin->verbs->pin_cache;

    (idle ? g_queue_push_tail_link : g_queue_unlink)(&cache->idle,
                                                     &pin->idle_link);
    cache->idle_bytes += idle ? key_of(pin)->bytes : -key_of(pin)->bytes;
}

static void uncache(VerbsPin *pin)
{
    VerbsPinCache *cache = &pin->verbs->pin_cache;

    g_hash_table_remove(cache->entries, pin->key);
    g_queue_unlink(&key_of(pin)->pd->pins, &pin->pd_link);
    cache->bytes -= key_of(pin)->bytes;
    pin->cached = false;
    if (!pin->users) {
        set_idle(pin, false);
        queue_work(pin);
    }
}

VerbsPin *rdma_verbs_pin_hold(VerbsPin *pin)
{
    if (!pin->users++) {
        set_idle(pin, false);
    }
    return pin;
}

void rdma_verbs_pin_put(VerbsPin *pin)
{
    if (--pin->users) {
        return;
    }
    note_written(pin);
    if (pin->cached) {
        set_idle(pin, true);
    } else {
        queue_work(pin);
    }
}

void rdma_verbs_pins_put(GSList **pins)
{
    for (GSList *each = *pins; each; each = each->next) {
        rdma_verbs_pin_put(each->data);
    }
    g_clear_pointer(pins, g_slist_free);
}

/* Without the lock. */
static void free_pin(VerbsPin *pin)
{
    g_clear_pointer(&pin->host, ibv_dereg_mr);
    rdma_verbs_release_pd(key_of(pin)->pd);
    g_bytes_unref(pin->key);
    g_free(pin);
}

static void register_pages(VerbsPin *pin)
{
    VerbsBackend *verbs = pin->verbs;
    RdmaDevice *dev = verbs->base.dev;
    const PinKey *key = key_of(pin);
    bool listed = is_listed(pin);
    size_t count = key->bytes / RDMA_PAGE_BYTES;
    uint64_t *pages = RDMA_NEW(dev, uint64_t, count);
    int64_t start_us = g_get_monotonic_time();
    struct ibv_mr *host = NULL;

    if (!pages) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        pages[i] = listed ? key->pages[i] : key->iova + i * RDMA_PAGE_BYTES;
    }
    rdma_verbs_register(
        verbs, key->pd->host, pages, key->iova, key->bytes,
        IBV_ACCESS_LOCAL_WRITE |
            (dev->limits.max_fast_reg_pages ? IBV_ACCESS_MW_BIND : 0),
        &host);
    pin->host = host;
    rdma_thread(dev)->stats[RDMA_STAT_pin_cache_miss_us] +=
        g_get_monotonic_time() - start_us;
    g_free(pages);
}

static void make(VerbsPin *pin)
{
    VerbsBackend *verbs = pin->verbs;

    rdma_verbs_lock(verbs);
    if (pin->cached) {
        register_pages(pin);
    }
    if (pin->cached && !pin->host) {
        uncache(pin);
    }
    pin->pending = false;
    rdma_verbs_wake_all(&pin->waiting);
    /* The worker frees an unwanted pin itself: its pool may be stopping. */
    if (pin->users > 1 || pin->cached) {
        rdma_verbs_pin_put(g_steal_pointer(&pin));
    }
    rdma_verbs_unlock(verbs);
    if (pin) {
        free_pin(pin);
    }
}

static void work(void *data, void *opaque G_GNUC_UNUSED)
{
    rdma_block_signals();
    (((VerbsPin *)data)->pending ? make : free_pin)(data);
}

void rdma_verbs_pin_start(VerbsBackend *verbs)
{
    verbs->pin_cache.entries = g_hash_table_new(g_bytes_hash, g_bytes_equal);
    verbs->pin_cache.workers =
        g_thread_pool_new(work, NULL, MAX_WORKERS, false, NULL);
}

void rdma_verbs_pin_stop(VerbsBackend *verbs)
{
    g_thread_pool_free(verbs->pin_cache.workers, false, true);
    g_hash_table_destroy(verbs->pin_cache.entries);
}

void rdma_verbs_pin_flush_pd(VerbsPd *vpd)
{
    while (vpd->pins.head) {
        uncache(vpd->pins.head->data);
    }
}

void rdma_verbs_pin_note_written(VerbsBackend *verbs)
{
    GHashTableIter iter;
    void *pin;

    g_hash_table_iter_init(&iter, verbs->pin_cache.entries);
    while (g_hash_table_iter_next(&iter, NULL, &pin)) {
        if (((VerbsPin *)pin)->users) {
            note_written(pin);
        }
    }
}

/* The range is of whole pages. */
static GBytes *new_key(const RdmaPd *pd, uint64_t iova, uint64_t bytes,
                       const uint64_t *pages)
{
    RdmaDevice *dev = pd->context->dev;
    size_t list = pages ? bytes / RDMA_PAGE_BYTES * sizeof(*pages) : 0;
    PinKey *key = g_malloc(sizeof(*key) + list);

    *key = (PinKey){ pd->backend, dev->host_ops->ram_generation(dev->host),
                     iova, bytes };
    if (pages) {
        memcpy(key->pages, pages, list);
    }
    return g_bytes_new_take(key, sizeof(*key) + list);
}

static VerbsPin *find(VerbsBackend *verbs, GBytes *key)
{
    VerbsPin *pin = g_hash_table_lookup(verbs->pin_cache.entries, key);

    rdma_thread(verbs->base.dev)->stats[RDMA_STAT_pin_cache_hits] +=
        pin != NULL;
    return pin ? rdma_verbs_pin_hold(pin) : NULL;
}

/* Returns NULL if what is in use would then exceed `most`. */
static VerbsPin *add(VerbsBackend *verbs, GBytes *key, uint64_t most)
{
    VerbsPinCache *cache = &verbs->pin_cache;
    const PinKey *what = g_bytes_get_data(key, NULL);
    VerbsPin *pin;

    if (cache->bytes - cache->idle_bytes + what->bytes > most) {
        return NULL;
    }
    while (cache->bytes + what->bytes > cache->limit) {
        rdma_thread(verbs->base.dev)->stats[RDMA_STAT_pin_cache_evictions]++;
        uncache(g_queue_peek_head(&cache->idle));
    }
    pin = RDMA_NEW(verbs->base.dev, VerbsPin, 1);
    if (!pin) {
        return NULL;
    }
    *pin = (VerbsPin){
        .key = g_bytes_ref(key),
        .verbs = verbs,
        .pending = true,
        .cached = true,
        .users = 2,
        .idle_link.data = pin,
        .pd_link.data = pin,
    };
    g_atomic_rc_box_acquire(what->pd);
    g_queue_push_tail_link(&what->pd->pins, &pin->pd_link);
    g_hash_table_insert(cache->entries, key, pin);
    cache->bytes += what->bytes;
    rdma_thread(verbs->base.dev)->stats[RDMA_STAT_pin_cache_misses]++;
    queue_work(pin);
    return pin;
}

static bool is_ram(RdmaDevice *dev, uint64_t addr, uint64_t bytes)
{
    for (size_t part; (part = bytes); addr += part, bytes -= part) {
        if (!rdma_dma_map(dev, addr, &part, true)) {
            return false;
        }
    }
    return true;
}

static uint64_t span(uint64_t addr, uint64_t length, uint64_t unit)
{
    return (addr % unit + length + unit - 1) / unit * unit;
}

/*
 * One registration covers all the chunks that the range touches, so an SGE is
 * never split. When much is in use, only the pages that are needed are taken.
 */
VerbsPin *rdma_verbs_pin_range(const RdmaPd *pd, uint64_t addr, uint32_t length)
{
    VerbsBackend *verbs = rdma_verbs_of(pd->context->dev);
    uint64_t start = addr - addr % CHUNK_BYTES;
    uint64_t bytes = span(addr, length, CHUNK_BYTES);
    g_autoptr(GBytes) chunks = new_key(pd, start, bytes, NULL);
    g_autoptr(GBytes) pages = NULL;
    VerbsPin *pin = find(verbs, chunks);

    if (pin) {
        return pin;
    }
    pages = new_key(pd, addr & ~RDMA_PAGE_MASK,
                    span(addr, length, RDMA_PAGE_BYTES), NULL);
    pin = find(verbs, pages);
    if (!pin && bytes < verbs->pin_cache.limit &&
        is_ram(verbs->base.dev, start, bytes)) {
        pin = add(verbs, chunks, verbs->pin_cache.limit / 2);
    }
    return pin ?: add(verbs, pages, verbs->pin_cache.limit);
}

VerbsPin *rdma_verbs_pin_region(const RdmaMr *mr)
{
    VerbsBackend *verbs = rdma_verbs_of(mr->pd->context->dev);
    uint64_t start = mr->iova & ~RDMA_PAGE_MASK;
    uint64_t count = rdma_pages_spanned(mr->iova, mr->length);
    g_autofree uint64_t *pages = NULL;
    g_autoptr(GBytes) key = NULL;
    bool in_place = true;

    if (count * RDMA_PAGE_BYTES > verbs->pin_cache.limit ||
        !(pages = RDMA_NEW(verbs->base.dev, uint64_t, count))) {
        return NULL;
    }
    for (uint64_t i = 0; i < count; i++) {
        uint64_t addr = start + i * RDMA_PAGE_BYTES;

        pages[i] = rdma_mr_dma_address(mr, addr);
        in_place &= pages[i] == addr;
    }
    if (in_place) {
        return rdma_verbs_pin_range(mr->pd, mr->iova, mr->length);
    }
    key = new_key(mr->pd, start, count * RDMA_PAGE_BYTES, pages);
    return find(verbs, key) ?: add(verbs, key, verbs->pin_cache.limit);
}

struct ibv_mr *rdma_verbs_pin_host(const VerbsPin *pin)
{
    return pin->host;
}

static bool any_failed(const GSList *pins)
{
    for (; pins; pins = pins->next) {
        const VerbsPin *pin = pins->data;

        if (!pin->pending && !pin->host) {
            return true;
        }
    }
    return false;
}

static bool wait_for_pending(const GSList *pins, VerbsQp *vqp)
{
    for (; pins; pins = pins->next) {
        VerbsPin *pin = pins->data;

        if (pin->pending) {
            rdma_verbs_wait_in(vqp, &pin->waiting);
            return true;
        }
    }
    return false;
}

VerbsAction rdma_verbs_await_pins(VerbsQp *vqp, GSList **held, GSList *pins,
                                  bool full)
{
    bool failed = any_failed(*held);

    rdma_verbs_pins_put(held);
    *held = pins;
    if (failed) {
        return VERBS_COMPLETE_LOCALLY;
    }
    if (!full) {
        return wait_for_pending(pins, vqp) ? VERBS_WAIT : VERBS_POST;
    }
    /* The QP's own sends will make room as they end. */
    if (vqp->sends_posted != vqp->sends_completed) {
        return VERBS_WAIT;
    }
    rdma_verbs_warn(vqp->verbs, RDMA_STAT_pin_cache_full,
                    "the guest's kernel has more memory in flight than "
                    "pin-cache-size= allows: raise it");
    return VERBS_COMPLETE_LOCALLY;
}
