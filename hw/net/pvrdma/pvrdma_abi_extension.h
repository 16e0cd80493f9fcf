/*
 * What this device adds to VMware's interface, for the extended provider and
 * the patched driver. A guest that asks for none of it sees none of it.
 * docs/extended.md describes the protocol.
 *
 * hw/net/pvrdma, the provider and the driver model use these. They take no
 * lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_ABI_EXTENSION_H
#define PVRDMA_ABI_EXTENSION_H

#include "pvrdma_abi.h"

/* The provider knows the device by the last part of its version. */
#define PVRDMA_FIRMWARE_MARK 20805
#define PVRDMA_FIRMWARE_VERSION (1ULL << 32 | 1U << 16 | PVRDMA_FIRMWARE_MARK)

/*
 * A process writes PVRDMA_CALL_ANNOUNCE here before it makes any object. Later
 * it writes the key of a region that starts with a PvrdmaCall. The device runs
 * that call before the kernel's next command.
 */
#define PVRDMA_DOORBELL_CALL 12
#define PVRDMA_CALL_ANNOUNCE 1

enum {
    PVRDMA_CALL_QUERY = 1,
    PVRDMA_CALL_JOIN,
    PVRDMA_CALL_SWAP_KEYS,
    PVRDMA_CALL_CHECK_UNBOUND,
    PVRDMA_CALL_CREATE_WINDOW,
    PVRDMA_CALL_DESTROY_WINDOW,
    PVRDMA_CALL_ATTACH,
    PVRDMA_CALL_DETACH,
    PVRDMA_CALL_RESIZE_CQ,
    PVRDMA_CALL_MODIFY_CQ,
    PVRDMA_CALL_RESIZE_SRQ,
};

#define PVRDMA_CALL_PENDING UINT32_MAX
#define PVRDMA_MAX_PIECES 1000

enum {
    PVRDMA_OFFERS_UC = 1 << 0,
    PVRDMA_OFFERS_WINDOWS = 1 << 1,
    PVRDMA_OFFERS_SEND_WITH_INV = 1 << 2,
    PVRDMA_OFFERS_UNALIGNED_IOVA = 1 << 3,
    /* Receives need no doorbell, unless their QP says that it is flushing. */
    PVRDMA_OFFERS_QUIET_RECEIVES = 1 << 4,
    PVRDMA_OFFERS_SRQ_RESIZE = 1 << 5,
};

typedef struct PvrdmaOffer {
    uint64_t now_ns; /* on the clock of completions' timestamps */
    uint64_t max_mr_size;
    uint32_t features;
    uint32_t max_inline;
    uint32_t max_members; /* of all multicast groups together */
    uint32_t max_group_members;
} PvrdmaOffer;

typedef union PvrdmaCallResult {
    PvrdmaOffer offer;
    struct {
        uint32_t lkey;
        uint32_t rkey;
    };
    uint32_t entries; /* that the process must copy to a CQ's new ring */
    uint32_t groups; /* that the QP is now attached to */
} PvrdmaCallResult;

typedef struct PvrdmaCall {
    uint32_t opcode;
    uint32_t status; /* PVRDMA_CALL_PENDING, then 0 or an errno */
    PvrdmaCallResult result;
    uint32_t object; /* a PD's, QP's, CQ's or SRQ's handle, or a key */
    uint32_t unused;
    union {
        uint32_t other_key; /* SWAP_KEYS, DESTROY_WINDOW */
        uint32_t window_type;
        uint8_t group[16];
        struct {
            uint32_t key; /* of a region with the ring's state and entries */
            uint32_t depth;
            /* Of an SRQ: the old ring's index of the new ring's first entry. */
            uint32_t first;
        } resize;
        struct {
            uint16_t count;
            uint16_t period_us;
            uint8_t timestamps;
        } modify;
        struct {
            uint64_t iova;
            uint32_t access;
            uint32_t count;
            uint32_t keys[PVRDMA_MAX_PIECES];
        } join;
    };
} PvrdmaCall;

#define PVRDMA_RIGHT_WINDOW_BIND (1U << 4)

/* The device reads these from a new QP's first page. */
#define PVRDMA_QP_OPTIONS_OFFSET 64

typedef struct PvrdmaQpOptions {
    uint32_t unreliable; /* makes a UC QP of what the kernel takes for RC */
    uint32_t max_inline; /* each slot has this many bytes behind the WQE */
} PvrdmaQpOptions;

/*
 * A 32-bit word in that page. The device sets it, fences, and flushes the
 * receives. The process publishes a receive, fences, and rings if the word is
 * set. So at least one of the two sees the other. The process clears the word
 * when it resets the QP.
 */
#define PVRDMA_QP_FLUSHING_OFFSET 128

/*
 * Another word there, set while the device will look at the send queue without
 * a doorbell. The process publishes a request, fences, and rings if the word is
 * clear. The device clears the word, fences, and looks. The process also rings
 * for each PVRDMA_QUIET_SENDS requests, and at its next empty poll.
 */
#define PVRDMA_QP_QUIET_SENDS_OFFSET 192
#define PVRDMA_QUIET_SENDS 32
/* In that poll's doorbell, so that no ioeventfd for plain polls swallows it. */
#define PVRDMA_DOORBELL_CQ_SENDS_WAIT (1U << 28)

/*
 * A word in a CQ's first page, which answers an empty poll's doorbell: how many
 * more empty polls need none, unless the process sends, arms or gets an entry.
 */
#define PVRDMA_CQ_QUIET_POLLS_OFFSET 128

/* A WQE's `ex` is the window's new key. */
#define PVRDMA_WQE_BIND 14
/* The payload, of total_len bytes, follows the WQE in place of SGEs. */
#define PVRDMA_WQE_FLAG_EMBEDDED (1U << 16)

/* In place of a WQE's `wr`. */
typedef struct PvrdmaBind {
    uint64_t addr;
    uint64_t length;
    uint32_t region_key;
    uint32_t access;
    uint32_t zero_based;
} PvrdmaBind;

#define PVRDMA_CQE_BIND 5
/* A process's CQE has the QP's number above the handle, in `qp`. */
#define PVRDMA_CQE_NUMBER_SHIFT 32
#define PVRDMA_CQE_FLAG_WITH_VLAN (1U << 5)

typedef union PvrdmaExtendedCqe {
    PvrdmaCqe cqe;
    struct {
        uint8_t before_timestamp[56];
        uint64_t timestamp; /* for a process */
    };
    struct {
        uint8_t before_vlan[58];
        uint16_t vlan; /* for the kernel */
    };
} PvrdmaExtendedCqe;

/*
 * A patched driver sets these in the shared region's driver_features. The
 * device answers with those that it has, in a word that follows the region.
 */
enum {
    PVRDMA_FEATURE_LONG_FAST_REG = 1 << 0,
    PVRDMA_FEATURE_KERNEL_SRQ = 1 << 1,
    PVRDMA_FEATURE_VLAN = 1 << 2,
    PVRDMA_FEATURE_COUNTERS = 1 << 3,
};

#define PVRDMA_LONG_FAST_REG_PAGES 512
/* The response's body is 64-bit counters; pvrdma_commands.c has their order. */
#define PVRDMA_COMMAND_QUERY_COUNTERS 21

#endif
