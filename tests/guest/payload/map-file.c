/*
 * map-file FILE: prints it through a shared mapping, then capitalises it there.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#define PAGE 4096

int main(int argc, char **argv)
{
    char *text = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED,
                      open(argv[argc - 1], O_RDWR), 0);

    if (text == MAP_FAILED) {
        perror("mmap");
        return 1;
    }
    printf("%s", text);
    *text = (char)toupper(*text);
    return munmap(text, PAGE);
}
