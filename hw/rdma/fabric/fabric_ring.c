/*
 * One direction of the same-host link: a ring in memory that two QEMUs share.
 *
 * The soft backend writes and reads it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fabric_ring.h"

#define CACHE_LINE_BYTES 64U
/* A run may need a route before it. */
#define SLOTS_PER_RUN 2
/* For the final ACKs of QPs that are being destroyed, which cannot wait. */
#define SPARE_SLOTS 16
#define PREFETCH_SLOTS 3

/* A payload is never split at the end of the data. */
static uint32_t next_data(const FabricWriter *writer)
{
    uint32_t left = FABRIC_DATA_BYTES - writer->data_head % FABRIC_DATA_BYTES;

    return writer->data_head + (left < FABRIC_RUN_BYTES ? left : 0);
}

static bool has_known_room(const FabricWriter *writer, bool ack)
{
    uint32_t slots = FABRIC_SLOTS - (writer->produced - writer->consumed);

    return ack ? slots >= SLOTS_PER_RUN :
                 slots >= SLOTS_PER_RUN + SPARE_SLOTS &&
                     next_data(writer) + FABRIC_RUN_BYTES - writer->data_tail <=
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
        writer->broken = true;
    } else if (consumed != writer->consumed) {
        writer->consumed = consumed;
        writer->data_tail = writer->data_ends[(consumed - 1) % FABRIC_SLOTS];
    }
    return has_known_room(writer, ack);
}

static FabricSlot *next_slot(const FabricWriter *writer)
{
    return &writer->memory->slots[writer->produced % FABRIC_SLOTS];
}

/* Taking a cache line from the reader is slow, so that starts early. */
static inline void prefetch_for_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* The reader watches the header's cache line, so it is written in one go. */
static inline void publish(FabricWriter *writer, const FabricHeader *header)
{
    const size_t skip = sizeof(header->stamp);
    FabricHeader *shared = &next_slot(writer)->header;
    const FabricSlot *later;

    writer->data_ends[writer->produced++ % FABRIC_SLOTS] = writer->data_head;
    memcpy((uint8_t *)shared + skip, (const uint8_t *)header + skip,
           sizeof(*header) - skip);
    __atomic_store_n(&shared->stamp, writer->produced, __ATOMIC_RELEASE);
    later = &writer->memory
                 ->slots[(writer->produced + PREFETCH_SLOTS) % FABRIC_SLOTS];
    prefetch_for_write(&later->header);
    prefetch_for_write(later->payload);
}

static void set_route(FabricWriter *writer, const RdmaRoute *route)
{
    FabricRoute *last = &writer->route;

    if (rdma_gid_equal(&last->dgid, &route->dgid) &&
        rdma_gid_equal(&last->sgid, &route->sgid) &&
        last->flow_label == route->flow_label &&
        last->hop_limit == route->hop_limit &&
        last->traffic_class == route->traffic_class) {
        return;
    }
    *last = (FabricRoute){ .sgid = route->sgid,
                           .dgid = route->dgid,
                           .flow_label = route->flow_label,
                           .hop_limit = route->hop_limit,
                           .traffic_class = route->traffic_class };
    next_slot(writer)->route = *last;
    publish(writer, &(FabricHeader){ .opcode = FABRIC_OPCODE_ROUTE });
}

uint8_t *rdma_fabric_payload(FabricWriter *writer, const RdmaRoute *route,
                             uint32_t length)
{
    if (length > FABRIC_INLINE_BYTES) {
        return writer->memory->data + next_data(writer) % FABRIC_DATA_BYTES;
    }
    set_route(writer, route);
    return next_slot(writer)->payload;
}

void rdma_fabric_write(FabricWriter *writer, const RdmaRoute *route,
                       FabricHeader *header)
{
    set_route(writer, route);
    if (header->length > FABRIC_INLINE_BYTES) {
        uint32_t start = next_data(writer);

        header->data_offset = start % FABRIC_DATA_BYTES;
        writer->data_head = start + ((header->length + CACHE_LINE_BYTES - 1) &
                                     -CACHE_LINE_BYTES);
    }
    publish(writer, header);
}

static void read_route(FabricReader *reader, const FabricSlot *slot)
{
    FabricRoute route;

    rdma_fabric_copy_out(&route, &slot->route, sizeof(route));
    reader->route = (RdmaRoute){ .sgid = route.sgid,
                                 .dgid = route.dgid,
                                 .flow_label = route.flow_label,
                                 .hop_limit = route.hop_limit,
                                 .traffic_class = route.traffic_class };
    reader->broken =
        rdma_gid_is_ipv4(&route.sgid) != rdma_gid_is_ipv4(&route.dgid);
}

static bool header_is_valid(const FabricHeader *header)
{
    return header->length <= FABRIC_RUN_BYTES && header->packets &&
           header->packets <= FABRIC_RUN_PACKETS &&
           header->data_offset <= FABRIC_DATA_BYTES - header->length;
}

const uint8_t *rdma_fabric_read(FabricReader *reader, FabricHeader *header)
{
    for (int i = 0; i < SLOTS_PER_RUN && rdma_fabric_is_readable(reader); i++) {
        const FabricSlot *slot =
            &reader->memory->slots[reader->consumed++ % FABRIC_SLOTS];

        __builtin_prefetch(slot->payload);
        rdma_fabric_copy_out(header, &slot->header, sizeof(*header));
        if (header->opcode == FABRIC_OPCODE_ROUTE) {
            read_route(reader, slot);
        } else if (!header_is_valid(header)) {
            reader->broken = true;
        } else if (header->length <= FABRIC_INLINE_BYTES) {
            return slot->payload;
        } else {
            reader->bytes += header->length;
            return reader->memory->data + header->data_offset;
        }
    }
    return NULL;
}
