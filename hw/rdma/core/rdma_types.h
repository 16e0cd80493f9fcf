/*
 * The types of verbs: work requests, completions, events, QP attributes and
 * limits.
 *
 * Every layer above util uses these. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_TYPES_H
#define RDMA_TYPES_H

#include "hw/rdma/address/rdma_route.h"
#include "hw/rdma/util/rdma_bytes.h"

#define RDMA_MAX_SGE 16
#define RDMA_MAX_MESSAGE_BYTES (1U << 30)
#define RDMA_MIN_MTU 256U
#define RDMA_MAX_MTU 4096U
#define RDMA_ATOMIC_BYTES 8
#define RDMA_GRH_BYTES 40
#define RDMA_MAX_INLINE_BYTES RDMA_MAX_MTU
/* In a WQE of 1 KiB, behind its header. */
#define RDMA_MAX_EMBEDDED_BYTES 944

#define RDMA_PORT_NUMBER 1
#define RDMA_DEFAULT_PKEY 0xffff
#define RDMA_GSI_QPN 1
#define RDMA_QPN_MASK 0xffffffU
#define RDMA_MULTICAST_QPN RDMA_QPN_MASK
#define RDMA_PSN_MASK 0xffffffU
#define RDMA_FLOW_LABEL_MASK 0xfffffU

typedef struct RdmaStateStream RdmaStateStream;
typedef struct RdmaBackend RdmaBackend;
typedef struct RdmaContext RdmaContext;
typedef struct RdmaCq RdmaCq;
typedef struct RdmaDevice RdmaDevice;
typedef struct RdmaEngine RdmaEngine;
typedef struct RdmaFailures RdmaFailures;
typedef struct RdmaMr RdmaMr;
typedef struct RdmaPd RdmaPd;
typedef struct RdmaQp RdmaQp;
typedef struct RdmaRules RdmaRules;
typedef struct RdmaSrq RdmaSrq;

enum {
    RDMA_ACCESS_LOCAL_READ = 0, /* every region allows it */
    RDMA_ACCESS_LOCAL_WRITE = 1 << 0,
    RDMA_ACCESS_REMOTE_WRITE = 1 << 1,
    RDMA_ACCESS_REMOTE_READ = 1 << 2,
    RDMA_ACCESS_REMOTE_ATOMIC = 1 << 3,
    RDMA_ACCESS_WINDOW_BIND = 1 << 4, /* only of a region */
    RDMA_ACCESS_REMOTE_CHANGE =
        RDMA_ACCESS_REMOTE_WRITE | RDMA_ACCESS_REMOTE_ATOMIC,
    RDMA_ACCESS_REMOTE = RDMA_ACCESS_REMOTE_CHANGE | RDMA_ACCESS_REMOTE_READ,
};

typedef enum RdmaOpcode {
    RDMA_OP_SEND,
    RDMA_OP_WRITE,
    RDMA_OP_READ,
    RDMA_OP_COMPARE_SWAP,
    RDMA_OP_FETCH_ADD,
    RDMA_OP_FAST_REG,
    RDMA_OP_LOCAL_INV,
    RDMA_OP_BIND,
    /* In completions only. */
    RDMA_OP_RECV,
    RDMA_OP_RECV_WRITE_IMM,
} RdmaOpcode;

static inline bool rdma_opcode_is_atomic(RdmaOpcode opcode)
{
    return opcode == RDMA_OP_COMPARE_SWAP || opcode == RDMA_OP_FETCH_ADD;
}

/* Whether a request only changes a key, and sends nothing. */
static inline bool rdma_opcode_is_local(RdmaOpcode opcode)
{
    return opcode >= RDMA_OP_FAST_REG;
}

typedef enum RdmaStatus {
    RDMA_STATUS_OK,
    RDMA_STATUS_LOCAL_LENGTH,
    RDMA_STATUS_LOCAL_QP_OP,
    RDMA_STATUS_LOCAL_PROTECTION,
    RDMA_STATUS_FLUSHED,
    RDMA_STATUS_MEMORY_MANAGEMENT,
    RDMA_STATUS_BAD_RESPONSE,
    RDMA_STATUS_LOCAL_ACCESS,
    RDMA_STATUS_REMOTE_INVALID_REQUEST,
    RDMA_STATUS_REMOTE_ACCESS,
    RDMA_STATUS_REMOTE_OP,
    RDMA_STATUS_RETRY_EXCEEDED,
    RDMA_STATUS_RNR_RETRY_EXCEEDED,
} RdmaStatus;

