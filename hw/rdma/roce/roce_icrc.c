/*
 * RoCEv2's invariant CRC (IBA A17.3.3).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "roce_icrc.h"

#include "roce_crc.h"

void roce_mask_headers(RoceMaskedHeaders *masked, const uint8_t *ip)
{
    uint8_t *copy = masked->bytes + ROCE_PSEUDO_HEADER_BYTES, *end;

    memset(masked->bytes, 0xff, ROCE_PSEUDO_HEADER_BYTES);
    if (ip[0] >> 4 == 4) {
        end = mempcpy(copy, ip, ROCE_IPV4_BYTES + ROCE_UDP_BYTES);
        copy[1] = 0xff; /* type of service */
        copy[8] = 0xff; /* time to live */
        copy[10] = copy[11] = 0xff; /* checksum */
    } else {
        end = mempcpy(copy, ip, ROCE_IPV6_BYTES + ROCE_UDP_BYTES);
        copy[0] |= 0x0f; /* traffic class and flow label */
        copy[1] = copy[2] = copy[3] = 0xff;
        copy[7] = 0xff; /* hop limit */
    }
    end[-2] = end[-1] = 0xff; /* UDP's checksum */
    masked->bth = end - masked->bytes;
}

static uint32_t crc_up_to(RoceMaskedHeaders *masked, const uint8_t *bth,
                          const uint8_t *end)
{
    memcpy(masked->bytes + masked->bth, bth, ROCE_BTH_BYTES);
    masked->bytes[masked->bth + 4] = 0xff; /* the congestion bits */
    return roce_crc(roce_crc(0, masked->bytes, masked->bth + ROCE_BTH_BYTES),
                    bth + ROCE_BTH_BYTES, end - bth - ROCE_BTH_BYTES);
}

uint32_t roce_icrc(const uint8_t *ip, size_t len)
{
    RDMA_UNINITIALIZED RoceMaskedHeaders masked;

    roce_mask_headers(&masked, ip);
    return crc_up_to(&masked, ip + masked.bth - ROCE_PSEUDO_HEADER_BYTES,
                     ip + len);
}

void roce_fill_after(RoceMaskedHeaders *masked, const uint8_t *bth,
                     uint8_t *payload, RdmaReader from, size_t len)
{
    uint32_t icrc = crc_up_to(masked, bth, payload);
    size_t pad = -len % 4;

    for (size_t part; (part = len); payload += part, len -= part) {
        const uint8_t *bytes = rdma_reader_take(&from, &part);

        icrc = bytes == payload ? roce_crc(icrc, bytes, part) :
                                  roce_crc_copy(icrc, payload, bytes, part);
    }
    icrc = GUINT32_TO_LE(roce_crc(icrc, payload, pad));
    memcpy(payload + pad, &icrc, sizeof(icrc));
}
