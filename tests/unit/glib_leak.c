/*
 * Before 2.76, GLib's slice allocator keeps a record for each thread. Now and
 * then LeakSanitizer misses that of a pool's worker, and calls it a leak. Its
 * stack is like that of any GLib object, so it is known by its size.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stddef.h>

#define THREAD_RECORD_BYTES 2032

/* The first is missing from a build without the sanitizer. */
void ignore_object(const volatile void *memory) __asm__("__lsan_ignore_object")
    __attribute__((weak));
void allocated(const volatile void *memory,
               size_t bytes) __asm__("__sanitizer_malloc_hook");

void allocated(const volatile void *memory, size_t bytes)
{
    if (bytes == THREAD_RECORD_BYTES && ignore_object) {
        ignore_object(memory);
    }
}
