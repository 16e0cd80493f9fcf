/*
 * The CRC-32 under the ICRC, with ISA-L or else zlib.
 *
 * On a netdev, the copy out of guest memory and the CRC are most of what the
 * device does. No library has them in one pass, so x86 with VPCLMULQDQ gets a
 * loop here. It shortens the data to 32 bytes that have the same CRC.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "roce_crc.h"

#ifdef CONFIG_ISAL
#include <isa-l/crc.h>
#else
#include <zlib.h>
#endif
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "hw/rdma/util/rdma_bytes.h"

static uint32_t library_crc(uint32_t crc, const uint8_t *data, size_t len)
{
#ifdef CONFIG_ISAL
    return len ? crc32_gzip_refl(crc, data, len) : crc;
#else
    return (uint32_t)crc32_z(crc, data, len);
#endif
}

#ifdef __x86_64__
#define WIDE __attribute__((target("avx2,vpclmulqdq")))
#define VECTOR_BYTES sizeof(__m256i)
#define VECTORS 4
#define BLOCK_BYTES (VECTORS * VECTOR_BYTES)

/*
 * What moves 128 bits on by n: x^(n - 32) and x^(n + 32) modulo the CRC's
 * polynomial, each reflected in 33 bits.
 */
#define FACTORS(high, low) _mm256_set_epi64x(high, low, high, low)
#define BY_BLOCK FACTORS(0x14a7fe880, 0x1e88ef372)
#define BY_VECTOR FACTORS(0x15a546366, 0x0f1da05aa)

static inline WIDE __m256i fold(__m256i sum, __m256i factors, __m256i next)
{
    return _mm256_clmulepi64_epi128(sum, factors, 0x00) ^
           _mm256_clmulepi64_epi128(sum, factors, 0x11) ^ next;
}

static inline WIDE __m256i move(uint8_t *to, const uint8_t *from, size_t at)
{
    __m256i vector = _mm256_loadu_si256((const void *)(from + at));

    /* The compiler must not read the guest's bytes a second time. */
    __asm__("" : "+x"(vector));
    if (to) {
        _mm256_storeu_si256((void *)(to + at), vector);
    }
    return vector;
}

/* Of one or more whole blocks. `to` may be NULL. */
static WIDE uint32_t fold_blocks(uint32_t crc, uint8_t *to, const uint8_t *from,
                                 size_t len)
{
    __m256i a = move(to, from, 0) ^ _mm256_set_epi64x(0, 0, 0, ~crc);
    __m256i b = move(to, from, VECTOR_BYTES);
    __m256i c = move(to, from, 2 * VECTOR_BYTES);
    __m256i d = move(to, from, 3 * VECTOR_BYTES);
    RDMA_UNINITIALIZED uint8_t rest[VECTOR_BYTES];

    for (size_t at = BLOCK_BYTES; at < len; at += BLOCK_BYTES) {
        a = fold(a, BY_BLOCK, move(to, from, at));
        b = fold(b, BY_BLOCK, move(to, from, at + VECTOR_BYTES));
        c = fold(c, BY_BLOCK, move(to, from, at + 2 * VECTOR_BYTES));
        d = fold(d, BY_BLOCK, move(to, from, at + 3 * VECTOR_BYTES));
    }
    a = fold(fold(fold(a, BY_VECTOR, b), BY_VECTOR, c), BY_VECTOR, d);
    _mm256_storeu_si256((void *)rest, a);
    return library_crc(UINT32_MAX, rest, sizeof(rest));
}
#endif

uint32_t roce_crc_copy(uint32_t crc, uint8_t *to, const uint8_t *from,
                       size_t len)
{
    size_t done = 0;

#ifdef __x86_64__
    if (len >= BLOCK_BYTES && __builtin_cpu_supports("avx2") &&
        __builtin_cpu_supports("vpclmulqdq")) {
        done = len - len % BLOCK_BYTES;
        crc = fold_blocks(crc, to, from, done);
    }
#endif
    if (to && done < len) {
        rdma_copy_out(to + done, from + done, len - done);
    }
    return library_crc(crc, (to ?: from) + done, len - done);
}

uint32_t roce_crc(uint32_t crc, const uint8_t *data, size_t len)
{
    return roce_crc_copy(crc, NULL, data, len);
}
