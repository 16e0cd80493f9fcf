/*
 * The PVRDMA interface at version 20: registers, the shared region, and the
 * entries of the rings. Integers are little-endian. tests/abi checks every
 * layout and value against the Linux driver's headers.
 *
 * hw/net/pvrdma, hosts and the driver model use these. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_ABI_H
#define PVRDMA_ABI_H

#include <stdint.h>

#define PVRDMA_PCI_VENDOR 0x15ad
#define PVRDMA_PCI_DEVICE 0x0820

#define PVRDMA_ABI_VERSION 20
/* Older drivers have one number for a QP's handle and its QPN. */
#define PVRDMA_ABI_QP_HANDLES 20

#define PVRDMA_DIRECTORY_ENTRIES 512U
#define PVRDMA_DIRECTORY_MAX_PAGES 262144U
#define PVRDMA_FAST_REG_MAX_PAGES 128

enum {
    PVRDMA_BAR_MSIX,
    PVRDMA_BAR_REGISTERS,
    PVRDMA_BAR_DOORBELLS,
};

enum {
    PVRDMA_VECTOR_RESPONSE,
    PVRDMA_VECTOR_EVENT,
    PVRDMA_VECTOR_CQ,
    PVRDMA_VECTOR_COUNT,
};

enum {
    PVRDMA_REGISTER_VERSION = 0x00,
    PVRDMA_REGISTER_SHARED_LOW = 0x04,
    PVRDMA_REGISTER_SHARED_HIGH = 0x08,
    PVRDMA_REGISTER_CONTROL = 0x0c,
    PVRDMA_REGISTER_REQUEST = 0x10,
    PVRDMA_REGISTER_ERROR = 0x14,
    PVRDMA_REGISTER_CAUSE = 0x18,
    PVRDMA_REGISTER_MASK = 0x1c,
    PVRDMA_REGISTER_MAC_LOW = 0x20,
    PVRDMA_REGISTER_MAC_HIGH = 0x24,
};

enum {
    PVRDMA_CONTROL_ACTIVATE,
    PVRDMA_CONTROL_UNQUIESCE,
    PVRDMA_CONTROL_RESET,
};

/* Offsets in a context's page. The value is a handle and some of these bits. */
enum {
    PVRDMA_DOORBELL_QP = 0,
    PVRDMA_DOORBELL_CQ = 4,
    PVRDMA_DOORBELL_SRQ = 8,
};

#define PVRDMA_DOORBELL_HANDLE 0xffffffU
#define PVRDMA_DOORBELL_QP_SEND (1U << 30)
#define PVRDMA_DOORBELL_QP_RECV (1U << 31)
#define PVRDMA_DOORBELL_CQ_ARM_SOLICITED (1U << 29)
#define PVRDMA_DOORBELL_CQ_ARM (1U << 30)
#define PVRDMA_DOORBELL_CQ_POLL (1U << 31)
#define PVRDMA_DOORBELL_SRQ_RECV (1U << 30)

#define PVRDMA_CAPS_MODE_ROCE 0
#define PVRDMA_CAPS_GID_ROCE_V2 2
#define PVRDMA_CAPS_PLAIN_ATOMICS 3
#define PVRDMA_CAPS_FAST_REG_AND_INVALIDATE 7
#define PVRDMA_CAPS_SYS_IMAGE_GUID (1U << 11)

typedef struct PvrdmaCaps {
    uint64_t fw_ver;
    uint8_t node_guid[8];
    uint8_t sys_image_guid[8];
    uint64_t max_mr_size;
    uint64_t page_size_cap;
    uint32_t unused_extended[6];
    uint32_t vendor_id;
    uint32_t vendor_part_id;
    uint32_t hw_ver;
    uint32_t max_qp;
    uint32_t max_qp_wr;
    uint32_t device_cap_flags;
    uint32_t max_sge;
    uint32_t max_sge_rd;
    uint32_t max_cq;
    uint32_t max_cqe;
    uint32_t max_mr;
    uint32_t max_pd;
    uint32_t max_qp_rd_atom;
    uint32_t unused_ee_rd_atom;
    uint32_t max_res_rd_atom;
    uint32_t max_qp_init_rd_atom;
    uint32_t unused_services[9];
    uint32_t max_ah;
    uint32_t unused_fmr[2];
    uint32_t max_srq;
    uint32_t max_srq_wr;
    uint32_t max_srq_sge;
    uint32_t max_uar;
    uint32_t gid_tbl_len;
    uint16_t max_pkeys;
    uint8_t local_ca_ack_delay;
    uint8_t phys_port_cnt;
    uint8_t mode;
    uint8_t atomic_ops;
    uint8_t bmme_flags;
    uint8_t gid_types;
    uint32_t max_fast_reg_page_list_len;
} PvrdmaCaps;

