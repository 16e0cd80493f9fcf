/*
 * Lists of options as QEMU takes them: "first,key=value", with ",," for a
 * comma.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_OPTIONS_H
#define SERVER_OPTIONS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Each key is taken once. The first mistake is kept, and the rest ignored. */
typedef struct Options {
    GHashTable *values;
    GString *known; /* the keys that have been asked for */
    char *error;
} Options;

Options *options_new(void);
/* A first item without "=" is the value of `first_key`. */
Options *options_parse(const char *text, const char *first_key);
void options_add(Options *options, const char *key, const char *value);
void options_refuse(Options *options, const char *format, ...)
    G_GNUC_PRINTF(2, 3);
/* Frees the options. Returns NULL or the mistake, such as an unknown key. */
char *options_finish(Options *options);

/* Returns NULL, or a text that the caller frees. */
char *options_text(Options *options, const char *key);
/* For the server's own numbers, which are never octal. */
uint64_t options_number(Options *options, const char *key, uint64_t fallback,
                        uint64_t lowest, uint64_t highest);
/*
 * For the device's properties, as QEMU reads them. `highest` is only what the
 * field can hold: the device checks its own ranges.
 */
uint64_t options_integer(Options *options, const char *key, uint64_t fallback,
                         uint64_t highest);
uint64_t options_size(Options *options, const char *key, uint64_t fallback);
double options_real(Options *options, const char *key, double highest);
bool options_flag(Options *options, const char *key);
/* Returns false if the key is absent. */
bool options_mac(Options *options, const char *key, uint8_t *mac);

#endif
