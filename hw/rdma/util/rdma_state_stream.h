/*
 * The serialiser for saved state. Numbers are unsigned LEB128.
 *
 * One function describes each record for both saving and loading. After the
 * first error, loading gives zeros. Enumerations are saved by number, so their
 * order is part of the format.
 *
 * Each layer's *_saved.c calls it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_STATE_STREAM_H
#define RDMA_STATE_STREAM_H

#include "rdma_bytes.h"

typedef struct RdmaStateStream {
    GByteArray *saved; /* NULL when loading */
    const uint8_t *at;
    size_t left;
    uint64_t version; /* of the format */
    bool rolling_back; /* peers have gone on since this was saved */
    const char *kind; /* of the current object, for messages */
    uint32_t handle;
    char *error;
} RdmaStateStream;

/* True while loading, until the first error. */
static inline bool rdma_state_is_loading(const RdmaStateStream *stream)
{
    return !stream->saved && !stream->error;
}

void rdma_state_fail(RdmaStateStream *stream, const char *format, ...)
    G_GNUC_PRINTF(2, 3);
/* When loading, fails the stream unless `holds`. False after any failure. */
bool rdma_state_check(RdmaStateStream *stream, bool holds, const char *what);

/* Saves `value`, or loads one of at most `most`. Returns the value. */
uint64_t rdma_state_number(RdmaStateStream *stream, uint64_t value,
                           uint64_t most, const char *name);
#define RDMA_STATE_FIELD(stream, field, most) \
    ((field) = rdma_state_number(stream, field, most, #field))

/* Returns the bytes, in the stream itself when loading. NULL on failure. */
const void *rdma_state_span(RdmaStateStream *stream, const void *data,
                            size_t len);
void rdma_state_bytes(RdmaStateStream *stream, void *data, size_t len);
/* The same as rdma_state_span, for the addresses of whole pages. */
const void *rdma_state_pages(RdmaStateStream *stream, const uint64_t *pages,
                             size_t count);

/* Fails the stream if something could not be allocated. */
static inline bool rdma_state_check_allocation(RdmaStateStream *stream,
                                               bool got)
{
    if (!got) {
        rdma_state_fail(
            stream,
            "it needs more memory than max-host-memory, or the host, allows");
    }
    return got;
}

#endif
