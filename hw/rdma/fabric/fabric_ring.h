/*
 * One direction of the same-host link: a ring in memory that two QEMUs share.
 *
 * A change that the other end cannot ignore needs a new version in
 * fabric_connection.c. The other end can write any of the memory at any time,
 * so each end keeps its own indices, and copies a header before use. Slots and
 * bulk data are apart, so that no payload can pass for a slot's stamp.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_RING_H
#define FABRIC_RING_H

#include "hw/rdma/address/rdma_route.h"
#include "hw/rdma/util/rdma_bytes.h"
#include "hw/rdma/util/rdma_lock.h"

#define FABRIC_SLOTS 1024U
#define FABRIC_INLINE_BYTES 64U
#define FABRIC_BURST_BYTES (64U * 1024)
/* At the smallest MTU. */
#define FABRIC_BURST_PACKETS (FABRIC_BURST_BYTES / 256)
#define FABRIC_DATA_BYTES (8 * FABRIC_BURST_BYTES)
#define FABRIC_OWN_CACHE_LINES __attribute__((aligned(RDMA_CACHE_LINES_BYTES)))
/* A descriptor takes 1/8 of its burst's length, to bound the total. */
#define FABRIC_ZERO_COPY_SHARE 8
#define FABRIC_ZERO_COPY_MIN_BYTES (8U * 1024)
#define FABRIC_MAX_PIECES 32
#define FABRIC_ACK_WORDS 512U

/* No RoCE packet has this opcode. The slot holds the route of later bursts. */
#define FABRIC_OPCODE_ROUTE 0xff
#define FABRIC_SOLICITED 1
#define FABRIC_ACK_REQUEST 2
#define FABRIC_ZERO_COPY 4 /* a list of FabricPiece replaces the payload */
#define FABRIC_ACK_BY_WORD 8 /* the reader answers in FabricMemory.acks */

/* A burst: packets with consecutive PSNs, as one longer packet. */
typedef struct FabricHeader {
    uint32_t stamp; /* one more than the slots before it; written last */
    uint8_t opcode;
    uint8_t flags;
    uint8_t syndrome;
    uint8_t revoked; /* set later: the descriptor's bytes may have changed */
    uint32_t packets;
    uint32_t dest_qpn;
    uint32_t source_qpn;
    uint32_t psn;
    /* In the bulk ring: how many slots of the priority ring come first. */
    uint32_t msn;
    uint32_t length;
    uint32_t data_offset; /* of a payload that is too long for the slot */
    uint32_t imm_or_rkey;
    uint32_t key; /* the R_Key or Q_Key */
    uint32_t dma_length;
    uint64_t addr;
    uint64_t operand; /* to swap or add, or the original value */
} FabricHeader;

typedef struct FabricPiece {
    uint64_t offset;
    uint32_t length;
    uint32_t file; /* an index into the writer's files of RAM */
} FabricPiece;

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
    /* An end sets its flag to sleep. The other clears it and notifies. */
    uint32_t reader_asleep FABRIC_OWN_CACHE_LINES;
    uint32_t writer_asleep FABRIC_OWN_CACHE_LINES;
    /* How many of the writer's files of RAM the reader has mapped. */
    uint32_t ram_files FABRIC_OWN_CACHE_LINES;
    /*
     * The reader's answers to the bursts with FABRIC_ACK_BY_WORD, in turn:
     * twice their count, plus 1 for an ACK. Any other answer comes as a packet.
     */
    uint32_t acks[FABRIC_ACK_WORDS] FABRIC_OWN_CACHE_LINES;
    FabricSlot slots[FABRIC_SLOTS] __attribute__((aligned(4096)));
    uint8_t data[FABRIC_DATA_BYTES];
} FabricMemory;

G_STATIC_ASSERT(sizeof(FabricHeader) == 64 && sizeof(FabricSlot) == 128);
G_STATIC_ASSERT(sizeof(FabricMemory) == 659456);
G_STATIC_ASSERT(FABRIC_MAX_PIECES * sizeof(FabricPiece) <=
                FABRIC_ZERO_COPY_MIN_BYTES / FABRIC_ZERO_COPY_SHARE);

