/*
 * The serialiser for saved state. Numbers are unsigned LEB128.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_state_stream.h"

#include <inttypes.h>

#define DIGIT_BITS 7
#define MORE_DIGITS 0x80
#define MAX_DIGITS 10

void rdma_state_fail(RdmaStateStream *stream, const char *format, ...)
{
    g_autofree char *reason = NULL;
    va_list args;

    if (stream->error) {
        return;
    }
    va_start(args, format);
    reason = g_strdup_vprintf(format, args);
    va_end(args);
    stream->error = stream->kind ? g_strdup_printf("%s %u: %s", stream->kind,
                                                   stream->handle, reason) :
                                   g_steal_pointer(&reason);
}

bool rdma_state_check(RdmaStateStream *stream, bool holds, const char *what)
{
    if (!holds && !stream->saved) {
        rdma_state_fail(stream, "impossible %s", what);
    }
    return !stream->error;
}

const void *rdma_state_span(RdmaStateStream *stream, const void *data,
                            size_t len)
{
    if (stream->saved && len > G_MAXUINT - stream->saved->len) {
        rdma_state_fail(stream, "the state is larger than 4 GiB");
    } else if (!stream->saved && len > stream->left) {
        rdma_state_fail(stream, "the state is truncated");
    }
    if (stream->error) {
        return NULL;
    }
    if (stream->saved) {
        g_byte_array_append(stream->saved, data, len);
        return data;
    }
    stream->at += len;
    stream->left -= len;
    return stream->at - len;
}

void rdma_state_bytes(RdmaStateStream *stream, void *data, size_t len)
{
    const void *found = rdma_state_span(stream, data, len);

    if (found && !stream->saved) {
        memcpy(data, found, len);
    }
}

const void *rdma_state_pages(RdmaStateStream *stream, const uint64_t *pages,
                             size_t count)
{
    const uint8_t *found =
        rdma_state_span(stream, pages, count * sizeof(*pages));
    uint64_t all = 0, page;

    for (size_t i = 0; found && !stream->saved && i < count; i++) {
        memcpy(&page, found + i * sizeof(page), sizeof(page));
        all |= page;
    }
    return rdma_state_check(stream, !(all & RDMA_PAGE_MASK), "page address") ?
               found :
               NULL;
}

static void save_number(RdmaStateStream *stream, uint64_t value)
{
    uint8_t digits[MAX_DIGITS];
    size_t count = 0;

    for (; value >= MORE_DIGITS; value >>= DIGIT_BITS) {
        digits[count++] = value | MORE_DIGITS;
    }
    digits[count++] = value;
    rdma_state_span(stream, digits, count);
}

static uint64_t load_number(RdmaStateStream *stream)
{
    uint64_t value = 0;

    for (int i = 0; i < MAX_DIGITS; i++) {
        const uint8_t *digit = rdma_state_span(stream, NULL, 1);

        if (!digit) {
            return 0;
        }
        value |= (uint64_t)(*digit & ~MORE_DIGITS) << i * DIGIT_BITS;
        if (!(*digit & MORE_DIGITS)) {
            return value;
        }
    }
    rdma_state_fail(stream, "a number has no end");
    return 0;
}

uint64_t rdma_state_number(RdmaStateStream *stream, uint64_t value,
                           uint64_t most, const char *name)
{
    if (stream->saved) {
        save_number(stream, value);
        return value;
    }
    value = load_number(stream);
    if (value > most) {
        rdma_state_fail(stream, "%s is %" PRIu64 ", past %" PRIu64, name, value,
                        most);
    }
    return stream->error ? 0 : value;
}