typedef struct PvrdmaRingPages {
    uint32_t num_pages;
    uint32_t unused;
    uint64_t pdir_dma;
} PvrdmaRingPages;

typedef struct PvrdmaSharedRegion {
    uint32_t driver_version;
    uint32_t driver_features; /* see pvrdma_abi_extension.h */
    uint32_t unused_guest_os[2];
    uint64_t cmd_slot_dma;
    uint64_t resp_slot_dma;
    PvrdmaRingPages async_ring_pages;
    PvrdmaRingPages cq_ring_pages;
    uint64_t uar_pfn64;
    PvrdmaCaps caps;
} PvrdmaSharedRegion;

/* A ring's first page starts with two of these: the SQ's, then any other's. */
typedef struct PvrdmaRingState {
    uint32_t prod_tail;
    uint32_t cons_head;
} PvrdmaRingState;

enum {
    PVRDMA_ASYNC_CQ_ERR = 0,
    PVRDMA_ASYNC_QP_FATAL = 1,
    PVRDMA_ASYNC_QP_REQ_ERR = 2,
    PVRDMA_ASYNC_QP_ACCESS_ERR = 3,
    PVRDMA_ASYNC_COMM_EST = 4,
    PVRDMA_ASYNC_SQ_DRAINED = 5,
    PVRDMA_ASYNC_DEVICE_FATAL = 8,
    PVRDMA_ASYNC_PORT_ACTIVE = 9,
    PVRDMA_ASYNC_PORT_ERR = 10,
    PVRDMA_ASYNC_SRQ_ERR = 14,
    PVRDMA_ASYNC_SRQ_LIMIT_REACHED = 15,
    PVRDMA_ASYNC_QP_LAST_WQE_REACHED = 16,
};

typedef struct PvrdmaAsyncEvent {
    uint32_t type;
    uint32_t info;
} PvrdmaAsyncEvent;

/* A process's library and the kernel agree on these only up to FETCH_ADD. */
enum {
    PVRDMA_WQE_RDMA_WRITE = 0,
    PVRDMA_WQE_RDMA_WRITE_WITH_IMM = 1,
    PVRDMA_WQE_SEND = 2,
    PVRDMA_WQE_SEND_WITH_IMM = 3,
    PVRDMA_WQE_RDMA_READ = 4,
    PVRDMA_WQE_ATOMIC_CMP_AND_SWP = 5,
    PVRDMA_WQE_ATOMIC_FETCH_AND_ADD = 6,
    PVRDMA_WQE_SEND_WITH_INV = 8,
    PVRDMA_WQE_LOCAL_INV = 10,
    PVRDMA_WQE_FAST_REG_MR = 11,
};

enum {
    PVRDMA_WQE_FLAG_FENCE = 1 << 0,
    PVRDMA_WQE_FLAG_SIGNALED = 1 << 1,
    PVRDMA_WQE_FLAG_SOLICITED = 1 << 2,
    PVRDMA_WQE_FLAG_INLINE = 1 << 3,
};

enum {
    PVRDMA_RIGHT_LOCAL_WRITE = 1 << 0,
    PVRDMA_RIGHT_REMOTE_WRITE = 1 << 1,
    PVRDMA_RIGHT_REMOTE_READ = 1 << 2,
    PVRDMA_RIGHT_REMOTE_ATOMIC = 1 << 3,
};

typedef struct PvrdmaSge {
    uint64_t addr;
    uint32_t length;
    uint32_t lkey;
} PvrdmaSge;

#define PVRDMA_AV_CLASS_SHIFT 20
#define PVRDMA_AV_LEVEL_SHIFT 28

