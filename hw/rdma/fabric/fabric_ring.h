/*
 * One direction of the same-host link: a ring in memory that two QEMUs share.
 *
 * This layout is a protocol between releases. The other end can write any of it
 * at any time, so each end keeps its own indices, and copies a header before
 * use. Slots and bulk data are apart, so that no payload can pass for a slot's
 * stamp.
 *
 * The soft backend writes and reads it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_RING_H
#define FABRIC_RING_H

#include "hw/rdma/util/rdma_bytes.h"
#include "hw/rdma/util/rdma_route.h"

#define FABRIC_SLOTS 1024U
#define FABRIC_INLINE_BYTES 64U
#define FABRIC_RUN_BYTES (64U * 1024)
/* At the smallest MTU. */
#define FABRIC_RUN_PACKETS (FABRIC_RUN_BYTES / 256)
#define FABRIC_DATA_BYTES (8 * FABRIC_RUN_BYTES)
/* Processors fetch cache lines in pairs. */
#define FABRIC_OWN_CACHE_LINES __attribute__((aligned(128)))

/* No RoCE packet has this opcode. The slot holds the route of those after it.
 */
#define FABRIC_OPCODE_ROUTE 0xff
#define FABRIC_SOLICITED 1
#define FABRIC_ACK_REQUEST 2

/* A run of packets with consecutive PSNs, as one packet that is longer. */
typedef struct FabricHeader {
    uint32_t stamp; /* one more than the slots before it; written last */
    uint8_t opcode;
    uint8_t flags;
    uint8_t syndrome;
    uint8_t unused;
    uint32_t packets;
    uint32_t dest_qpn;
    uint32_t source_qpn;
    uint32_t psn;
    uint32_t msn;
    uint32_t length;
    uint32_t data_offset; /* of a payload that is too long for the slot */
    uint32_t imm_or_rkey;
    uint32_t key; /* the R_Key or Q_Key */
    uint32_t dma_length;
    uint64_t addr;
    uint64_t operand; /* to swap or add, or the original value */
} FabricHeader;

typedef struct FabricRoute {
    RdmaGid sgid;
    RdmaGid dgid;
    uint32_t flow_label;
    uint8_t hop_limit;
    uint8_t traffic_class;
    uint8_t unused[2];
} FabricRoute;

typedef struct FabricSlot {
    FabricHeader header;
    union {
        uint8_t payload[FABRIC_INLINE_BYTES];
        uint64_t compare;
        FabricRoute route;
    };
} FabricSlot;

typedef struct FabricMemory {
    uint32_t consumed FABRIC_OWN_CACHE_LINES;
    /* An end sets its own before it sleeps. The other clears it, and notifies.
     */
    uint32_t reader_asleep FABRIC_OWN_CACHE_LINES;
    uint32_t writer_asleep FABRIC_OWN_CACHE_LINES;
    FabricSlot slots[FABRIC_SLOTS] __attribute__((aligned(4096)));
    uint8_t data[FABRIC_DATA_BYTES];
} FabricMemory;

G_STATIC_ASSERT(sizeof(FabricHeader) == 64 && sizeof(FabricSlot) == 128);
G_STATIC_ASSERT(sizeof(FabricMemory) == 659456);

typedef struct FabricWriter {
    FabricMemory *memory;
    uint32_t produced;
    uint32_t consumed; /* as last read */
    uint32_t data_head;
    uint32_t data_tail;
    bool broken;
    FabricRoute route;
    uint32_t data_ends[FABRIC_SLOTS];
} FabricWriter;

typedef struct FabricReader {
    FabricMemory *memory;
    uint32_t consumed;
    uint32_t bytes; /* of payloads outside the slots, so far */
    bool broken;
    RdmaRoute route;
} FabricReader;

/* For a run of any length; or with `ack`, for one that has no payload. */
bool rdma_fabric_has_room(FabricWriter *writer, bool ack);
/* Where the next run's payload goes. The route is the one it will have. */
uint8_t *rdma_fabric_payload(FabricWriter *writer, const RdmaRoute *route,
                             uint32_t length);
/* Sets the header's stamp and data_offset. A payload is in place already. */
void rdma_fabric_write(FabricWriter *writer, const RdmaRoute *route,
                       FabricHeader *header);

/* The compiler must not read the shared original in place of the copy. */
static inline void rdma_fabric_copy_out(void *to, const void *from, size_t len)
{
    memcpy(to, from, len);
    __asm__ volatile("" : : "r"(to) : "memory");
}

/* The word that changes when the next slot is written. */
static inline uint32_t *rdma_fabric_next_stamp(const FabricReader *reader)
{
    return &reader->memory->slots[reader->consumed % FABRIC_SLOTS].header.stamp;
}

static inline bool rdma_fabric_is_readable(const FabricReader *reader)
{
    /* Pairs with the writer's store of the stamp. */
    return __atomic_load_n(rdma_fabric_next_stamp(reader), __ATOMIC_ACQUIRE) ==
               reader->consumed + 1 &&
           !reader->broken;
}

/*
 * Copies and checks the next run's header. Returns its payload, which is in the
 * ring until rdma_fabric_release; or NULL if there is no run.
 */
const uint8_t *rdma_fabric_read(FabricReader *reader, FabricHeader *header);

static inline void rdma_fabric_release(FabricReader *reader)
{
    /* Pairs with the load in rdma_fabric_has_room. */
    __atomic_store_n(&reader->memory->consumed, reader->consumed,
                     __ATOMIC_RELEASE);
}

#endif
