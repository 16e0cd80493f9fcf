/*
 * Fault rules, and which of them fires.
 *
 * The monitor changes rules with the device lock held exclusively. The data
 * path shares the device lock, and takes the rules' lock to match them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_FAULTS_H
#define RDMA_FAULTS_H

#include "hw/rdma/core/rdma_info.h"
#include "hw/rdma/util/rdma_timer.h"

#define RDMA_MAX_FAULT_RULES 64
#define RDMA_BIT(number) (1U << (number))

typedef enum RdmaFault {
    RDMA_FAULT_COMPLETION_ERROR,
    RDMA_FAULT_QP_ERROR,
    RDMA_FAULT_CQ_ERROR,
    RDMA_FAULT_SRQ_ERROR,
    RDMA_FAULT_DEVICE_FATAL,
    RDMA_FAULT_RNR,
    RDMA_FAULT_DROP,
    RDMA_FAULT_DELAY,
    RDMA_FAULT_DUPLICATE,
    RDMA_FAULT_REORDER,
    RDMA_FAULT_CORRUPT,
    RDMA_FAULT_ECN,
    RDMA_FAULT_STALL,
    RDMA_FAULT_COMMAND_ERROR,
} RdmaFault;

#define RDMA_FAULTS_FROM(first, last) \
    (RDMA_BIT(RDMA_FAULT_##last + 1) - RDMA_BIT(RDMA_FAULT_##first))
#define RDMA_STATE_FAULTS RDMA_FAULTS_FROM(QP_ERROR, DEVICE_FATAL)
#define RDMA_PACKET_FAULTS RDMA_FAULTS_FROM(DROP, ECN)

/* What a rule can pick besides an RdmaOpcode: packets, then commands. */
enum {
    RDMA_FAULT_ON_ACK = RDMA_OP_RECV_WRITE_IMM + 1,
    RDMA_FAULT_ON_READ_RESPONSE,
    RDMA_FAULT_ON_CNP,
    RDMA_FAULT_ON_ALLOC_PD,
    RDMA_FAULT_ON_REG_MR,
    RDMA_FAULT_ON_CREATE_CQ,
    RDMA_FAULT_ON_CREATE_SRQ,
    RDMA_FAULT_ON_CREATE_QP,
    RDMA_FAULT_ON_MODIFY_QP,
    RDMA_FAULT_ON_ALLOC_MW,
    RDMA_FAULT_ON_ATTACH_MCAST,
    RDMA_FAULT_ON_RESIZE_CQ,
};

/*
 * A packet's direction. For a stall, requests go out and completions come in.
 */
typedef enum RdmaDirection {
    RDMA_OUTGOING,
    RDMA_INCOMING,
} RdmaDirection;

/* What is happening, for rules to match. */
typedef struct RdmaOccasion {
    uint32_t faults; /* a bit for each fault that can act here */
    const RdmaQp *qp; /* or NULL */
    const RdmaGid *peer; /* or NULL */
    unsigned operation;
    uint64_t size;
    uint16_t message;
    RdmaDirection direction;
    uint32_t statuses; /* a bit for each status that is possible here */
} RdmaOccasion;

typedef struct RdmaFaultRule {
    uint32_t number;
    RdmaFault fault;
    char *arguments;
    RdmaStatus status;
    int64_t ns; /* of a delay or stall; 0: until the rule is cleared */
    bool at_once; /* the rule fires when it is added */

    uint32_t qpn; /* 0, here and in the next two fields: any */
    RdmaGid peer;
    uint16_t message;
    uint32_t operations; /* a bit for each */
    uint32_t directions;
    uint64_t min_size;
    uint64_t max_size;

    uint64_t after;
    uint64_t count;
    double probability;

    /* Under the rules' lock. */
    uint64_t random;
    uint64_t seen;
    uint64_t hits;
} RdmaFaultRule;

struct RdmaRules {
    RdmaFaultRule list[RDMA_MAX_FAULT_RULES];
    uint32_t count;
    uint32_t last_number;

    RdmaLock lock; /* for the fields below */
    uint64_t random;
    GQueue holding; /* of RdmaQp */
    RdmaTimer timer;
    bool holds_due; /* atomic */
};

/* Owns rule->arguments from here on. Returns NULL if there is no room. */
RdmaFaultRule *rdma_faults_add(RdmaDevice *dev, const RdmaFaultRule *rule);
/* Removes a rule, or with 0 all rules. False if there is no such rule. */
bool rdma_faults_clear(RdmaDevice *dev, uint32_t number);

/* A bit for each status that such a request can really get. */
uint32_t rdma_fault_statuses(RdmaOpcode opcode, bool reliable,
                             bool takes_receive);

/* Whether the rule's qp= and peer= match. Either argument may be NULL. */
bool rdma_fault_rule_covers(const RdmaFaultRule *rule, const RdmaQp *qp,
                            const RdmaGid *peer);
/* Returns the first rule that fires, or NULL. Every rule counts its matches. */
const RdmaFaultRule *rdma_faults_fire(RdmaDevice *dev,
                                      const RdmaOccasion *occasion);
/* A random number from 0 to 1, for hostile timing. */
double rdma_faults_random(RdmaDevice *dev);

#endif
