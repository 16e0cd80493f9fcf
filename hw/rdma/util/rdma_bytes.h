/*
 * Pages, and cursors over a payload that may be in several pieces.
 *
 * Any layer uses these. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_BYTES_H
#define RDMA_BYTES_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/uio.h>

/* QEMU has the compiler zero every local. This exempts a large, hot one. */
#if __has_attribute(uninitialized)
#define RDMA_UNINITIALIZED __attribute__((uninitialized))
#else
#define RDMA_UNINITIALIZED
#endif

#define RDMA_PAGE_SHIFT 12
#define RDMA_PAGE_BYTES 4096U
#define RDMA_PAGE_MASK (RDMA_PAGE_BYTES - 1ULL)

/* Where bytes come from. Its user knows how many there are. */
typedef struct RdmaReader {
    const uint8_t *at;
    size_t left; /* in this piece */
    const struct iovec *next;
} RdmaReader;

/* Returns the next bytes, and shortens *len to those that are contiguous. */
static inline const uint8_t *rdma_reader_take(RdmaReader *reader, size_t *len)
{
    const uint8_t *bytes;

    if (!reader->left) {
        g_assert(reader->next);
        reader->at = reader->next->iov_base;
        reader->left = reader->next++->iov_len;
    }
    bytes = reader->at;
    *len = MIN(*len, reader->left);
    reader->at += *len;
    reader->left -= *len;
    return bytes;
}

static inline void rdma_reader_skip(RdmaReader *reader, size_t len)
{
    for (size_t part; (part = len); len -= part) {
        rdma_reader_take(reader, &part);
    }
}

/*
 * Where bytes from guest memory go: to `at`, or if that is NULL, nowhere yet.
 * The pieces then say where they are, for as long as the lock is held.
 */
typedef struct RdmaSink {
    uint8_t *at;
    struct iovec *piece;
    struct iovec *pieces_end;
} RdmaSink;

#endif
