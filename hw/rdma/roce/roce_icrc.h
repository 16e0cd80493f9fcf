/*
 * RoCEv2's invariant CRC (IBA A17.3.3).
 *
 * The files of this folder and the soft backend call it. It has no state, and
 * takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ROCE_ICRC_H
#define ROCE_ICRC_H

#include "hw/rdma/util/rdma_bytes.h"
#include "roce_ethernet.h"

#define ROCE_BTH_BYTES 12
#define ROCE_ICRC_BYTES 4

/* In place of InfiniBand's local route header. */
#define ROCE_PSEUDO_HEADER_BYTES 8

/* What the ICRC covers before the BTH, with room for the BTH. */
typedef struct RoceMaskedHeaders {
    uint8_t bytes[ROCE_PSEUDO_HEADER_BYTES + ROCE_IPV6_BYTES + ROCE_UDP_BYTES +
                  ROCE_BTH_BYTES];
    size_t bth;
} RoceMaskedHeaders;

void roce_mask_headers(RoceMaskedHeaders *masked, const uint8_t *ip);
/* As roce_fill_frame, for a segment, which has no headers of its own. */
void roce_fill_after(RoceMaskedHeaders *masked, const uint8_t *bth,
                     uint8_t *payload, RdmaReader from, size_t len);
/* The ICRC of the len bytes from an IP header up to the ICRC itself. */
uint32_t roce_icrc(const uint8_t *ip, size_t len);

#endif
