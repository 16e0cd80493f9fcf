/*
 * UDP GSO frames, as a tap takes and gives them: one set of headers up to
 * UDP's, and then the payloads of several datagrams. All are of one size, but
 * for the last, and each has the next IPv4 identification.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "roce_offload.h"

#include "roce_fields.h"

#define NEEDS_CHECKSUM 1
#define CHECKSUM_VALID 2
#define GSO_NONE 0
#define GSO_UDP 5
#define UDP_CHECKSUM_OFFSET 6

/* Virtio 1.2, 5.1.6, in the host's byte order. */
typedef struct VirtioHeader {
    uint8_t flags;
    uint8_t gso_type;
    uint16_t header_len;
    uint16_t gso_size;
    uint16_t checksum_start;
    uint16_t checksum_offset;
} VirtioHeader;

G_STATIC_ASSERT(sizeof(VirtioHeader) == ROCE_VIRTIO_HEADER_BYTES);

static VirtioHeader header_of(const uint8_t *packet)
{
    VirtioHeader header;

    memcpy(&header, packet, sizeof(header));
    return header;
}

static bool is_ipv4(const uint8_t *ip)
{
    return peek16(ip - 2) == ETHERTYPE_IPV4;
}

static void set_lengths(uint8_t *ip, uint8_t *udp, size_t payload_bytes)
{
    size_t total = udp - ip + ROCE_UDP_BYTES + payload_bytes;

    poke16(udp + 4, ROCE_UDP_BYTES + payload_bytes);
    if (is_ipv4(ip)) {
        poke16(ip + 2, total);
        poke16(ip + 10, 0);
        poke16(ip + 10, ipv4_checksum(ip));
    } else {
        poke16(ip + 4, total - ROCE_IPV6_BYTES);
    }
}

void roce_encode_segment(RoceMaskedHeaders *first, uint32_t index,
                         const RocePacket *pkt, uint8_t *payload,
                         RdmaReader from)
{
    uint8_t *ip = first->bytes + ROCE_PSEUDO_HEADER_BYTES;
    size_t udp_bytes = ROCE_UDP_BYTES + roce_udp_payload_bytes(pkt);

    if (ip[0] >> 4 == 4) {
        poke16(ip + 2, ROCE_IPV4_BYTES + udp_bytes);
        poke16(ip + 4, index);
    } else {
        poke16(ip + 4, udp_bytes);
    }
    poke16(first->bytes + first->bth - 4, udp_bytes);
    roce_encode_transport(pkt, payload);
    roce_fill_after(first, payload - roce_transport_bytes(pkt), payload, from,
                    pkt->length);
}

void roce_seal_gso_frame(uint8_t *packet, size_t header_bytes, size_t len,
                         uint32_t segment_bytes)
{
    uint8_t *frame = packet + header_bytes;
    uint8_t *ip = frame + roce_network_offset(frame, len - header_bytes);
    size_t address_bytes = is_ipv4(ip) ? 8 : 32;
    uint8_t *udp = ip + (is_ipv4(ip) ? ROCE_IPV4_BYTES : ROCE_IPV6_BYTES);
    size_t udp_bytes = packet + len - udp;
    VirtioHeader header = {
        .flags = NEEDS_CHECKSUM,
        .gso_type = GSO_UDP,
        .header_len = udp + ROCE_UDP_BYTES - frame,
        .gso_size = segment_bytes,
        .checksum_start = udp - frame,
        .checksum_offset = UDP_CHECKSUM_OFFSET,
    };

    memcpy(packet, &header, sizeof(header));
    set_lengths(ip, udp, udp_bytes - ROCE_UDP_BYTES);
    /* Whoever finishes the checksum wants the pseudo-header's sum there. */
    poke16(udp + UDP_CHECKSUM_OFFSET, sum_of(udp - address_bytes, address_bytes,
                                             IP_PROTOCOL_UDP + udp_bytes));
}

bool roce_is_gso_frame(const uint8_t *packet, size_t header_bytes)
{
    return header_bytes && header_of(packet).gso_type == GSO_UDP;
}

bool roce_open_gso_frame(RoceSegments *segments, uint8_t *packet,
                         size_t header_bytes, size_t len)
{
    VirtioHeader header = header_of(packet);
    size_t network =
        roce_network_offset(packet + header_bytes, len - header_bytes);
    size_t ip = header_bytes + network;
    size_t udp = header_bytes + header.checksum_start;
    size_t payload = udp + ROCE_UDP_BYTES;

    if (!network || !header.gso_size || payload >= len ||
        payload > sizeof(segments->headers) || udp < ip + ROCE_IPV4_BYTES ||
        (is_ipv4(packet + ip) ? udp != ip + (size_t)(packet[ip] & 0xf) * 4 :
                                udp < ip + ROCE_IPV6_BYTES)) {
        return false;
    }
    segments->header_bytes = header_bytes;
    segments->ip = ip;
    segments->udp = udp;
    segments->segment_bytes = header.gso_size;
    segments->index = 0;
    segments->next = packet + payload;
    segments->end = packet + len;
    header.gso_type = GSO_NONE;
    header.gso_size = header.header_len = 0;
    memcpy(segments->headers, packet, payload);
    memcpy(segments->headers, &header, sizeof(header));
    return true;
}

uint8_t *roce_next_segment(RoceSegments *segments, size_t *len)
{
    size_t payload = segments->udp + ROCE_UDP_BYTES;
    size_t bytes =
        MIN(segments->segment_bytes, (size_t)(segments->end - segments->next));
    uint8_t *packet = segments->next - payload;
    uint8_t *ip = packet + segments->ip, *udp = packet + segments->udp;
    uint16_t without_length;

    if (!bytes) {
        return NULL;
    }
    memcpy(packet, segments->headers, payload);
    if (is_ipv4(ip)) {
        poke16(ip + 4, peek16(ip + 4) + segments->index++);
    }
    without_length = ~peek16(udp + 4);
    set_lengths(ip, udp, bytes);
    /* The new length, and the pseudo-header's sum. */
    poke16(udp + UDP_CHECKSUM_OFFSET, sum_of(udp + 4, 4, without_length));
    segments->next += bytes;
    *len = payload + bytes;
    return packet;
}

void roce_finish_checksum(uint8_t *packet, size_t header_bytes, size_t len)
{
    VirtioHeader header = header_of(packet);
    size_t start = header_bytes + header.checksum_start;
    uint16_t checksum;

    if (!(header.flags & NEEDS_CHECKSUM) || header.gso_type != GSO_NONE ||
        start + header.checksum_offset + sizeof(checksum) > len) {
        return;
    }
    checksum = ~sum_of(packet + start, len - start, 0);
    /* UDP takes 0 for "none". */
    poke16(packet + start + header.checksum_offset, checksum ?: 0xffff);
    header.flags = CHECKSUM_VALID;
    memcpy(packet, &header, sizeof(header));
}
