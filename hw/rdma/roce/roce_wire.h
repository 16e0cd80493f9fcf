/*
 * Encoding and decoding RoCEv2 packets (IBA chapter 9 and annex A17).
 *
 * Both backends call it. It has no state, and takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ROCE_WIRE_H
#define ROCE_WIRE_H

#include "hw/rdma/core/rdma_types.h"
#include "roce_icrc.h"

#define ROCE_UDP_PORT 4791
/* What roce_encode needs before and after the payload. */
#define ROCE_HEADROOM 128
#define ROCE_TAILROOM 8

typedef enum RoceKind {
    ROCE_UNSUPPORTED,
    ROCE_SEND,
    ROCE_WRITE,
    ROCE_READ_REQUEST,
    ROCE_COMPARE_SWAP,
    ROCE_FETCH_ADD,
    ROCE_READ_RESPONSE,
    ROCE_ACK,
    ROCE_ATOMIC_ACK,
    ROCE_DATAGRAM,
    ROCE_CNP,
    ROCE_UC_SEND,
    ROCE_UC_WRITE,
    ROCE_KINDS,
} RoceKind;

/* A packet's place in its message. */
enum {
    ROCE_MIDDLE = 0,
    ROCE_FIRST = 1 << 0,
    ROCE_LAST = 1 << 1,
    ROCE_ONLY = ROCE_FIRST | ROCE_LAST,
};

/* AETH syndromes (IBA 9.7.5.2). */
enum {
    ROCE_SYNDROME_TYPE = 0x60,
    ROCE_SYNDROME_VALUE = 0x1f,
    ROCE_TYPE_ACK = 0x00,
    ROCE_TYPE_RNR = 0x20,
    ROCE_TYPE_NAK = 0x60,
    ROCE_ACK_NO_CREDITS = 0x1f, /* "I do not count credits" */
    ROCE_NAK_SEQUENCE = 0x60,
    ROCE_NAK_INVALID_REQUEST = 0x61,
    ROCE_NAK_ACCESS = 0x62,
    ROCE_NAK_OPERATION = 0x63,
};

/* The low bits of the traffic class (RFC 3168). */
enum {
    ROCE_ECN_CAPABLE = 2,
    ROCE_ECN_CONGESTED = 3,
};

static inline unsigned roce_ecn_of(const uint8_t *ip_header)
{
    return (ip_header[0] >> 4 == 4 ? ip_header[1] : ip_header[1] >> 4) &
           ROCE_ECN_CONGESTED;
}

/* A packet in host order. Which fields count depends on its kind. */
typedef struct RocePacket {
    RoceKind kind;
    unsigned position;
    RdmaImmInv imm_inv;
    uint8_t opcode; /* the three above, as on the wire */
    bool solicited;
    bool ack_request;
    uint8_t syndrome;
    uint16_t pkey;
    bool ack_by_word; /* only on the same-host link */
    uint32_t dest_qpn;
    uint32_t psn;
    uint32_t msn;
    uint32_t imm_or_rkey;
    uint32_t qkey;
    uint32_t source_qpn;
    uint32_t rkey;
    uint32_t dma_length;
    uint64_t addr;
    uint64_t compare;
    uint64_t swap_or_add;
    uint64_t original;

    RdmaReader payload;
    uint32_t length;
    /* Off the wire, a burst of full packets can go as one longer packet. */
    uint32_t packets;

    RdmaGid sgid;
    RdmaGid dgid;
    const uint8_t *ip_header;
} RocePacket;

typedef enum RoceVerdict {
    ROCE_VALID,
    ROCE_MALFORMED,
    ROCE_BAD_ICRC,
} RoceVerdict;

uint8_t roce_opcode_of(const RocePacket *pkt);
void roce_set_opcode(RocePacket *pkt, uint8_t opcode);
/* Drops a burst's first packets. Returns false unless some would remain. */
bool roce_skip_packets(RocePacket *pkt, uint64_t count, uint32_t mtu);

/* Keeps a burst's first packets: at most `bytes`, but at least one packet. */
void roce_cut_burst(RocePacket *pkt, uint32_t bytes);
/* The path MTU that a burst of several packets must have. */
uint32_t roce_burst_mtu(const RocePacket *pkt);

/* Whether a frame is RoCEv2's. If so, clears pkt and sets its addresses. */
bool roce_recognise(const uint8_t *frame, size_t len, RocePacket *pkt);
/* Checks and decodes the rest of a recognised frame. */
RoceVerdict roce_decode(const uint8_t *frame, size_t len, RocePacket *pkt);

/*
 * Builds a frame around the pkt->length bytes at payload, and returns its
 * start. Afterwards pkt is what decoding that frame would give. The ICRC is
 * left to roce_fill_frame.
 */
uint8_t *roce_encode(RocePacket *pkt, const RdmaRoute *route,
                     const RoceInterface *from, uint8_t *payload, size_t *len);
/* The bytes that roce_encode puts before the payload. */
size_t roce_header_bytes(const RocePacket *pkt, const RdmaRoute *route,
                         const RoceInterface *from);
/* The bytes from the BTH to the payload. */
size_t roce_transport_bytes(const RocePacket *pkt);
/* From the BTH to the end of the ICRC. */
size_t roce_udp_payload_bytes(const RocePacket *pkt);
/* Only the headers from the BTH on, and the padding. */
void roce_encode_transport(const RocePacket *pkt, uint8_t *payload);
/* Only the IP header that such a frame would have. */
void roce_encode_ip(const RocePacket *pkt, const RdmaRoute *route,
                    uint8_t *header);
/* Sets the ICRC as it copies the payload into place, unless it is there. */
void roce_fill_frame(const RocePacket *pkt, uint8_t *payload, RdmaReader from);

/* Whether an opcode is in the reliable connection's range, known or not. */
static inline bool roce_opcode_is_rc(uint8_t opcode)
{
    return opcode < 0x20;
}

static inline bool roce_kind_is_uc(RoceKind kind)
{
    return kind >= ROCE_UC_SEND;
}

/*
 * Inside the device a sequence number has 64 bits and never wraps. This gives
 * the one with this PSN that is nearest to another.
 */
static inline uint64_t roce_unwrap_psn(uint32_t psn, uint64_t near)
{
    const uint64_t half = (RDMA_PSN_MASK + 1) / 2;

    return near + ((psn - near + half) & RDMA_PSN_MASK) - half;
}

/* Starts one lap in, so that older numbers stay positive. */
static inline uint64_t roce_first_sequence(uint32_t psn)
{
    return (uint64_t)psn + RDMA_PSN_MASK + 1;
}

static inline uint32_t roce_packet_count(uint64_t length, uint32_t mtu)
{
    return length ? (uint32_t)((length + mtu - 1) / mtu) : 1;
}

static inline unsigned roce_position(bool first, bool last)
{
    return (first ? ROCE_FIRST : 0) | (last ? ROCE_LAST : 0);
}

#endif
