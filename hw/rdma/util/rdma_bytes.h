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

/*
 * A message passes through many small functions. RDMA_FLATTEN on an entry to
 * its path inlines them all, except the ones marked RDMA_APART or RDMA_COLD.
 */
#define RDMA_FLATTEN __attribute__((flatten))
#define RDMA_APART __attribute__((noinline))
#define RDMA_COLD __attribute__((noinline, cold))

#define RDMA_PAGE_SHIFT 12
#define RDMA_PAGE_BYTES 4096U
#define RDMA_PAGE_MASK (RDMA_PAGE_BYTES - 1ULL)

/* The compiler must not read the shared original in place of the copy. */
static inline void rdma_copy_out(void *to, const void *from, size_t len)
{
    memcpy(to, from, len);
    __asm__ volatile("" : : "r"(to) : "memory");
}

/* A source of bytes. The caller knows how many there are. */
typedef struct RdmaReader {
    const uint8_t *at;
    size_t left; /* in this piece */
    const struct iovec *next;
    /* For bytes in another VM's RAM: a flag which that VM sets before reuse. */
    const uint8_t *revoked;
} RdmaReader;

/* If this returns false, the bytes that have been read so far were good. */
static inline bool rdma_reader_is_revoked(const RdmaReader *reader)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return reader->revoked &&
           __atomic_load_n(reader->revoked, __ATOMIC_RELAXED);
}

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
 * Where bytes from guest memory go. They are copied to `at`, or if `at` is
 * NULL, only listed in the pieces, which are valid while the device lock is
 * held.
 */
typedef struct RdmaSink {
    uint8_t *at;
    struct iovec *piece;
    struct iovec *pieces_end;
} RdmaSink;

/* Returns false if the sink has no room for another piece. */
static inline bool rdma_sink_put(RdmaSink *to, void *bytes, size_t len)
{
    if (to->at) {
        to->at = (uint8_t *)memcpy(to->at, bytes, len) + len;
    } else if (to->piece < to->pieces_end) {
        *to->piece++ = (struct iovec){ bytes, len };
    } else {
        return false;
    }
    return true;
}

static inline void rdma_reader_copy(RdmaReader reader, uint8_t *to, size_t len)
{
    for (size_t part; (part = len); to += part, len -= part) {
        const uint8_t *from = rdma_reader_take(&reader, &part);

        memcpy(to, from, part);
    }
}

#endif
