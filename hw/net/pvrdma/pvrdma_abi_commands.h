/*
 * The PVRDMA interface at version 20: commands and their responses. Each
 * structure here is the body that follows a header.
 *
 * The commands and the driver model use these. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_ABI_COMMANDS_H
#define PVRDMA_ABI_COMMANDS_H

#include "pvrdma_abi.h"

enum {
    PVRDMA_COMMAND_QUERY_PORT = 0,
    PVRDMA_COMMAND_QUERY_PKEY = 1,
    PVRDMA_COMMAND_CREATE_PD = 2,
    PVRDMA_COMMAND_DESTROY_PD = 3,
    PVRDMA_COMMAND_CREATE_MR = 4,
    PVRDMA_COMMAND_DESTROY_MR = 5,
    PVRDMA_COMMAND_CREATE_CQ = 6,
    PVRDMA_COMMAND_DESTROY_CQ = 8,
    PVRDMA_COMMAND_CREATE_QP = 9,
    PVRDMA_COMMAND_MODIFY_QP = 10,
    PVRDMA_COMMAND_QUERY_QP = 11,
    PVRDMA_COMMAND_DESTROY_QP = 12,
    PVRDMA_COMMAND_CREATE_UC = 13,
    PVRDMA_COMMAND_DESTROY_UC = 14,
    PVRDMA_COMMAND_CREATE_BIND = 15,
    PVRDMA_COMMAND_DESTROY_BIND = 16,
    PVRDMA_COMMAND_CREATE_SRQ = 17,
    PVRDMA_COMMAND_MODIFY_SRQ = 18,
    PVRDMA_COMMAND_QUERY_SRQ = 19,
    PVRDMA_COMMAND_DESTROY_SRQ = 20,
};

#define PVRDMA_RESPONSE_BIT 0x80000000U

enum {
    PVRDMA_TYPE_GSI = 1,
    PVRDMA_TYPE_RC = 2,
    PVRDMA_TYPE_UD = 4,
};

enum {
    PVRDMA_STATE_RESET,
    PVRDMA_STATE_INIT,
    PVRDMA_STATE_RTR,
    PVRDMA_STATE_RTS,
    PVRDMA_STATE_SQD,
    PVRDMA_STATE_SQE,
    PVRDMA_STATE_ERR,
};

enum {
    PVRDMA_MASK_STATE = 1 << 0,
    PVRDMA_MASK_CUR_STATE = 1 << 1,
    PVRDMA_MASK_EN_SQD_ASYNC_NOTIFY = 1 << 2,
    PVRDMA_MASK_ACCESS_FLAGS = 1 << 3,
    PVRDMA_MASK_PKEY_INDEX = 1 << 4,
    PVRDMA_MASK_PORT = 1 << 5,
    PVRDMA_MASK_QKEY = 1 << 6,
    PVRDMA_MASK_AV = 1 << 7,
    PVRDMA_MASK_PATH_MTU = 1 << 8,
    PVRDMA_MASK_TIMEOUT = 1 << 9,
    PVRDMA_MASK_RETRY_CNT = 1 << 10,
    PVRDMA_MASK_RNR_RETRY = 1 << 11,
    PVRDMA_MASK_RQ_PSN = 1 << 12,
    PVRDMA_MASK_MAX_QP_RD_ATOMIC = 1 << 13,
    PVRDMA_MASK_MIN_RNR_TIMER = 1 << 15,
    PVRDMA_MASK_SQ_PSN = 1 << 16,
    PVRDMA_MASK_MAX_DEST_RD_ATOMIC = 1 << 17,
    PVRDMA_MASK_PATH_MIG_STATE = 1 << 18,
    PVRDMA_MASK_DEST_QPN = 1 << 20,
};

/* The codes between are for the powers of two between. */
#define PVRDMA_MTU_CODE_256 1
#define PVRDMA_MTU_CODE_4096 5

#define PVRDMA_LINK_DOWN 1
#define PVRDMA_LINK_ACTIVE 4
#define PVRDMA_LINK_WIDTH_4X 2
#define PVRDMA_LINK_SPEED_EDR 32
#define PVRDMA_PHYSICAL_DISABLED 3
#define PVRDMA_PHYSICAL_UP 5

#define PVRDMA_REGION_DMA 1
#define PVRDMA_REGION_FAST_REG 2
#define PVRDMA_ADDRESS_HAS_GRH 1
#define PVRDMA_SRQ_BASIC 0
#define PVRDMA_SRQ_MASK_LIMIT 2

typedef struct PvrdmaPortAttr {
    uint32_t state;
    uint32_t max_mtu;
    uint32_t active_mtu;
    uint32_t gid_tbl_len;
    uint32_t port_cap_flags;
    uint32_t max_msg_sz;
    uint32_t bad_pkey_cntr;
    uint32_t qkey_viol_cntr;
    uint16_t pkey_tbl_len;
    uint8_t unused_lids[5];
    uint8_t max_vl_num;
    uint8_t unused_subnet[3];
    uint8_t active_width;
    uint8_t active_speed;
    uint8_t phys_state;
    uint8_t unused[2];
} PvrdmaPortAttr;

