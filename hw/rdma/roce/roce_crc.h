/*
 * The CRC-32 under the ICRC, with ISA-L or else zlib.
 *
 * roce_icrc.c calls it. It has no state, and takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ROCE_CRC_H
#define ROCE_CRC_H

#include <stddef.h>
#include <stdint.h>

/* As zlib's crc32. */
uint32_t roce_crc(uint32_t crc, const uint8_t *data, size_t len);
/* The CRC is of what arrives at `to`, even if a guest changes the source. */
uint32_t roce_crc_copy(uint32_t crc, uint8_t *to, const uint8_t *from,
                       size_t len);

#endif
