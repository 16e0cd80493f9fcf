/*
 * A queue pair's types, states and attributes.
 *
 * The core, the backends and monitors use these. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_QP_TYPES_H
#define RDMA_QP_TYPES_H

#include "rdma_types.h"

typedef enum RdmaQpType {
    RDMA_QP_RC,
    RDMA_QP_UD,
    RDMA_QP_GSI,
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
} RdmaQpCap;

/* At most one of the two is set. */
typedef struct RdmaQpError {
    RdmaStatus status;
    RdmaEvent event;
} RdmaQpError;

#endif