typedef struct FabricWriter {
    FabricMemory *memory;
    uint32_t produced; /* atomic, as are the next four */
    uint32_t consumed; /* as last read */
    uint32_t acks_asked;
    uint32_t acks_taken; /* by the thread that reads from the same peer */
    bool broken;
    uint32_t data_head;
    uint32_t data_tail;
    FabricRoute route;
    uint32_t data_ends[FABRIC_SLOTS];
} FabricWriter;

typedef struct FabricReader {
    FabricMemory *memory;
    uint32_t consumed; /* atomic, as is the next */
    bool broken;
    uint32_t acks_given;
    RdmaRoute route;
    uint8_t apart[RDMA_CACHE_LINES_BYTES];
} FabricReader;

/* For a burst of any length; or with `ack`, for one that has no payload. */
bool rdma_fabric_has_room(FabricWriter *writer, bool ack);
/* For the bursts that follow. It may take a slot of that room. */
void rdma_fabric_set_route(FabricWriter *writer, const RdmaRoute *route);
/* Where the next burst's payload goes. The burst may be abandoned. */
uint8_t *rdma_fabric_place(const FabricWriter *writer, uint32_t length);
/* Sets the header's stamp and data_offset. The rest is in place already. */
void rdma_fabric_write(FabricWriter *writer, uint32_t length, bool zero_copy);

static inline FabricSlot *rdma_fabric_slot(FabricMemory *memory, uint32_t index)
{
    return &memory->slots[index % FABRIC_SLOTS];
}

/* The reader polls the header's cache line, so fill it in one go. */
static inline FabricHeader *rdma_fabric_next_header(const FabricWriter *writer)
{
    return &rdma_fabric_slot(writer->memory, writer->produced)->header;
}

static inline bool rdma_fabric_is_readable(const FabricReader *reader)
{
    uint32_t next = RDMA_LOAD(reader->consumed);

    /* Pairs with the writer's store of the stamp. */
    return __atomic_load_n(
               &rdma_fabric_slot(reader->memory, next)->header.stamp,
               __ATOMIC_ACQUIRE) == next + 1 &&
           !RDMA_LOAD(reader->broken);
}

/*
 * Copies and checks the next burst's header. Returns its payload, which is in
 * the ring until it is consumed and released; or NULL if there is no burst.
 */
const uint8_t *rdma_fabric_peek(FabricReader *reader, FabricHeader *header);
/* The same, but also NULL if the route changes first. */
const uint8_t *rdma_fabric_peek_on_route(FabricReader *reader,
                                         FabricHeader *header);

static inline void rdma_fabric_consume(FabricReader *reader)
{
    __atomic_store_n(&reader->consumed, reader->consumed + 1, __ATOMIC_RELEASE);
}

static inline void rdma_fabric_release(FabricReader *reader)
{
    /* Pairs with the load in rdma_fabric_has_room. */
    __atomic_store_n(&reader->memory->consumed, reader->consumed,
                     __ATOMIC_RELEASE);
}

/* Answers the oldest unanswered burst that has FABRIC_ACK_BY_WORD. */
static inline void rdma_fabric_answer(FabricReader *reader, bool acknowledges)
{
    uint32_t *word =
        &reader->memory->acks[reader->acks_given++ % FABRIC_ACK_WORDS];

    __atomic_store_n(word, 2 * reader->acks_given + acknowledges,
                     __ATOMIC_RELEASE);
}

/* Whether the next answer has come, and if so whether it is an ACK. */
static inline bool rdma_fabric_peek_answer(const FabricWriter *writer,
                                           bool *acknowledges)
{
    uint32_t next = RDMA_LOAD(writer->acks_taken), word;

    /* Pairs with the store in shm_ring.c's await_ack. */
    if (next == __atomic_load_n(&writer->acks_asked, __ATOMIC_ACQUIRE)) {
        return false;
    }
    word = __atomic_load_n(&writer->memory->acks[next % FABRIC_ACK_WORDS],
                           __ATOMIC_ACQUIRE);
    *acknowledges = word & 1;
    return (word & ~1U) == 2 * (next + 1);
}

#endif