typedef struct PvrdmaAddressVector {
    uint32_t port_pd;
    uint32_t sl_tclass_flowlabel;
    uint8_t dgid[16];
    uint8_t unused_path_bits;
    uint8_t gid_index;
    uint8_t unused_rate;
    uint8_t hop_limit;
    uint8_t dmac[6];
    uint8_t unused[6];
} PvrdmaAddressVector;

/* The SGEs follow each kind of WQE. */
typedef struct PvrdmaRecvWqe {
    uint64_t wr_id;
    uint32_t num_sge;
    uint32_t unused;
} PvrdmaRecvWqe;

typedef struct PvrdmaSendWqe {
    uint64_t wr_id;
    uint32_t num_sge;
    uint32_t total_len;
    uint32_t opcode;
    uint32_t send_flags;
    uint32_t ex; /* immediate data, or the key to invalidate */
    uint32_t unused;
    union {
        struct {
            uint64_t remote_addr;
            uint32_t rkey;
        } rdma;
        struct {
            uint64_t remote_addr;
            uint64_t compare_add;
            uint64_t swap;
            uint32_t rkey;
        } atomic;
        struct {
            uint64_t iova_start;
            uint64_t pl_pdir_dma;
            uint32_t page_shift;
            uint32_t page_list_len;
            uint32_t length;
            uint32_t access_flags;
            uint32_t rkey;
        } fast_reg;
        struct {
            uint32_t remote_qpn;
            uint32_t remote_qkey;
            PvrdmaAddressVector av;
        } ud;
    } wr;
} PvrdmaSendWqe;

enum {
    PVRDMA_CQE_SEND = 0,
    PVRDMA_CQE_RDMA_WRITE = 1,
    PVRDMA_CQE_RDMA_READ = 2,
    PVRDMA_CQE_COMP_SWAP = 3,
    PVRDMA_CQE_FETCH_ADD = 4,
    PVRDMA_CQE_LOCAL_INV = 7,
    PVRDMA_CQE_FAST_REG_MR = 8,
    PVRDMA_CQE_RECV = 128,
    PVRDMA_CQE_RECV_RDMA_WITH_IMM = 129,
};

enum {
    PVRDMA_STATUS_SUCCESS = 0,
    PVRDMA_STATUS_LOC_LEN_ERR = 1,
    PVRDMA_STATUS_LOC_QP_OP_ERR = 2,
    PVRDMA_STATUS_LOC_PROT_ERR = 4,
    PVRDMA_STATUS_WR_FLUSH_ERR = 5,
    PVRDMA_STATUS_MW_BIND_ERR = 6,
    PVRDMA_STATUS_BAD_RESP_ERR = 7,
    PVRDMA_STATUS_LOC_ACCESS_ERR = 8,
    PVRDMA_STATUS_REM_INV_REQ_ERR = 9,
    PVRDMA_STATUS_REM_ACCESS_ERR = 10,
    PVRDMA_STATUS_REM_OP_ERR = 11,
    PVRDMA_STATUS_RETRY_EXC_ERR = 12,
    PVRDMA_STATUS_RNR_RETRY_EXC_ERR = 13,
};

enum {
    PVRDMA_CQE_FLAG_GRH = 1 << 0,
    PVRDMA_CQE_FLAG_WITH_IMM = 1 << 1,
    /* For the kernel only. */
    PVRDMA_CQE_FLAG_WITH_INVALIDATE = 1 << 2,
    PVRDMA_CQE_FLAG_WITH_NETWORK_HDR_TYPE = 1 << 6,
};

/* A process's library hands flags on as they are, so this is libibverbs'. */
#define PVRDMA_CQE_USER_WITH_INVALIDATE (1 << 3)

enum {
    PVRDMA_HEADER_IPV4 = 1,
    PVRDMA_HEADER_IPV6 = 2,
};

typedef struct PvrdmaCqe {
    uint64_t wr_id;
    uint64_t qp;
    uint32_t opcode;
    uint32_t status;
    uint32_t byte_len;
    uint32_t imm_data;
    uint32_t src_qp;
    uint32_t wc_flags;
    uint32_t vendor_err;
    uint16_t pkey_index;
    uint16_t unused_slid;
    uint8_t sl;
    uint8_t unused_path_bits;
    uint8_t port_num;
    uint8_t unused_smac[6];
    uint8_t network_hdr_type;
    uint8_t unused[6];
} PvrdmaCqe;

#endif