typedef struct PvrdmaAddress {
    struct {
        uint8_t dgid[16];
        uint32_t flow_label;
        uint8_t sgid_index;
        uint8_t hop_limit;
        uint8_t traffic_class;
        uint8_t unused;
    } grh;
    uint8_t unused_lid_and_vlan[4];
    uint8_t sl;
    uint8_t unused_path_and_rate[2];
    uint8_t ah_flags;
    uint8_t port_num;
    uint8_t dmac[6];
    uint8_t unused;
} PvrdmaAddress;

typedef struct PvrdmaQpCap {
    uint32_t max_send_wr;
    uint32_t max_recv_wr;
    uint32_t max_send_sge;
    uint32_t max_recv_sge;
    uint32_t max_inline_data;
} PvrdmaQpCap;

typedef struct PvrdmaQpAttr {
    uint32_t qp_state;
    uint32_t cur_qp_state;
    uint32_t path_mtu;
    uint32_t path_mig_state;
    uint32_t qkey;
    uint32_t rq_psn;
    uint32_t sq_psn;
    uint32_t dest_qp_num;
    uint32_t qp_access_flags;
    uint16_t pkey_index;
    uint16_t unused_alt_pkey;
    uint8_t en_sqd_async_notify;
    uint8_t sq_draining;
    uint8_t max_rd_atomic;
    uint8_t max_dest_rd_atomic;
    uint8_t min_rnr_timer;
    uint8_t port_num;
    uint8_t timeout;
    uint8_t retry_cnt;
    uint8_t rnr_retry;
    uint8_t unused_alt[7];
    PvrdmaQpCap cap;
    uint32_t unused;
    PvrdmaAddress ah_attr;
    PvrdmaAddress unused_alt_address;
} PvrdmaQpAttr;

typedef struct PvrdmaSrqAttr {
    uint32_t max_wr;
    uint32_t max_sge;
    uint32_t srq_limit;
    uint32_t unused;
} PvrdmaSrqAttr;

typedef struct PvrdmaCreateMr {
    uint64_t start;
    uint64_t length;
    uint64_t pdir_dma;
    uint32_t pd_handle;
    uint32_t access_flags;
    uint32_t flags;
    uint32_t nchunks;
} PvrdmaCreateMr;

typedef struct PvrdmaCreateCq {
    uint64_t pdir_dma;
    uint32_t ctx_handle;
    uint32_t cqe;
    uint32_t nchunks;
} PvrdmaCreateCq;

typedef struct PvrdmaCreateSrq {
    uint64_t pdir_dma;
    uint32_t pd_handle;
    uint32_t nchunks;
    PvrdmaSrqAttr attrs;
    uint8_t srq_type;
} PvrdmaCreateSrq;

typedef struct PvrdmaCreateQp {
    uint64_t pdir_dma;
    uint32_t pd_handle;
    uint32_t send_cq_handle;
    uint32_t recv_cq_handle;
    uint32_t srq_handle;
    PvrdmaQpCap cap;
    uint32_t unused_key[2];
    uint16_t total_chunks;
    uint16_t send_chunks;
    uint16_t unused_atomic_size;
    uint8_t sq_sig_all;
    uint8_t qp_type;
    uint8_t is_srq;
} PvrdmaCreateQp;

typedef struct PvrdmaRequest {
    uint64_t response;
    uint32_t cmd;
    uint32_t unused;
    union {
        /* Of the object to destroy or query; for CREATE_PD, of its context. */
        uint32_t handle;
        uint64_t doorbell_frame; /* CREATE_UC */
        struct {
            uint8_t port_num;
            uint8_t index;
        } query;
        PvrdmaCreateMr create_mr;
        PvrdmaCreateCq create_cq;
        PvrdmaCreateSrq create_srq;
        PvrdmaCreateQp create_qp;
        struct {
            uint32_t qp_handle;
            uint32_t attr_mask;
            PvrdmaQpAttr attrs;
        } modify_qp;
        struct {
            uint32_t srq_handle;
            uint32_t attr_mask;
            PvrdmaSrqAttr attrs;
        } modify_srq;
        struct {
            uint32_t unused_mtu_and_vlan[2];
            uint32_t index;
            uint8_t new_gid[16];
            uint8_t gid_type;
        } create_bind;
        struct {
            uint32_t index;
            uint8_t dest_gid[16];
        } destroy_bind;
    };
} PvrdmaRequest;

typedef struct PvrdmaResponse {
    uint64_t response;
    uint32_t ack;
    uint8_t err;
    uint8_t unused[3];
    union {
        uint32_t handle; /* of a new context, PD or SRQ */
        uint16_t pkey;
        PvrdmaPortAttr port;
        PvrdmaQpAttr qp_attr;
        PvrdmaSrqAttr srq_attr;
        struct {
            uint32_t mr_handle;
            uint32_t lkey;
            uint32_t rkey;
        } create_mr;
        struct {
            uint32_t cq_handle;
            uint32_t cqe;
        } create_cq;
        struct {
            uint32_t qpn;
            uint32_t qp_handle;
            PvrdmaQpCap cap;
        } create_qp;
        struct {
            uint32_t qpn;
            PvrdmaQpCap cap;
        } create_qp_old;
    };
} PvrdmaResponse;

#endif
