/*
 * RoCEv2's invariant CRC (IBA A17.3.3), with ISA-L or else zlib.
 *
 * roce_wire.c calls it. It has no state, and takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "roce_wire.h"

#ifdef CONFIG_ISAL
#include <isa-l/crc.h>
#else
#include <zlib.h>
#endif

/* In place of InfiniBand's local route header. */
#define PSEUDO_HEADER_BYTES 8

static uint32_t crc_update(uint32_t crc, const uint8_t *data, size_t len)
{
#ifdef CONFIG_ISAL
    return crc32_gzip_refl(crc, data, len);
#else
    return (uint32_t)crc32_z(crc, data, len);
#endif
}

uint32_t roce_icrc(const uint8_t *ip, size_t len)
{
    uint8_t masked[PSEUDO_HEADER_BYTES + ROCE_IPV6_BYTES + ROCE_UDP_BYTES +
                   ROCE_BTH_BYTES];
    bool ipv4 = ip[0] >> 4 == 4;
    size_t ip_bytes = ipv4 ? ROCE_IPV4_BYTES : ROCE_IPV6_BYTES;
    size_t headers = ip_bytes + ROCE_UDP_BYTES + ROCE_BTH_BYTES;
    uint8_t *copy = masked + PSEUDO_HEADER_BYTES;
    uint8_t *udp = copy + ip_bytes;

    memset(masked, 0xff, PSEUDO_HEADER_BYTES);
    memcpy(copy, ip, headers);
    if (ipv4) {
        copy[1] = 0xff; /* type of service */
        copy[8] = 0xff; /* time to live */
        copy[10] = copy[11] = 0xff; /* checksum */
    } else {
        copy[0] |= 0x0f; /* traffic class and flow label */
        copy[1] = copy[2] = copy[3] = 0xff;
        copy[7] = 0xff; /* hop limit */
    }
    udp[6] = udp[7] = 0xff; /* checksum */
    udp[ROCE_UDP_BYTES + 4] = 0xff; /* the BTH's congestion bits */

    return crc_update(crc_update(0, masked, PSEUDO_HEADER_BYTES + headers),
                      ip + headers, len - headers);
}
