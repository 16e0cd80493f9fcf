/*
 * GLib keeps a few records for each thread. Now and then LeakSanitizer misses
 * the thread's pointer to one, and calls it a leak. Its stack is like that of
 * any GLib object, so it is known by being stored as thread-specific data.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <dlfcn.h>
#include <pthread.h>

/* It is missing from a build without the sanitizer. */
void ignore_object(const void *memory) __asm__("__lsan_ignore_object")
    __attribute__((weak));
int set_specific(pthread_key_t key,
                 const void *value) __asm__("pthread_setspecific");

/* The sanitizers call this too, before they can check any access. */
__attribute__((no_sanitize("address", "thread", "undefined"))) int
set_specific(pthread_key_t key, const void *value)
{
    static int (*real)(pthread_key_t, const void *);

    if (!real) {
        real = dlsym(RTLD_NEXT, "pthread_setspecific");
    }
    if (value && ignore_object) {
        ignore_object(value);
    }
    return real(key, value);
}
