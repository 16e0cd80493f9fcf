/*
 * Encoding and decoding RoCEv2 packets (IBA chapter 9 and annex A17).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "roce_wire.h"

#include "roce_fields.h"

#define IPV4_NO_OPTIONS 0x45
#define IPV4_DONT_FRAGMENT 0x4000
#define IPV4_FRAGMENT_MASK 0x3fff
#define UDP_FIRST_DYNAMIC_PORT 0xc000

#define BTH_SOLICITED 0x80
#define BTH_MIGRATED 0x40
#define BTH_PAD_SHIFT 4
#define BTH_VERSION_MASK 0x0f
#define BTH_ACK_REQUEST 0x80
#define BTH_BACKWARD_CONGESTION 0x40

/* The extended headers, in the order that they follow the BTH. */
enum {
    DETH = 1 << 0,
    RETH = 1 << 1,
    ATOMIC_ETH = 1 << 2,
    AETH = 1 << 3,
    ATOMIC_ACK_ETH = 1 << 4,
};

typedef struct OpcodeInfo {
    RoceKind kind;
    unsigned position;
    RdmaImmInv imm_inv;
    unsigned headers;
} OpcodeInfo;

#define PLAIN RDMA_NO_IMM_INV
#define IMMEDIATE RDMA_WITH_IMM
#define INVALIDATE RDMA_WITH_INV

#define OPCODES(X) \
    X(0x00, ROCE_SEND, ROCE_FIRST, PLAIN, 0) \
    X(0x01, ROCE_SEND, ROCE_MIDDLE, PLAIN, 0) \
    X(0x02, ROCE_SEND, ROCE_LAST, PLAIN, 0) \
    X(0x03, ROCE_SEND, ROCE_LAST, IMMEDIATE, 0) \
    X(0x04, ROCE_SEND, ROCE_ONLY, PLAIN, 0) \
    X(0x05, ROCE_SEND, ROCE_ONLY, IMMEDIATE, 0) \
    X(0x06, ROCE_WRITE, ROCE_FIRST, PLAIN, RETH) \
    X(0x07, ROCE_WRITE, ROCE_MIDDLE, PLAIN, 0) \
    X(0x08, ROCE_WRITE, ROCE_LAST, PLAIN, 0) \
    X(0x09, ROCE_WRITE, ROCE_LAST, IMMEDIATE, 0) \
    X(0x0a, ROCE_WRITE, ROCE_ONLY, PLAIN, RETH) \
    X(0x0b, ROCE_WRITE, ROCE_ONLY, IMMEDIATE, RETH) \
    X(0x0c, ROCE_READ_REQUEST, ROCE_ONLY, PLAIN, RETH) \
    X(0x0d, ROCE_READ_RESPONSE, ROCE_FIRST, PLAIN, AETH) \
    X(0x0e, ROCE_READ_RESPONSE, ROCE_MIDDLE, PLAIN, 0) \
    X(0x0f, ROCE_READ_RESPONSE, ROCE_LAST, PLAIN, AETH) \
    X(0x10, ROCE_READ_RESPONSE, ROCE_ONLY, PLAIN, AETH) \
    X(0x11, ROCE_ACK, ROCE_ONLY, PLAIN, AETH) \
    X(0x12, ROCE_ATOMIC_ACK, ROCE_ONLY, PLAIN, AETH | ATOMIC_ACK_ETH) \
    X(0x13, ROCE_COMPARE_SWAP, ROCE_ONLY, PLAIN, ATOMIC_ETH) \
    X(0x14, ROCE_FETCH_ADD, ROCE_ONLY, PLAIN, ATOMIC_ETH) \
    X(0x16, ROCE_SEND, ROCE_LAST, INVALIDATE, 0) \
    X(0x17, ROCE_SEND, ROCE_ONLY, INVALIDATE, 0) \
    X(0x20, ROCE_UC_SEND, ROCE_FIRST, PLAIN, 0) \
    X(0x21, ROCE_UC_SEND, ROCE_MIDDLE, PLAIN, 0) \
    X(0x22, ROCE_UC_SEND, ROCE_LAST, PLAIN, 0) \
    X(0x23, ROCE_UC_SEND, ROCE_LAST, IMMEDIATE, 0) \
    X(0x24, ROCE_UC_SEND, ROCE_ONLY, PLAIN, 0) \
    X(0x25, ROCE_UC_SEND, ROCE_ONLY, IMMEDIATE, 0) \
    X(0x26, ROCE_UC_WRITE, ROCE_FIRST, PLAIN, RETH) \
    X(0x27, ROCE_UC_WRITE, ROCE_MIDDLE, PLAIN, 0) \
    X(0x28, ROCE_UC_WRITE, ROCE_LAST, PLAIN, 0) \
    X(0x29, ROCE_UC_WRITE, ROCE_LAST, IMMEDIATE, 0) \
    X(0x2a, ROCE_UC_WRITE, ROCE_ONLY, PLAIN, RETH) \
    X(0x2b, ROCE_UC_WRITE, ROCE_ONLY, IMMEDIATE, RETH) \
    X(0x64, ROCE_DATAGRAM, ROCE_ONLY, PLAIN, DETH) \
    X(0x65, ROCE_DATAGRAM, ROCE_ONLY, IMMEDIATE, DETH) \
    X(0x81, ROCE_CNP, ROCE_ONLY, PLAIN, 0)

