/*
 * The encoding of saved state. Numbers are unsigned LEB128.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_archive.h"

#include <inttypes.h>

#define DIGIT_BITS 7
#define MORE_DIGITS 0x80
#define MAX_DIGITS 10

void rdma_archive_fail(RdmaArchive *ar, const char *format, ...)
{
    g_autofree char *reason = NULL;
    va_list args;

    if (ar->error) {
        return;
    }
    va_start(args, format);
    reason = g_strdup_vprintf(format, args);
    va_end(args);
    ar->error = ar->kind ?
                    g_strdup_printf("%s %u: %s", ar->kind, ar->handle, reason) :
                    g_steal_pointer(&reason);
}

bool rdma_archive_check(RdmaArchive *ar, bool holds, const char *what)
{
    if (!holds && !ar->saved) {
        rdma_archive_fail(ar, "impossible %s", what);
    }
    return !ar->error;
}

const void *rdma_archive_span(RdmaArchive *ar, const void *data, size_t len)
{
    if (ar->saved && len > G_MAXUINT - ar->saved->len) {
        rdma_archive_fail(ar, "the state is larger than 4 GiB");
    } else if (!ar->saved && len > ar->left) {
        rdma_archive_fail(ar, "the state is truncated");
    }
    if (ar->error) {
        return NULL;
    }
    if (ar->saved) {
        g_byte_array_append(ar->saved, data, len);
        return data;
    }
    ar->at += len;
    ar->left -= len;
    return ar->at - len;
}

void rdma_archive_bytes(RdmaArchive *ar, void *data, size_t len)
{
    const void *found = rdma_archive_span(ar, data, len);

    if (found && !ar->saved) {
        memcpy(data, found, len);
    }
}

const void *rdma_archive_pages(RdmaArchive *ar, const uint64_t *pages,
                               size_t count)
{
    const uint8_t *found = rdma_archive_span(ar, pages, count * sizeof(*pages));
    uint64_t all = 0, page;

    for (size_t i = 0; found && !ar->saved && i < count; i++) {
        memcpy(&page, found + i * sizeof(page), sizeof(page));
        all |= page;
    }
    return rdma_archive_check(ar, !(all & RDMA_PAGE_MASK), "page address") ?
               found :
               NULL;
}

static void save_number(RdmaArchive *ar, uint64_t value)
{
    uint8_t digits[MAX_DIGITS];
    size_t count = 0;

    for (; value >= MORE_DIGITS; value >>= DIGIT_BITS) {
        digits[count++] = value | MORE_DIGITS;
    }
    digits[count++] = value;
    rdma_archive_span(ar, digits, count);
}

static uint64_t load_number(RdmaArchive *ar)
{
    uint64_t value = 0;

    for (int i = 0; i < MAX_DIGITS; i++) {
        const uint8_t *digit = rdma_archive_span(ar, NULL, 1);

        if (!digit) {
            return 0;
        }
        value |= (uint64_t)(*digit & ~MORE_DIGITS) << i * DIGIT_BITS;
        if (!(*digit & MORE_DIGITS)) {
            return value;
        }
    }
    rdma_archive_fail(ar, "a number has no end");
    return 0;
}

uint64_t rdma_archive_number(RdmaArchive *ar, uint64_t value, uint64_t most,
                             const char *name)
{
    if (ar->saved) {
        save_number(ar, value);
        return value;
    }
    value = load_number(ar);
    if (value > most) {
        rdma_archive_fail(ar, "%s is %" PRIu64 ", past %" PRIu64, name, value,
                          most);
    }
    return ar->error ? 0 : value;
}
