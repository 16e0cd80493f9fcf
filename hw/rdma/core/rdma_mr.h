/*
 * Memory regions, and access to guest memory by key.
 *
 * Nothing keeps a pointer to a region: each packet looks its key up again, or
 * checks that no key has changed. So deregistration and invalidation take
 * effect at once.
 *
 * Commands and backends call these with the device lock, which may be shared
 * except to create or destroy.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_MR_H
#define RDMA_MR_H

#include "rdma_types.h"
#include "hw/rdma/util/rdma_lock.h"

/* The low byte of a key is the guest's to change by fast registration. */
#define RDMA_KEY_INDEX_SHIFT 8

typedef enum RdmaMrKind {
    RDMA_MR_USER,
    RDMA_MR_DMA, /* addresses are DMA addresses; local access only */
    RDMA_MR_FAST_REG,
    RDMA_MR_WINDOW_1, /* these two are the types of rdma_window.h */
    RDMA_MR_WINDOW_2,
} RdmaMrKind;

typedef struct RdmaMrInit {
    RdmaMrKind kind;
    uint32_t access;
    uint64_t iova;
    uint64_t length;
    uint64_t page_list;
    uint32_t page_count; /* for fast registration, the capacity */
    bool joined;
    uint32_t offset; /* if joined: of the first byte, in its page */
} RdmaMrInit;

struct RdmaMr {
    RdmaPd *pd;
    void *backend;
    uint32_t handle;
    RdmaLock lock; /* taken only if rdma_mr_can_change */
    uint32_t key; /* atomic */
    uint32_t rkey; /* equals the first `key`, unless the backend has its own */
    RdmaMrKind kind;
    bool valid;
    bool restored; /* from saved state, so an adapter does not know its rkey */
    uint8_t page_shift;
    uint32_t access;
    uint32_t page_capacity;
    uint64_t iova;
    uint64_t length;
    uint64_t base; /* the iova of the first page's start, modulo 2^64 */

    /* For rdma_mr_join.c. */
    bool joined;
    GSList *pieces;
    RdmaMr *whole; /* of a piece */

    RdmaCq *cq; /* whose ring lies in the region */
    RdmaSrq *srq; /* likewise */
    struct {
        uint64_t addr; /* in the region, of the window's iova */
        uint32_t region_key;
        uint32_t qpn; /* that bound the window */
    } window;
    uint64_t pages[]; /* DMA addresses */
};

/*
 * Whether a work request can change the key, while the device lock is shared.
 */
static inline bool rdma_mr_can_change(const RdmaMr *mr)
{
    return mr->kind >= RDMA_MR_FAST_REG;
}

static inline bool rdma_mr_is_window(const RdmaMr *mr)
{
    return mr->kind >= RDMA_MR_WINDOW_1;
}

/* The kernel's page sizes have 32 bits. */
#define RDMA_MAX_PAGE_SHIFT 31

/* The length is at most 32 bits, or max_joined_size. */
static inline uint64_t rdma_blocks_spanned(uint64_t iova, uint64_t length,
                                           unsigned shift)
{
    uint64_t mask = (1ULL << shift) - 1;

    return ((iova & mask) + length + mask) >> shift;
}

static inline uint64_t rdma_pages_spanned(uint64_t iova, uint64_t length)
{
    return rdma_blocks_spanned(iova, length, RDMA_PAGE_SHIFT);
}

static inline uint32_t rdma_mr_pages_in_use(const RdmaMr *mr)
{
    return mr->valid && mr->kind != RDMA_MR_DMA ?
               MIN(rdma_blocks_spanned(mr->iova - mr->base, mr->length,
                                       mr->page_shift),
                   mr->page_capacity) :
               0;
}

int rdma_mr_create(RdmaPd *pd, const RdmaMrInit *init, RdmaMr **created);
/* Its two steps, between which the caller fills in the pages. */
RdmaMr *rdma_mr_allocate(RdmaPd *pd, const RdmaMrInit *init, int *error);
/* Frees the region on failure. */
int rdma_mr_add(RdmaMr *mr);
/* Makes a region from saved fields and pages, with the same checks. */
int rdma_mr_restore(const RdmaMr *saved, const void *pages);
void rdma_mr_destroy(RdmaMr *mr);
/* Gives each of two user regions the other's key. */
void rdma_mr_swap_keys(RdmaMr *a, RdmaMr *b);

/* Both ignore the key's low byte. */
bool rdma_mr_key_is_free(const RdmaDevice *dev, uint32_t key);
RdmaMr *rdma_mr_find(const RdmaPd *pd, uint32_t key);
/* The region or window with exactly this key, in any PD of the context. */
RdmaMr *rdma_mr_of_context(const RdmaContext *context, uint32_t key);

bool rdma_mr_fast_register(RdmaPd *pd, const RdmaFastReg *request);
bool rdma_mr_invalidate(RdmaPd *pd, uint32_t key);

/* For a region or window that rdma_mr_take has given. */
bool rdma_mr_grants(const RdmaMr *mr, uint32_t key, uint64_t addr,
                    uint64_t length, uint32_t access);
/* Counts and logs that the range's key does not grant the access. */
void rdma_mr_log_refusal(RdmaPd *pd, RdmaSge range, uint32_t access);

/*
 * Returns the region if the key grants this access to the range in this PD. A
 * window's key does not: a peer's keys go through rdma_window.h.
 */
RdmaMr *rdma_mr_check(RdmaPd *pd, uint32_t key, uint64_t addr, uint64_t length,
                      uint32_t access);
/* As rdma_mr_check, and no thread changes the region until rdma_mr_put. */
RdmaMr *rdma_mr_get(RdmaPd *pd, uint32_t key, uint64_t addr, uint64_t length,
                    uint32_t access);
/* As rdma_mr_find, and no thread changes the region until rdma_mr_put. */
RdmaMr *rdma_mr_take(const RdmaPd *pd, uint32_t key);
void rdma_mr_put(RdmaMr *mr);

/*
 * The fast path's rdma_mr_check, for the entry's first len bytes. Returns their
 * RAM, or NULL if they are refused or slow to find. It counts nothing, so on
 * NULL the caller takes the slow path. A cache is for one PD with each access.
 */
uint8_t *rdma_mr_find_ram(RdmaDevice *dev, RdmaPd *pd, RdmaKeyCache *cache,
                          RdmaSge sge, uint32_t access, uint32_t len);

/* These take a range that rdma_mr_get has just allowed. */
bool rdma_mr_read(const RdmaMr *mr, uint64_t addr, RdmaSink *to, size_t len);
bool rdma_mr_write(const RdmaMr *mr, uint64_t addr, RdmaReader *from,
                   size_t len);
uint64_t rdma_mr_dma_address(const RdmaMr *mr, uint64_t addr);

/* Local access through a request's list; offset + len is within its length. */
bool rdma_sg_check(RdmaPd *pd, const RdmaSgList *list, uint32_t access);
bool rdma_sg_read(RdmaPd *pd, const RdmaSgList *list, uint64_t offset,
                  RdmaSink *to, size_t len);
bool rdma_sg_write(RdmaPd *pd, const RdmaSgList *list, uint64_t offset,
                   RdmaReader *from, size_t len);

#endif
