/*
 * Packets to and from the slots of a same-host ring.
 *
 * soft_peers.c calls it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_run_codec.h"

void rdma_soft_write_run(FabricWriter *writer, const RdmaRoute *route,
                         const RocePacket *pkt)
{
    FabricHeader header = {
        .opcode = roce_opcode_of(pkt),
        .flags = (pkt->solicited ? FABRIC_SOLICITED : 0) |
                 (pkt->ack_request ? FABRIC_ACK_REQUEST : 0),
        .syndrome = pkt->syndrome,
        .packets = pkt->packets,
        .dest_qpn = pkt->dest_qpn,
        .source_qpn = pkt->source_qpn,
        .psn = pkt->psn & RDMA_PSN_MASK,
        .msn = pkt->msn,
        .length = pkt->length,
        .imm_or_rkey = pkt->imm_or_rkey,
        .key = pkt->kind == ROCE_DATAGRAM ? pkt->qkey : pkt->rkey,
        .dma_length = pkt->dma_length,
        .addr = pkt->addr,
        .operand =
            pkt->kind == ROCE_ATOMIC_ACK ? pkt->original : pkt->swap_or_add,
    };

    if (pkt->kind == ROCE_COMPARE_SWAP && pkt->length <= FABRIC_INLINE_BYTES) {
        memcpy(rdma_fabric_payload(writer, route, sizeof(pkt->compare)),
               &pkt->compare, sizeof(pkt->compare));
    }
    rdma_fabric_write(writer, route, &header);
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
    pkt->compare = 0;
    if (pkt->kind == ROCE_COMPARE_SWAP) {
        rdma_fabric_copy_out(&pkt->compare, payload, sizeof(pkt->compare));
    }
    pkt->packets = header->packets;
    pkt->length = header->length;
    pkt->payload = (RdmaReader){ .at = payload, .left = header->length };
    pkt->sgid = reader->route.sgid;
    pkt->dgid = reader->route.dgid;
    pkt->ip_header = NULL;
}

bool rdma_soft_read_run(FabricReader *reader, RocePacket *pkt)
{
    RDMA_UNINITIALIZED FabricHeader header;
    const uint8_t *payload = rdma_fabric_read(reader, &header);

    if (payload) {
        decode(reader, &header, payload, pkt);
    }
    return payload;
}