typedef enum RdmaEvent {
    RDMA_EVENT_NONE,
    RDMA_EVENT_CQ_ERROR,
    RDMA_EVENT_QP_FATAL,
    RDMA_EVENT_QP_REQUEST_ERROR,
    RDMA_EVENT_QP_ACCESS_ERROR,
    RDMA_EVENT_QP_ESTABLISHED,
    RDMA_EVENT_QP_SQ_DRAINED,
    RDMA_EVENT_QP_LAST_WQE,
    RDMA_EVENT_SRQ_ERROR,
    RDMA_EVENT_SRQ_LIMIT,
    RDMA_EVENT_PORT_UP,
    RDMA_EVENT_PORT_DOWN,
    RDMA_EVENT_DEVICE_FATAL,
} RdmaEvent;

/* What a message's imm_or_rkey holds. */
typedef enum RdmaImmInv {
    RDMA_NO_IMM_INV,
    RDMA_WITH_IMM, /* four bytes, never swapped */
    RDMA_WITH_INV, /* a key */
} RdmaImmInv;

typedef struct RdmaSge {
    uint64_t addr;
    uint32_t length;
    uint32_t lkey;
} RdmaSge;

typedef struct RdmaSgList {
    uint64_t length; /* of all entries */
    uint32_t count;
    RdmaSge sge[RDMA_MAX_SGE];
} RdmaSgList;

typedef struct RdmaFastReg {
    uint64_t iova;
    uint64_t page_list; /* for RdmaGuestOps.read_page_list */
    uint32_t page_count;
    uint32_t length;
    uint32_t access;
    uint32_t key;
    bool begun; /* for a backend that registers in several steps */
} RdmaFastReg;

/* What a memory window is to cover. */
typedef struct RdmaBind {
    uint64_t addr;
    uint64_t length;
    uint32_t region_key;
    uint32_t access;
    bool zero_based;
} RdmaBind;

typedef struct RdmaSequence {
    uint64_t first;
    uint32_t count;
    bool started;
    uint8_t per_request; /* of a READ's or an atomic's packets */
    bool zero_copy; /* a same-host ring has descriptors of its buffer */
    uint32_t zero_copy_until; /* the ring's slot after the last of them */
} RdmaSequence;

/* The device's own copy of a send WQE. */
typedef struct RdmaSendWr RdmaSendWr;
struct RdmaSendWr {
    RdmaSendWr *next;
    uint64_t id;
    RdmaOpcode opcode;
    RdmaStatus status; /* not OK: the request completes with this in its turn */
    bool signalled;
    bool solicited;
    bool fenced;
    bool inlined; /* the guest may reuse its buffer at once */
    bool summed;
    uint32_t checksum;
    uint8_t *payload; /* an inline copy, which replaces data's entries */
    uint64_t embedded; /* or the DMA address of a payload that is in its WQE */
    RdmaImmInv imm_inv;
    uint32_t imm_or_rkey; /* also LOCAL_INV's key, and a window's new key */
    union {
        struct {
            uint64_t addr;
            uint64_t compare;
            uint64_t swap_or_add;
            uint32_t rkey;
        } remote;
        struct {
            RdmaRoute route;
            uint32_t qpn;
            uint32_t qkey;
        } ud;
        RdmaFastReg fast_reg;
        RdmaBind bind;
    };
    /* The backend's own; zero when the backend fetches the request. */
    union {
        RdmaSequence sequence;
        struct {
            void *resource;
            GSList *pins;
        };
    };
    RdmaSgList data;
};

/* The part of a page to which a key was found to grant some access. */
typedef struct RdmaKeyCache {
    uint64_t generation; /* see RdmaDevice.map_generation */
    uint32_t key;
    uint16_t access;
    uint16_t length;
    uint64_t addr;
    uint8_t *ram;
} RdmaKeyCache;

typedef struct RdmaRecvWr {
    uint64_t id;
    RdmaStatus status; /* not OK: the WQE is malformed */
    RdmaSgList data;
} RdmaRecvWr;

typedef enum RdmaNetwork {
    RDMA_NETWORK_NONE, /* no header precedes the payload */
    RDMA_NETWORK_IPV4,
    RDMA_NETWORK_IPV6,
    RDMA_NETWORK_EITHER, /* the guest can tell from the header */
} RdmaNetwork;

