/*
 * The guest orders the accesses to its RAM, where ThreadSanitizer cannot see
 * it, and may race on it as it likes. The linker puts these around QEMU's
 * function, and around the server's mmap.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdint.h>
#include <sys/mman.h>

#define SMALLEST_GUEST_BYTES (64U << 20)

typedef void *Map(int fd, size_t size, size_t align, uint32_t flags,
                  off_t offset);
Map map_ram __asm__("__wrap_qemu_ram_mmap");
/* The unit tests have none. */
__attribute__((weak)) Map real_map_ram __asm__("__real_qemu_ram_mmap");
void allow_races(const char *file, int line, const void *address, size_t size,
                 const char *why) __asm__("AnnotateBenignRaceSized");

void *map_ram(int fd, size_t size, size_t align, uint32_t flags, off_t offset)
{
    void *ram = real_map_ram(fd, size, align, flags, offset);

    if (ram != MAP_FAILED) {
        allow_races(__FILE__, __LINE__, ram, size, "guest RAM");
    }
    return ram;
}

/* The unit tests have their own. */
__attribute__((weak)) __typeof__(mmap) map_file __asm__("__wrap_mmap");
__typeof__(mmap) real_map_file __asm__("__real_mmap");

void *map_file(void *place, size_t size, int rights, int flags, int fd,
               off_t offset)
{
    void *ram = real_map_file(place, size, rights, flags, fd, offset);

    if (ram != MAP_FAILED && fd >= 0 && size >= SMALLEST_GUEST_BYTES) {
        allow_races(__FILE__, __LINE__, ram, size, "guest RAM");
    }
    return ram;
}
