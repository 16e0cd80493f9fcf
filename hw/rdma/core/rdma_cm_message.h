/*
 * The connection manager's messages, as far as the device looks at them (IBA
 * 12.6).
 *
 * Code that holds a datagram for QP1 calls these. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_CM_MESSAGE_H
#define RDMA_CM_MESSAGE_H

#include "rdma_types.h"

/* The messages' attribute IDs. */
enum {
    RDMA_CM_NONE,
    RDMA_CM_REQ = 0x10,
    RDMA_CM_MRA,
    RDMA_CM_REJ,
    RDMA_CM_REP,
    RDMA_CM_RTU,
    RDMA_CM_DREQ,
    RDMA_CM_DREP,
    RDMA_CM_SIDR_REQ,
    RDMA_CM_SIDR_REP,
};

typedef struct RdmaCmMessage {
    uint16_t kind;
    uint16_t reason; /* of a REJ */
} RdmaCmMessage;

RdmaCmMessage rdma_cm_message_of(RdmaReader payload, uint32_t length);
const char *rdma_cm_reason_text(uint16_t reason);

#endif