static inline RdmaNetwork rdma_network_of(const RdmaGid *gid)
{
    return rdma_gid_is_ipv4(gid) ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
}

typedef struct RdmaCompletion {
    uint64_t wr_id;
    uint32_t qp_handle;
    RdmaOpcode opcode;
    RdmaStatus status;
    uint32_t length;
    RdmaImmInv imm_inv;
    uint32_t imm_or_rkey;
    uint32_t source_qpn;
    RdmaNetwork network;
    uint16_t vlan; /* of a datagram for QP1, or 0 */
    bool solicited;
} RdmaCompletion;

typedef enum RdmaQpType {
    RDMA_QP_RC,
    RDMA_QP_UD,
    RDMA_QP_GSI,
    RDMA_QP_UC,
} RdmaQpType;

typedef enum RdmaQpState {
    RDMA_QP_RESET,
    RDMA_QP_INIT,
    RDMA_QP_RTR,
    RDMA_QP_RTS,
    RDMA_QP_SQD,
    RDMA_QP_SQE,
    RDMA_QP_ERROR,
} RdmaQpState;

enum {
    RDMA_ATTR_STATE = 1 << 0,
    RDMA_ATTR_CURRENT_STATE = 1 << 1,
    RDMA_ATTR_NOTIFY_DRAINED = 1 << 2,
    RDMA_ATTR_ACCESS = 1 << 3,
    RDMA_ATTR_PKEY_INDEX = 1 << 4,
    RDMA_ATTR_PORT = 1 << 5,
    RDMA_ATTR_QKEY = 1 << 6,
    RDMA_ATTR_ROUTE = 1 << 7,
    RDMA_ATTR_MTU = 1 << 8,
    RDMA_ATTR_TIMEOUT = 1 << 9,
    RDMA_ATTR_RETRY_COUNT = 1 << 10,
    RDMA_ATTR_RNR_RETRY = 1 << 11,
    RDMA_ATTR_RQ_PSN = 1 << 12,
    RDMA_ATTR_MAX_RD_ATOMIC = 1 << 13,
    RDMA_ATTR_MIN_RNR_TIMER = 1 << 14,
    RDMA_ATTR_SQ_PSN = 1 << 15,
    RDMA_ATTR_MAX_DEST_RD_ATOMIC = 1 << 16,
    RDMA_ATTR_DEST_QPN = 1 << 17,
};

typedef struct RdmaQpAttr {
    RdmaQpState state;
    uint32_t access;
    uint32_t qkey;
    uint32_t mtu; /* bytes */
    uint32_t rq_psn;
    uint32_t sq_psn;
    uint32_t dest_qpn;
    RdmaRoute route;
    uint16_t pkey_index;
    uint8_t port;
    uint8_t timeout;
    uint8_t retry_count;
    uint8_t rnr_retry;
    uint8_t min_rnr_timer;
    uint8_t max_rd_atomic;
    uint8_t max_dest_rd_atomic;
    bool notify_drained;
} RdmaQpAttr;

typedef struct RdmaQpCap {
    uint32_t max_send_wr;
    uint32_t max_recv_wr;
    uint32_t max_send_sge;
    uint32_t max_recv_sge;
    uint32_t max_inline; /* the room for a payload in a send WQE */
} RdmaQpCap;

/* At most one field is set. */
typedef struct RdmaQpError {
    RdmaStatus status;
    RdmaEvent event;
} RdmaQpError;

typedef struct RdmaLimits {
    uint64_t max_host_memory;
    uint64_t max_mr_size;
    uint64_t max_joined_size; /* see rdma_mr_join.h */
    uint32_t max_context;
    uint32_t max_pd;
    uint32_t max_mr;
    uint32_t max_cq;
    uint32_t max_cqe;
    uint32_t max_qp;
    uint32_t max_srq;
    uint32_t max_ah;
    uint32_t max_wr;
    uint32_t max_qp_wr; /* advertised: the depth that allows max_sge too */
    uint32_t max_sge;
    uint32_t max_rd_atomic; /* READs and atomics that a QP has outstanding */
    uint32_t max_dest_rd_atomic; /* READs and atomics it answers at once */
    uint32_t max_fast_reg_pages; /* 0: no fast registration */
    uint32_t max_message;
    bool atomics;
    bool unreliable_connections;
    bool windows;
    bool multicast;
    bool sends_with_invalidate;
    bool unaligned_iovas; /* an iova's offset in its page may be another */
    bool kernel_srqs;
} RdmaLimits;

#endif