#define BY_OPCODE(opcode, kind, position, imm_inv, headers) \
    [opcode] = { kind, position, imm_inv, headers },
#define BY_MEANING(opcode, kind, position, imm_inv, headers) \
    [kind][position][imm_inv] = (opcode),

static const OpcodeInfo opcode_info[UINT8_MAX + 1] = { OPCODES(BY_OPCODE) };
static const uint8_t opcode_for[][ROCE_ONLY + 1][INVALIDATE + 1] = { OPCODES(
    BY_MEANING) };

uint8_t roce_opcode_of(const RocePacket *pkt)
{
    return opcode_for[pkt->kind][pkt->position][pkt->imm_inv];
}

void roce_set_opcode(RocePacket *pkt, uint8_t opcode)
{
    pkt->opcode = opcode;
    pkt->kind = opcode_info[opcode].kind;
    pkt->position = opcode_info[opcode].position;
    pkt->imm_inv = opcode_info[opcode].imm_inv;
}

bool roce_skip_packets(RocePacket *pkt, uint64_t count, uint32_t mtu)
{
    if (count >= pkt->packets || count * mtu >= pkt->length) {
        return false;
    }
    rdma_reader_skip(&pkt->payload, count * mtu);
    pkt->psn = (pkt->psn + count) & RDMA_PSN_MASK;
    pkt->packets -= count;
    pkt->length -= count * mtu;
    pkt->position &= ~ROCE_FIRST;
    return true;
}

uint32_t roce_burst_mtu(const RocePacket *pkt)
{
    uint32_t mtu = RDMA_MIN_MTU;

    while (mtu < RDMA_MAX_MTU && (uint64_t)mtu * pkt->packets < pkt->length) {
        mtu *= 2;
    }
    return mtu;
}

void roce_cut_burst(RocePacket *pkt, uint32_t bytes)
{
    uint32_t mtu = roce_burst_mtu(pkt), packets = MAX(bytes / mtu, 1);

    if (packets < pkt->packets && packets * mtu < pkt->length) {
        pkt->packets = packets;
        pkt->length = packets * mtu;
        pkt->position &= ~ROCE_LAST;
        pkt->imm_inv = RDMA_NO_IMM_INV;
        pkt->ack_request = pkt->solicited = false;
    }
}

static size_t transport_header_bytes(const OpcodeInfo *info)
{
    return ROCE_BTH_BYTES + (info->headers & DETH ? 8 : 0) +
           (info->headers & RETH ? 16 : 0) +
           (info->headers & ATOMIC_ETH ? 28 : 0) +
           (info->headers & AETH ? 4 : 0) +
           (info->headers & ATOMIC_ACK_ETH ? 8 : 0) +
           (info->imm_inv != PLAIN ? 4 : 0);
}

