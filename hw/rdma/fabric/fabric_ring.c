/*
 * One direction of the same-host link: a ring in memory that two QEMUs share.
 *
 * The soft backend uses it. One thread at a time may write, and one read; any
 * may ask whether it is readable.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fabric_ring.h"

#define CACHE_LINE_BYTES 64U
/* A burst may need a route before it. */
#define SLOTS_PER_BURST 2
/* For the final ACKs of QPs that are being destroyed, which cannot wait. */
#define SPARE_SLOTS 16
#define PREFETCH_SLOTS 3

/* A payload is never split at the end of the data. */
static uint32_t next_data(const FabricWriter *writer)
{
    uint32_t left = FABRIC_DATA_BYTES - writer->data_head % FABRIC_DATA_BYTES;

    return writer->data_head + (left < FABRIC_BURST_BYTES ? left : 0);
}

static bool has_known_room(const FabricWriter *writer, bool ack)
{
    uint32_t slots = FABRIC_SLOTS - (writer->produced - writer->consumed);

    return ack ?
               slots >= SLOTS_PER_BURST :
               slots >= SLOTS_PER_BURST + SPARE_SLOTS &&
                   next_data(writer) + FABRIC_BURST_BYTES - writer->data_tail <=
                       FABRIC_DATA_BYTES;
}

bool rdma_fabric_has_room(FabricWriter *writer, bool ack)
{
    uint32_t consumed;

    if (has_known_room(writer, ack)) {
        return true;
    }
    consumed = __atomic_load_n(&writer->memory->consumed, __ATOMIC_ACQUIRE);
    if (consumed - writer->consumed > writer->produced - writer->consumed) {
        RDMA_STORE(writer->broken, true);
    } else if (consumed != writer->consumed) {
        RDMA_STORE(writer->consumed, consumed);
        writer->data_tail = writer->data_ends[(consumed - 1) % FABRIC_SLOTS];
    }
    return has_known_room(writer, ack);
}

static FabricSlot *next_slot(const FabricWriter *writer)
{
    return rdma_fabric_slot(writer->memory, writer->produced);
}

/* Taking a cache line from the reader is slow, so the writer starts early. */
static inline void prefetch_for_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

static inline void publish(FabricWriter *writer)
{
    FabricHeader *header = rdma_fabric_next_header(writer);
    uint32_t produced = writer->produced;
    const FabricSlot *later =
        rdma_fabric_slot(writer->memory, produced + 1 + PREFETCH_SLOTS);

    writer->data_ends[produced % FABRIC_SLOTS] = writer->data_head;
    __atomic_store_n(&header->stamp, produced + 1, __ATOMIC_RELEASE);
    /* The other ring's bursts may now name this slot as coming first. */
    __atomic_store_n(&writer->produced, produced + 1, __ATOMIC_RELEASE);
    prefetch_for_write(&later->header);
    prefetch_for_write(later->payload);
}

static bool has_route(const FabricWriter *writer, const RdmaRoute *route)
{
    const FabricRoute *last = &writer->route;

    return rdma_gid_equal(&last->dgid, &route->dgid) &&
           rdma_gid_equal(&last->sgid, &route->sgid) &&
           last->flow_label == route->flow_label &&
           last->hop_limit == route->hop_limit &&
           last->traffic_class == route->traffic_class;
}

static RDMA_APART void write_route(FabricWriter *writer, const RdmaRoute *route)
{
    FabricRoute *last = &writer->route;

    *last = (FabricRoute){ .sgid = route->sgid,
                           .dgid = route->dgid,
                           .flow_label = route->flow_label,
                           .hop_limit = route->hop_limit,
                           .traffic_class = route->traffic_class };
    next_slot(writer)->route = *last;
    rdma_fabric_next_header(writer)->opcode = FABRIC_OPCODE_ROUTE;
    publish(writer);
}

void rdma_fabric_set_route(FabricWriter *writer, const RdmaRoute *route)
{
    if (!has_route(writer, route)) {
        write_route(writer, route);
    }
}

uint8_t *rdma_fabric_place(const FabricWriter *writer, uint32_t length)
{
    return length > FABRIC_INLINE_BYTES ?
               writer->memory->data + next_data(writer) % FABRIC_DATA_BYTES :
               next_slot(writer)->payload;
}

void rdma_fabric_write(FabricWriter *writer, uint32_t length, bool zero_copy)
{
    uint32_t start = 0;

    if (length > FABRIC_INLINE_BYTES) {
        uint32_t bytes = zero_copy ? length / FABRIC_ZERO_COPY_SHARE : length;

        start = next_data(writer);
        writer->data_head =
            start + ((bytes + CACHE_LINE_BYTES - 1) & -CACHE_LINE_BYTES);
    }
    rdma_fabric_next_header(writer)->data_offset = start % FABRIC_DATA_BYTES;
    publish(writer);
}

static RDMA_APART void read_route(FabricReader *reader, const FabricSlot *slot)
{
    FabricRoute route;

    rdma_copy_out(&route, &slot->route, sizeof(route));
    reader->route = (RdmaRoute){ .sgid = route.sgid,
                                 .dgid = route.dgid,
                                 .flow_label = route.flow_label,
                                 .hop_limit = route.hop_limit,
                                 .traffic_class = route.traffic_class };
    RDMA_SET(reader->broken, !rdma_route_is_of_one_family(&reader->route));
}

static bool header_is_valid(const FabricHeader *header)
{
    return header->length <= FABRIC_BURST_BYTES && header->packets &&
           header->packets <= FABRIC_BURST_PACKETS &&
           header->data_offset <= FABRIC_DATA_BYTES - header->length &&
           (!(header->flags & FABRIC_ZERO_COPY) ||
            header->length >= FABRIC_ZERO_COPY_MIN_BYTES);
}

static const FabricSlot *copy_header(const FabricReader *reader,
                                     FabricHeader *header)
{
    const FabricSlot *slot = rdma_fabric_slot(reader->memory, reader->consumed);

    if (!rdma_fabric_is_readable(reader)) {
        return NULL;
    }
    __builtin_prefetch(slot->payload);
    rdma_copy_out(header, &slot->header, sizeof(*header));
    return slot;
}

static const uint8_t *payload_of(FabricReader *reader, const FabricSlot *slot,
                                 const FabricHeader *header)
{
    if (!slot || header->opcode == FABRIC_OPCODE_ROUTE) {
        return NULL;
    }
    if (!header_is_valid(header)) {
        RDMA_STORE(reader->broken, true);
        return NULL;
    }
    return header->length <= FABRIC_INLINE_BYTES ?
               slot->payload :
               reader->memory->data + header->data_offset;
}

const uint8_t *rdma_fabric_peek_on_route(FabricReader *reader,
                                         FabricHeader *header)
{
    const FabricSlot *slot = copy_header(reader, header);

    /* The writer is ahead, so it has probably finished with later slots too. */
    if (slot) {
        const FabricSlot *later =
            rdma_fabric_slot(reader->memory, reader->consumed + PREFETCH_SLOTS);

        __builtin_prefetch(&later->header);
        __builtin_prefetch(later->payload);
    }
    return payload_of(reader, slot, header);
}

const uint8_t *rdma_fabric_peek(FabricReader *reader, FabricHeader *header)
{
    const FabricSlot *slot = copy_header(reader, header);

    if (slot && header->opcode == FABRIC_OPCODE_ROUTE) {
        read_route(reader, slot);
        rdma_fabric_consume(reader);
        slot = copy_header(reader, header);
    }
    return payload_of(reader, slot, header);
}
