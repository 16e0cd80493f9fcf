/*
 * Joined regions: one key, at any iova, for the pages of several user regions.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_mr_join.h"
#include "rdma_pd.h"

#include <errno.h>

static bool can_be_piece(const RdmaMr *mr, const RdmaPd *pd, uint32_t access)
{
    /* The kernel has pinned the pages for writing only if it was asked to. */
    return mr && mr->pd == pd && mr->kind == RDMA_MR_USER && !mr->joined &&
           !mr->whole && !(access & ~mr->access & RDMA_ACCESS_LOCAL_WRITE);
}

bool rdma_mr_add_piece(RdmaMr *whole, RdmaMr *piece)
{
    if (!whole->joined || !can_be_piece(piece, whole->pd, whole->access)) {
        return false;
    }
    piece->whole = whole;
    whole->pieces = g_slist_prepend(whole->pieces, piece);
    return true;
}

static bool is_repeated(const uint32_t *keys, uint32_t index)
{
    for (uint32_t i = 0; i < index; i++) {
        if (keys[i] == keys[index]) {
            return true;
        }
    }
    return false;
}

static bool measure(RdmaPd *pd, const uint32_t *keys, uint32_t count,
                    RdmaMrInit *init)
{
    for (uint32_t i = 0; i < count; i++) {
        const RdmaMr *piece = rdma_mr_of_context(pd->context, keys[i]);

        if (!can_be_piece(piece, pd, init->access) || is_repeated(keys, i) ||
            (i &&
             (piece->iova | (init->offset + init->length)) & RDMA_PAGE_MASK)) {
            return false;
        }
        init->offset = i ? init->offset : piece->iova & RDMA_PAGE_MASK;
        init->length += piece->length;
        init->page_count += piece->page_capacity;
    }
    return true;
}

int rdma_mr_join(RdmaPd *pd, const uint32_t *keys, uint32_t count,
                 uint64_t iova, uint32_t access, RdmaMr **joined)
{
    RdmaMrInit init = {
        .kind = RDMA_MR_USER, .access = access, .iova = iova, .joined = true
    };
    int error = EINVAL;
    RdmaMr *whole = measure(pd, keys, count, &init) ?
                        rdma_mr_allocate(pd, &init, &error) :
                        NULL;
    uint64_t *pages;

    if (!whole) {
        return error;
    }
    pages = whole->pages;
    for (uint32_t i = 0; i < count; i++) {
        const RdmaMr *piece = rdma_mr_of_context(pd->context, keys[i]);

        pages =
            mempcpy(pages, piece->pages, piece->page_capacity * sizeof(*pages));
    }
    error = rdma_mr_add(whole);
    for (uint32_t i = 0; i < count && !error; i++) {
        rdma_mr_add_piece(whole, rdma_mr_of_context(pd->context, keys[i]));
    }
    *joined = error ? NULL : whole;
    return error;
}