bool roce_recognise(const uint8_t *frame, size_t len, RocePacket *pkt)
{
    size_t offset = roce_network_offset(frame, len);
    size_t least = offset + ROCE_UDP_BYTES;
    const uint8_t *ip = frame + offset;

    if (!offset) {
        return false;
    }
    if (len >= least + ROCE_IPV4_BYTES && peek16(ip - 2) == ETHERTYPE_IPV4 &&
        ip[0] == IPV4_NO_OPTIONS && ip[9] == IP_PROTOCOL_UDP &&
        !(peek16(ip + 6) & IPV4_FRAGMENT_MASK) &&
        peek16(ip + ROCE_IPV4_BYTES + 2) == ROCE_UDP_PORT) {
        *pkt = (RocePacket){ .ip_header = ip };
        pkt->sgid = rdma_gid_from_ipv4(ip + 12);
        pkt->dgid = rdma_gid_from_ipv4(ip + 16);
        return true;
    }
    if (len >= least + ROCE_IPV6_BYTES && peek16(ip - 2) == ETHERTYPE_IPV6 &&
        ip[0] >> 4 == 6 && ip[6] == IP_PROTOCOL_UDP &&
        peek16(ip + ROCE_IPV6_BYTES + 2) == ROCE_UDP_PORT) {
        *pkt = (RocePacket){ .ip_header = ip };
        memcpy(&pkt->sgid, ip + 8, sizeof(pkt->sgid));
        memcpy(&pkt->dgid, ip + 24, sizeof(pkt->dgid));
        /* Later code would mistake IPv4-mapped addresses for IPv4. */
        return !rdma_gid_is_ipv4(&pkt->sgid) && !rdma_gid_is_ipv4(&pkt->dgid);
    }
    return false;
}

static void decode_extended_headers(const uint8_t *at, unsigned headers,
                                    RocePacket *pkt)
{
    if (headers & DETH) {
        pkt->qkey = take(&at, 4);
        pkt->source_qpn = take(&at, 4) & RDMA_QPN_MASK;
    }
    if (headers & (RETH | ATOMIC_ETH)) {
        pkt->addr = take(&at, 8);
        pkt->rkey = take(&at, 4);
    }
    if (headers & RETH) {
        pkt->dma_length = take(&at, 4);
    }
    if (headers & ATOMIC_ETH) {
        pkt->swap_or_add = take(&at, 8);
        pkt->compare = take(&at, 8);
    }
    if (headers & AETH) {
        pkt->syndrome = take(&at, 1);
        pkt->msn = take(&at, 3);
    }
    if (headers & ATOMIC_ACK_ETH) {
        pkt->original = take(&at, 8);
    }
    if (pkt->imm_inv == IMMEDIATE) {
        memcpy(&pkt->imm_or_rkey, at, 4);
    } else if (pkt->imm_inv == INVALIDATE) {
        pkt->imm_or_rkey = take(&at, 4);
    }
}

/* From the BTH up to the ICRC. */
static RoceVerdict decode_transport(const uint8_t *bth, size_t len,
                                    RocePacket *pkt)
{
    const OpcodeInfo *info = &opcode_info[bth[0]];
    size_t headers = transport_header_bytes(info);
    size_t pad = (bth[1] >> BTH_PAD_SHIFT) & 3;
    const uint8_t *at = bth + 2;

    if (bth[1] & BTH_VERSION_MASK || len % 4 || len < headers + pad) {
        return ROCE_MALFORMED;
    }
    roce_set_opcode(pkt, bth[0]);
    pkt->solicited = bth[1] & BTH_SOLICITED;
    pkt->pkey = take(&at, 2);
    pkt->dest_qpn = take(&at, 4) & RDMA_QPN_MASK;
    pkt->ack_request = take(&at, 1) & BTH_ACK_REQUEST;
    pkt->psn = take(&at, 3);
    decode_extended_headers(at, info->headers, pkt);
    pkt->length = len - headers - pad;
    pkt->payload = (RdmaReader){ .at = bth + headers, .left = pkt->length };
    pkt->packets = 1;
    return ROCE_VALID;
}

