/*
 * What a device and rdmacm-mux say to each other, on a UNIX stream socket.
 *
 * Records are in host byte order. The daemon answers each request with the same
 * record, as a response with a status. A MAD that it passes on to a device is a
 * request too, but is not answered.
 *
 * Both use it through mux_stream.h. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef MUX_PROTOCOL_H
#define MUX_PROTOCOL_H

#include <infiniband/umad.h>

#include "hw/rdma/address/rdma_gid.h"

#define RDMA_MUX_MAD_BYTES 256

enum {
    RDMA_MUX_REQUEST,
    RDMA_MUX_RESPONSE,
};

enum {
    RDMA_MUX_REGISTER_GID,
    RDMA_MUX_UNREGISTER_GID,
    RDMA_MUX_MAD,
};

enum {
    RDMA_MUX_OK,
    RDMA_MUX_INVALID,
    RDMA_MUX_EXISTS,
    RDMA_MUX_DENIED,
    RDMA_MUX_NOT_FOUND,
};

/* libibumad's struct ib_user_mad, without the array at its end. */
typedef struct RdmaMuxUmad {
    uint32_t agent_id;
    uint32_t status;
    uint32_t timeout_ms;
    uint32_t retries;
    uint32_t length;
    ib_mad_addr_t addr; /* the other end's, in either direction */
} RdmaMuxUmad;

typedef struct RdmaMuxRecord {
    uint32_t type;
    uint32_t operation;
    RdmaGid gid; /* the guest's */
    uint32_t status;
    uint32_t unused;
    uint32_t mad_length;
    RdmaMuxUmad umad;
    uint8_t mad[RDMA_MUX_MAD_BYTES];
    uint32_t padding;
} RdmaMuxRecord;

G_STATIC_ASSERT(sizeof(RdmaMuxUmad) == sizeof(struct ib_user_mad));
G_STATIC_ASSERT(offsetof(RdmaMuxRecord, umad) == 36);
G_STATIC_ASSERT(offsetof(RdmaMuxRecord, mad) == 100);
G_STATIC_ASSERT(sizeof(RdmaMuxRecord) == 360);

#endif
