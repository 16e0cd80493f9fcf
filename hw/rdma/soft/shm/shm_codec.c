/*
 * Packets to and from the slots of a same-host ring.
 *
 * shm_ring.c calls it, with the lock of that end of the ring.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "shm_codec.h"

void rdma_soft_write_burst(FabricWriter *writer, const RocePacket *pkt,
                           uint8_t *place, bool zero_copy)
{
    FabricHeader *header = rdma_fabric_next_header(writer);

    if (pkt->kind == ROCE_COMPARE_SWAP) {
        memcpy(place, &pkt->compare, sizeof(pkt->compare));
    }
    header->opcode = roce_opcode_of(pkt);
    header->flags = (pkt->solicited ? FABRIC_SOLICITED : 0) |
                    (pkt->ack_request ? FABRIC_ACK_REQUEST : 0) |
                    (zero_copy ? FABRIC_ZERO_COPY : 0);
    header->syndrome = pkt->syndrome;
    header->revoked = 0;
    header->packets = pkt->packets;
    header->dest_qpn = pkt->dest_qpn;
    header->source_qpn = pkt->source_qpn;
    header->psn = pkt->psn & RDMA_PSN_MASK;
    header->msn = pkt->msn;
    header->length = pkt->length;
    header->imm_or_rkey = pkt->imm_or_rkey;
    header->key = pkt->kind == ROCE_DATAGRAM ? pkt->qkey : pkt->rkey;
    header->dma_length = pkt->dma_length;
    header->addr = pkt->addr;
    header->operand =
        pkt->kind == ROCE_ATOMIC_ACK ? pkt->original : pkt->swap_or_add;
    rdma_fabric_write(writer, pkt->length, zero_copy);
}

static uint64_t compare_of(const uint8_t *payload)
{
    uint64_t compare;

    rdma_copy_out(&compare, payload, sizeof(compare));
    return compare;
}

static void decode(const FabricReader *reader, const FabricHeader *header,
                   const uint8_t *payload, RocePacket *pkt)
{
    roce_set_opcode(pkt, header->opcode);
    pkt->solicited = header->flags & FABRIC_SOLICITED;
    pkt->ack_request = header->flags & FABRIC_ACK_REQUEST;
    pkt->syndrome = header->syndrome;
    pkt->pkey = RDMA_DEFAULT_PKEY;
    pkt->dest_qpn = header->dest_qpn & RDMA_QPN_MASK;
    pkt->source_qpn = header->source_qpn & RDMA_QPN_MASK;
    pkt->psn = header->psn & RDMA_PSN_MASK;
    pkt->msn = header->msn;
    pkt->imm_or_rkey = header->imm_or_rkey;
    pkt->qkey = pkt->rkey = header->key;
    pkt->dma_length = header->dma_length;
    pkt->addr = header->addr;
    pkt->swap_or_add = pkt->original = header->operand;
    pkt->compare = pkt->kind == ROCE_COMPARE_SWAP ? compare_of(payload) : 0;
    pkt->packets = header->packets;
    pkt->length = header->length;
    pkt->payload = (RdmaReader){ .at = payload, .left = header->length };
    if (header->flags & FABRIC_ZERO_COPY) {
        pkt->payload.revoked =
            &rdma_fabric_slot(reader->memory, reader->consumed)->header.revoked;
    }
    pkt->sgid = reader->route.sgid;
    pkt->dgid = reader->route.dgid;
    pkt->ip_header = NULL;
}

bool rdma_soft_peek_burst(FabricReader *reader, RocePacket *pkt)
{
    RDMA_UNINITIALIZED FabricHeader header;
    const uint8_t *payload = rdma_fabric_peek(reader, &header);

    if (payload) {
        decode(reader, &header, payload, pkt);
    }
    return payload;
}
