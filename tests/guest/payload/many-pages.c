/*
 * Runs code in each of 256 pages of itself, and prints how many of them gave
 * VERSION. An emulator that runs stale code gets another version's number.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdio.h>

#ifndef VERSION
#define VERSION 1
#endif

#define PAGES 256
#define PAGE_BYTES 4096
#define QUOTE(text) #text
#define TEXT(macro) QUOTE(macro)

/* clang-format off */
__asm__(".text; .balign 4096; pages: .rept " TEXT(PAGES) ";"
        "mov $" TEXT(VERSION) ", %eax; ret; .balign 4096; .endr");
/* clang-format on */
extern char pages[PAGES][PAGE_BYTES];

int main(void)
{
    int right = 0;

    for (int i = 0; i < PAGES; i++) {
        right += ((int (*)(void))pages[i])() == VERSION;
    }
    printf("%d\n", right);
    return 0;
}
