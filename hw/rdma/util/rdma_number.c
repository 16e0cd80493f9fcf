/*
 * Numbers and sizes as users write them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_number.h"

#include <errno.h>
#include <glib.h>
#include <math.h>
#include <string.h>

static int parse_in_base(const char *text, unsigned base, uint64_t *value)
{
    char *end;

    errno = 0;
    *value = g_ascii_strtoull(text, &end, base);
    /* strtoull takes -1 for the highest number. */
    return end == text || *end || strchr(text, '-') ? EINVAL : errno;
}

int rdma_parse_number(const char *text, uint64_t *value)
{
    return parse_in_base(text, strpbrk(text, "xX") ? 16 : 10, value);
}

int rdma_parse_qemu_number(const char *text, uint64_t *value)
{
    return parse_in_base(text, 0, value);
}

int rdma_parse_size(const char *text, uint64_t *value)
{
    static const char units[] = "BKMGTPE";
    /* The whole part, the fraction and the unit, between two empty strings. */
    g_auto(GStrv) parts = g_regex_split_simple(
        "^\\s*\\+?(?=\\.?\\d)(\\d*)((?:\\.\\d*)?)([BKMGTPE]|)\\z", text,
        G_REGEX_RAW | G_REGEX_CASELESS, 0);
    uint64_t unit, whole = 0, half_bytes;
    double fraction;

    if (g_strv_length(parts) < 4) {
        return rdma_parse_number(text, value);
    }
    unit =
        1ULL << 10 * (strchr(units, g_ascii_toupper(*parts[3] ?: 'B')) - units);
    fraction = g_ascii_strtod(parts[2], NULL);
    if (unit == 1 && fraction) {
        return EINVAL;
    }
    half_bytes = (uint64_t)(fraction * (double)(2 * unit));
    return (*parts[1] && rdma_parse_number(parts[1], &whole)) ||
                   __builtin_mul_overflow(whole, unit, value) ||
                   __builtin_add_overflow(*value, (half_bytes + 1) / 2, value) ?
               ERANGE :
               0;
}

double rdma_parse_real(const char *text)
{
    char *end;
    double value = g_ascii_strtod(text, &end);

    return end == text || *end ? NAN : value;
}
