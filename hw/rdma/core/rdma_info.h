/*
 * What a host may know of a device: its progress, and summaries for a monitor.
 *
 * A host gets these through pvrdma.h, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_INFO_H
#define RDMA_INFO_H

#include "rdma_host.h"
#include "rdma_qp_types.h"

#define RDMA_GID_TABLE_LEN 128

/* Sequence numbers, for a host that decides whether a vCPU should wait. */
typedef struct RdmaProgress {
    uint64_t completions; /* written to the guest's CQs */
    uint64_t events;
    uint64_t fabric_receives; /* batches taken from same-host peers */
} RdmaProgress;

typedef enum RdmaLinkType {
    RDMA_LINK_NONE, /* it has no one peer */
    RDMA_LINK_NETDEV,
    RDMA_LINK_LOOPBACK,
    RDMA_LINK_FABRIC,
    RDMA_LINK_ADAPTER,
} RdmaLinkType;

/* What the monitor shows of a QP that only its backend knows. */
typedef struct RdmaQpTransportInfo {
    RdmaLinkType link;
    bool has_psns;
    uint32_t unacked_psn;
    uint32_t send_psn;
    uint32_t receive_psn;
} RdmaQpTransportInfo;

typedef struct RdmaQpSummary {
    uint32_t number;
    RdmaQpType type;
    RdmaQpAttr attr;
    RdmaQpError last_error;
    RdmaQpTransportInfo transport;
} RdmaQpSummary;

typedef struct RdmaDeviceSummary {
    bool active;
    RdmaLinkState link;
    uint32_t active_mtu;
    RdmaGid gids[RDMA_GID_TABLE_LEN]; /* all zero: not bound */
    uint32_t contexts, pds, mrs, cqs, srqs, qps;
} RdmaDeviceSummary;

#endif
