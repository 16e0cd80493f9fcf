/*
 * Reading and writing the fields of network headers.
 *
 * The files of this folder use it. It has no state, and takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ROCE_FIELDS_H
#define ROCE_FIELDS_H

#include "hw/rdma/util/rdma_bytes.h"

#define ETHERTYPE_IPV4 0x0800
#define ETHERTYPE_IPV6 0x86dd
#define IP_PROTOCOL_UDP 17

/* Big-endian fields, through a cursor that moves past them. */
static inline uint64_t take(const uint8_t **cursor, size_t bytes)
{
    uint64_t value = 0;

    memcpy((uint8_t *)&value + sizeof(value) - bytes, *cursor, bytes);
    *cursor += bytes;
    return GUINT64_FROM_BE(value);
}

static inline uint32_t peek16(const uint8_t *at)
{
    return take(&at, 2);
}

static inline void put_bytes(uint8_t **cursor, const void *data, size_t bytes)
{
    memcpy(*cursor, data, bytes);
    *cursor += bytes;
}

static inline void put(uint8_t **cursor, size_t bytes, uint64_t value)
{
    value = GUINT64_TO_BE(value);
    put_bytes(cursor, (uint8_t *)&value + sizeof(value) - bytes, bytes);
}

static inline void poke16(uint8_t *at, uint32_t value)
{
    put(&at, 2, value);
}

/* The Internet checksum's sum (RFC 1071), added to an earlier one. */
static inline uint16_t sum_of(const uint8_t *at, size_t len, uint64_t sum)
{
    for (; len >= 4; len -= 4) {
        sum += take(&at, 4);
    }
    if (len) {
        sum += take(&at, len) << 8 * (4 - len);
    }
    while (sum >> 16) {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return sum;
}

/* Zero for a header that holds its own valid checksum. */
static inline uint16_t ipv4_checksum(const uint8_t *header)
{
    return ~sum_of(header, (size_t)(header[0] & 0xf) * 4, 0);
}

#endif
