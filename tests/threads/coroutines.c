/*
 * QEMU switches coroutines with siglongjmp, and ThreadSanitizer's version of
 * that aborts on a change of stack. No jump passes over an instrumented frame,
 * so it need not know of them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <dlfcn.h>
#include <gnu/lib-names.h>

typedef void Jump(void *buffer, int value);
Jump jump __asm__("siglongjmp");

static Jump *real_jump;

__attribute__((constructor)) static void find_real_jump(void)
{
    real_jump = (Jump *)dlsym(dlopen(LIBC_SO, RTLD_LAZY), "siglongjmp");
}

void jump(void *buffer, int value)
{
    real_jump(buffer, value);
}
