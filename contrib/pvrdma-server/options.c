/*
 * Lists of options as QEMU takes them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "options.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "hw/rdma/address/rdma_mac.h"
#include "hw/rdma/util/rdma_number.h"

Options *options_new(void)
{
    Options *options = g_new0(Options, 1);

    options->values =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    options->known = g_string_new(NULL);
    return options;
}

void options_refuse(Options *options, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    options->error = options->error ?: g_strdup_vprintf(format, args);
    va_end(args);
}

void options_add(Options *options, const char *key, const char *value)
{
    if (!g_hash_table_insert(options->values, g_strdup(key), g_strdup(value))) {
        options_refuse(options, "%s= is given twice", key);
    }
}

static char *next_item(const char **text)
{
    GString *item = g_string_new(NULL);
    const char *at = *text;

    for (; *at && (*at != ',' || *++at == ','); at++) {
        g_string_append_c(item, *at);
    }
    *text = at;
    return g_string_free(item, false);
}

Options *options_parse(const char *text, const char *first_key)
{
    Options *options = options_new();

    for (; *text; first_key = NULL) {
        g_autofree char *item = next_item(&text);
        char *equals = strchr(item, '=');
        /* The key, or the whole of an item without one. */
        g_autofree char *word = g_strndup(item, strcspn(item, "="));

        g_strstrip(word);
        if (equals) {
            options_add(options, word, equals + 1);
        } else if (first_key) {
            options_add(options, first_key, word);
        } else if (*word) {
            options_refuse(options, "'%s' needs a value: write %s=VALUE", word,
                           word);
        }
    }
    return options;
}

char *options_finish(Options *options)
{
    GHashTableIter iter;
    char *error;
    void *key;

    g_hash_table_iter_init(&iter, options->values);
    if (g_hash_table_iter_next(&iter, &key, NULL)) {
        /* A misspelt key is the cause of a missing one. */
        g_clear_pointer(&options->error, g_free);
        options_refuse(options, "%s= is unknown: use %s", (char *)key,
                       options->known->str);
    }
    error = options->error;
    g_hash_table_unref(options->values);
    g_string_free(options->known, true);
    g_free(options);
    return error;
}

char *options_text(Options *options, const char *key)
{
    char *value = g_strdup(g_hash_table_lookup(options->values, key));

    g_hash_table_remove(options->values, key);
    g_string_append_printf(options->known, "%s%s",
                           options->known->len ? ", " : "", key);
    return value;
}

uint64_t options_number(Options *options, const char *key, uint64_t fallback,
                        uint64_t lowest, uint64_t highest)
{
    g_autofree char *text = options_text(options, key);
    uint64_t value = fallback;

    if (text && (rdma_parse_number(text, &value) || value < lowest ||
                 value > highest)) {
        options_refuse(
            options, "%s=%s is not a whole number from %" PRIu64 " to %" PRIu64,
            key, text, lowest, highest);
        return fallback;
    }
    return value;
}

static uint64_t take_property(Options *options, const char *key,
                              uint64_t fallback, uint64_t highest,
                              RdmaNumberParser *parse, const char *expected)
{
    g_autofree char *text = options_text(options, key);
    uint64_t value = fallback;
    int error = text ? parse(text, &value) : 0;

    if (error == EINVAL) {
        options_refuse(options, "%s=%s is not %s", key, text, expected);
    } else if (error || value > highest) {
        options_refuse(options, "%s=%s is too large", key, text);
    }
    return value;
}

uint64_t options_integer(Options *options, const char *key, uint64_t fallback,
                         uint64_t highest)
{
    return take_property(options, key, fallback, highest,
                         rdma_parse_qemu_number, "a whole number of 0 or more");
}

uint64_t options_size(Options *options, const char *key, uint64_t fallback)
{
    return take_property(options, key, fallback, UINT64_MAX, rdma_parse_size,
                         "a size: write it like 4096, 64K, 2G or 1.5G");
}

double options_real(Options *options, const char *key, double highest)
{
    g_autofree char *text = options_text(options, key);
    double value = text ? rdma_parse_real(text) : 0;

    if (!(value >= 0 && value <= highest)) {
        options_refuse(options, "%s=%s is not a number from 0 to %.0f", key,
                       text, highest);
        return 0;
    }
    return value;
}

bool options_flag(Options *options, const char *key)
{
    static const char *const yes[] = { "on", "yes", "true", "y", NULL };
    static const char *const no[] = { "off", "no", "false", "n", NULL };
    g_autofree char *text = options_text(options, key);

    if (text && !g_strv_contains(yes, text) && !g_strv_contains(no, text)) {
        options_refuse(options, "%s=%s is unknown: use on or off", key, text);
    }
    return text && g_strv_contains(yes, text);
}

bool options_mac(Options *options, const char *key, uint8_t *mac)
{
    g_autofree char *text = options_text(options, key);
    g_autofree char *with_colons = g_strdelimit(g_strdup(text ?: ""), "-", ':');

    /* QEMU replaces a MAC of zeros with one of its own. */
    if (text && (!rdma_mac_parse(with_colons, mac) || mac[0] & 1 ||
                 g_str_equal(with_colons, "00:00:00:00:00:00"))) {
        options_refuse(options,
                       "%s=%s is not a unicast MAC address, such as "
                       "52:54:00:00:00:01",
                       key, text);
    }
    return text;
}