RoceVerdict roce_decode(const uint8_t *frame, size_t len, RocePacket *pkt)
{
    const uint8_t *ip = pkt->ip_header;
    bool ipv4 = rdma_gid_is_ipv4(&pkt->dgid);
    size_t ip_bytes = ipv4 ? ROCE_IPV4_BYTES : ROCE_IPV6_BYTES;
    size_t before_bth = ip_bytes + ROCE_UDP_BYTES;
    /* Short frames arrive padded, so the IP header says where this ends. */
    size_t total = ipv4 ? peek16(ip + 2) : ip_bytes + peek16(ip + 4);
    uint32_t icrc;

    if (total > len - (ip - frame) ||
        total < before_bth + ROCE_BTH_BYTES + ROCE_ICRC_BYTES ||
        peek16(ip + ip_bytes + 4) != total - ip_bytes ||
        (ipv4 && ipv4_checksum(ip))) {
        return ROCE_MALFORMED;
    }
    total -= ROCE_ICRC_BYTES;
    memcpy(&icrc, ip + total, sizeof(icrc));
    if (GUINT32_FROM_LE(icrc) != roce_icrc(ip, total)) {
        return ROCE_BAD_ICRC;
    }
    return decode_transport(ip + before_bth, total - before_bth, pkt);
}

static void encode_ipv4(uint8_t **at, const RdmaRoute *route, size_t udp_bytes)
{
    uint8_t *header = *at, *checksum = header + 10;

    put(at, 1, IPV4_NO_OPTIONS);
    put(at, 1, route->traffic_class);
    put(at, 2, ROCE_IPV4_BYTES + udp_bytes);
    put(at, 4, IPV4_DONT_FRAGMENT);
    put(at, 1, route->hop_limit);
    put(at, 1, IP_PROTOCOL_UDP);
    put(at, 2, 0);
    put_bytes(at, route->sgid.raw + RDMA_GID_IPV4_OFFSET, 4);
    put_bytes(at, route->dgid.raw + RDMA_GID_IPV4_OFFSET, 4);
    put(&checksum, 2, ipv4_checksum(header));
}

static void encode_ipv6(uint8_t **at, const RdmaRoute *route, size_t udp_bytes)
{
    put(at, 4,
        6U << 28 | route->traffic_class << 20 |
            (route->flow_label & RDMA_FLOW_LABEL_MASK));
    put(at, 2, udp_bytes);
    put(at, 1, IP_PROTOCOL_UDP);
    put(at, 1, route->hop_limit);
    put_bytes(at, &route->sgid, sizeof(route->sgid));
    put_bytes(at, &route->dgid, sizeof(route->dgid));
}

/* Steady for a connection, so that multipath networks keep it in order. */
static uint16_t source_port(const RocePacket *pkt, const RdmaRoute *route)
{
    uint32_t flow = route->flow_label ? route->flow_label :
                                        pkt->source_qpn * 31 + pkt->dest_qpn;

    return (uint16_t)(UDP_FIRST_DYNAMIC_PORT | (flow ^ flow >> 14));
}

void roce_encode_transport(const RocePacket *pkt, uint8_t *payload)
{
    unsigned headers = opcode_info[pkt->opcode].headers;
    uint8_t *at = payload - transport_header_bytes(&opcode_info[pkt->opcode]);

    memset(payload + pkt->length, 0, 4);
    put(&at, 1, pkt->opcode);
    put(&at, 1,
        (pkt->solicited ? BTH_SOLICITED : 0) | BTH_MIGRATED |
            -pkt->length % 4 << BTH_PAD_SHIFT);
    put(&at, 2, RDMA_DEFAULT_PKEY);
    put(&at, 1, pkt->kind == ROCE_CNP ? BTH_BACKWARD_CONGESTION : 0);
    put(&at, 3, pkt->dest_qpn);
    put(&at, 1, pkt->ack_request ? BTH_ACK_REQUEST : 0);
    put(&at, 3, pkt->psn);
    if (headers & DETH) {
        put(&at, 4, pkt->qkey);
        put(&at, 4, pkt->source_qpn);
    }
    if (headers & (RETH | ATOMIC_ETH)) {
        put(&at, 8, pkt->addr);
        put(&at, 4, pkt->rkey);
    }
    if (headers & RETH) {
        put(&at, 4, pkt->dma_length);
    }
    if (headers & ATOMIC_ETH) {
        put(&at, 8, pkt->swap_or_add);
        put(&at, 8, pkt->compare);
    }
    if (headers & AETH) {
        put(&at, 1, pkt->syndrome);
        put(&at, 3, pkt->msn);
    }
    if (headers & ATOMIC_ACK_ETH) {
        put(&at, 8, pkt->original);
    }
    if (pkt->imm_inv == IMMEDIATE) {
        put_bytes(&at, &pkt->imm_or_rkey, 4);
    } else if (pkt->imm_inv == INVALIDATE) {
        put(&at, 4, pkt->imm_or_rkey);
    }
}

