/*
 * UDP GSO frames, as a tap takes and gives them: one set of headers up to
 * UDP's, and then the payloads of several datagrams. All are of one size, but
 * for the last, and each has the next IPv4 identification.
 *
 * The soft backend and the server's switch call it. It has no state, and takes
 * no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ROCE_OFFLOAD_H
#define ROCE_OFFLOAD_H

#include "roce_wire.h"

/* The kernel's limits. */
#define ROCE_MAX_SEGMENTS 64U
#define ROCE_MAX_GSO_BYTES 65535U

/* Each function's packet starts with a virtio-net header of at least this. */
#define ROCE_VIRTIO_HEADER_BYTES 10

/*
 * Builds a packet from its BTH to its ICRC, which covers the headers that it
 * will have once it is cut out. Otherwise as roce_fill_frame.
 */
void roce_encode_segment(RoceMaskedHeaders *first, uint32_t index,
                         const RocePacket *pkt, uint8_t *payload,
                         RdmaReader from);
/* Makes a frame's headers cover the segments that have been put after it. */
void roce_seal_gso_frame(uint8_t *packet, size_t header_bytes, size_t len,
                         uint32_t segment_bytes);

typedef struct RoceSegments {
    uint8_t headers[256];
    size_t header_bytes; /* the virtio-net header's */
    size_t ip; /* offsets in a packet */
    size_t udp;
    size_t segment_bytes;
    uint32_t index;
    uint8_t *next;
    uint8_t *end;
} RoceSegments;

/* This one also takes a packet with no header. */
bool roce_is_gso_frame(const uint8_t *packet, size_t header_bytes);
/* Returns false if the frame is malformed. */
bool roce_open_gso_frame(RoceSegments *segments, uint8_t *packet,
                         size_t header_bytes, size_t len);
/* Makes the next packet in place, over the last one. NULL at the end. */
uint8_t *roce_next_segment(RoceSegments *segments, size_t *len);
/* Finishes a checksum that the sender has offloaded, unless in a GSO frame. */
void roce_finish_checksum(uint8_t *packet, size_t header_bytes, size_t len);

#endif
