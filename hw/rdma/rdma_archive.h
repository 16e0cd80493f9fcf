/*
 * Saved state, on its way out or in. One function describes each record for
 * both directions. After the first fault, loading gives zeros.
 *
 * Enumerations are saved by number, so their order is part of the format.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_ARCHIVE_H
#define RDMA_ARCHIVE_H

#include "rdma_types.h"

typedef struct RdmaArchive {
    GByteArray *saved; /* NULL when loading */
    const uint8_t *at;
    size_t left;
    bool rolling_back; /* peers have gone on since this was saved */
    const char *kind; /* the object in hand, for messages */
    uint32_t handle;
    char *error;
} RdmaArchive;

/* True while there is a point in checking and making objects. */
static inline bool rdma_archive_is_loading(const RdmaArchive *ar)
{
    return !ar->saved && !ar->error;
}

void rdma_archive_fail(RdmaArchive *ar, const char *format, ...)
    G_GNUC_PRINTF(2, 3);
/* When loading, fails unless it holds. Returns false after any failure. */
bool rdma_archive_check(RdmaArchive *ar, bool holds, const char *what);

/* Saves the value, or loads one of at most `most`. Returns it. */
uint64_t rdma_archive_number(RdmaArchive *ar, uint64_t value, uint64_t most,
                             const char *name);
#define RDMA_ARCHIVE(ar, field, most) \
    ((field) = rdma_archive_number(ar, field, most, #field))

/* Returns the bytes, in the archive itself when loading. NULL on failure. */
const void *rdma_archive_span(RdmaArchive *ar, const void *data, size_t len);
void rdma_archive_bytes(RdmaArchive *ar, void *data, size_t len);
/* The same as rdma_archive_span, for the addresses of whole pages. */
const void *rdma_archive_pages(RdmaArchive *ar, const uint64_t *pages,
                               size_t count);

/* Fails the archive if something could not be allocated. */
static inline bool rdma_archive_got_memory(RdmaArchive *ar, bool got)
{
    if (!got) {
        rdma_archive_fail(
            ar,
            "it needs more memory than max-host-memory, or the host, allows");
    }
    return got;
}

#endif