size_t roce_transport_bytes(const RocePacket *pkt)
{
    return transport_header_bytes(&opcode_info[roce_opcode_of(pkt)]);
}

size_t roce_udp_payload_bytes(const RocePacket *pkt)
{
    return roce_transport_bytes(pkt) + pkt->length + -pkt->length % 4 +
           ROCE_ICRC_BYTES;
}

size_t roce_header_bytes(const RocePacket *pkt, const RdmaRoute *route,
                         const RoceInterface *from)
{
    return ROCE_ETHERNET_BYTES + from->tag_count * ROCE_TAG_BYTES +
           (rdma_gid_is_ipv4(&route->dgid) ? ROCE_IPV4_BYTES :
                                             ROCE_IPV6_BYTES) +
           ROCE_UDP_BYTES + roce_transport_bytes(pkt);
}

void roce_encode_ip(const RocePacket *pkt, const RdmaRoute *route,
                    uint8_t *header)
{
    (rdma_gid_is_ipv4(&route->dgid) ? encode_ipv4 : encode_ipv6)(
        &header, route, ROCE_UDP_BYTES + roce_udp_payload_bytes(pkt));
}

uint8_t *roce_encode(RocePacket *pkt, const RdmaRoute *route,
                     const RoceInterface *from, uint8_t *payload, size_t *len)
{
    uint8_t opcode = roce_opcode_of(pkt);
    bool ipv4 = rdma_gid_is_ipv4(&route->dgid);
    size_t udp_bytes = ROCE_UDP_BYTES + roce_udp_payload_bytes(pkt);
    uint8_t *frame = payload - roce_header_bytes(pkt, route, from);
    uint8_t *at = frame;

    pkt->opcode = opcode;
    pkt->pkey = RDMA_DEFAULT_PKEY;
    pkt->psn &= RDMA_PSN_MASK;
    pkt->payload = (RdmaReader){ .at = payload, .left = pkt->length };
    pkt->packets = 1;
    pkt->sgid = route->sgid;
    pkt->dgid = route->dgid;

    put_bytes(&at, route->dmac, RDMA_MAC_BYTES);
    put_bytes(&at, from->mac, RDMA_MAC_BYTES);
    for (unsigned i = 0; i < from->tag_count; i++) {
        put(&at, ROCE_TAG_BYTES, from->tags[i]);
    }
    put(&at, 2, ipv4 ? ETHERTYPE_IPV4 : ETHERTYPE_IPV6);
    pkt->ip_header = at;
    (ipv4 ? encode_ipv4 : encode_ipv6)(&at, route, udp_bytes);
    *len = at - frame + udp_bytes;
    put(&at, 2, source_port(pkt, route));
    put(&at, 2, ROCE_UDP_PORT);
    put(&at, 2, udp_bytes);
    put(&at, 2, 0); /* no checksum, over IPv6 too: the ICRC covers it */
    roce_encode_transport(pkt, payload);
    return frame;
}

void roce_fill_frame(const RocePacket *pkt, uint8_t *payload, RdmaReader from)
{
    RDMA_UNINITIALIZED RoceMaskedHeaders masked;

    roce_mask_headers(&masked, pkt->ip_header);
    roce_fill_after(&masked,
                    pkt->ip_header + masked.bth - ROCE_PSEUDO_HEADER_BYTES,
                    payload, from, pkt->length);
}
