/*
 * What a host may know of a device: what came of a doorbell, and summaries for
 * a monitor.
 *
 * A host gets these through pvrdma.h, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_INFO_H
#define RDMA_INFO_H

#include "rdma_host.h"
#include "rdma_types.h"

#define RDMA_GID_TABLE_LEN 128

/* What a doorbell achieved. The host uses this to choose ioeventfds. */
typedef enum RdmaDoorbellResult {
    RDMA_DOORBELL_NEEDED,
    RDMA_DOORBELL_RECEIVES, /* the device finds receives without a doorbell */
    /* The rest are polls of an empty CQ. */
    RDMA_DOORBELL_POLL_USEFUL,
    RDMA_DOORBELL_POLL_DRAINED, /* idle, after entries since the last poll */
    RDMA_DOORBELL_POLL_IDLE,
    RDMA_DOORBELL_POLL_SLEEP, /* so long idle that the vCPU should sleep */
} RdmaDoorbellResult;

typedef enum RdmaLinkType {
    RDMA_LINK_NONE, /* the QP has no single peer */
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

#define RDMA_TEXT_BYTES 256
#define RDMA_SAY(text, ...) g_snprintf(text, RDMA_TEXT_BYTES, __VA_ARGS__)

typedef struct RdmaQpSummary {
    uint32_t number;
    RdmaQpType type;
    RdmaQpAttr attr;
    RdmaQpError last_error;
    RdmaQpTransportInfo transport;
    char waits_for[RDMA_TEXT_BYTES]; /* or empty */
} RdmaQpSummary;

typedef enum RdmaFailureKind {
    RDMA_FAILURE_COMPLETION,
    RDMA_FAILURE_REFUSAL, /* of a peer's packet */
    RDMA_FAILURE_MISUSE, /* that no completion shows */
    RDMA_FAILURE_OTHER,
} RdmaFailureKind;

typedef struct RdmaFailure {
    int64_t time_ms; /* of the latest, since 1970 */
    uint64_t count;
    /* The log merges failures of one kind, QP, peer and text. */
    RdmaFailureKind kind;
    RdmaStatus status; /* the requester's, if both ends are involved */
    uint32_t qpn; /* this and the next two are zero if there is none */
    uint32_t peer_qpn;
    RdmaGid peer;
    char what[RDMA_TEXT_BYTES / 2];
    char cause[RDMA_TEXT_BYTES];
} RdmaFailure;

typedef struct RdmaFaultSummary {
    uint32_t number;
    const char *fault;
    const char *arguments;
    uint64_t seen;
    uint64_t hits;
} RdmaFaultSummary;

typedef struct RdmaDeviceSummary {
    bool active;
    RdmaLinkState link;
    uint32_t active_mtu;
    RdmaGid gids[RDMA_GID_TABLE_LEN]; /* all zero: not bound */
    uint32_t contexts, pds, mrs, cqs, srqs, qps;
} RdmaDeviceSummary;

const char *rdma_status_text(RdmaStatus status);
const char *rdma_opcode_text(RdmaOpcode opcode);
const char *rdma_qp_type_text(RdmaQpType type);
const char *rdma_qp_state_text(RdmaQpState state);
/* Names the lowest flag that is set. */
const char *rdma_access_text(uint32_t access);

#endif
