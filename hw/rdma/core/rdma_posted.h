/*
 * What a request's buffer held when it was posted: a copy for a request with
 * the inline flag, and with check-buffers=on a checksum for the others.
 *
 * A request may stay in the guest's ring long after its doorbell, so the
 * doorbell reads the buffers of those requests too.
 *
 * rdma_work.c calls these with the device lock and, if the device lock is
 * shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_POSTED_H
#define RDMA_POSTED_H

#include "rdma_types.h"

/* For all of a device's inline payloads. One full queue of the longest fits. */
#define RDMA_INLINE_POOL_BYTES (64U << 20)

/* What the device keeps of a request that is still in the ring. */
typedef struct RdmaPosted {
    uint32_t number; /* RdmaQp.sends_read, once the request is fetched */
    RdmaStatus status;
    bool summed;
    uint32_t checksum;
    uint32_t length;
    uint8_t *payload;
} RdmaPosted;

/* For each request that a doorbell leaves in the ring. False: out of memory. */
bool rdma_posted_keep(RdmaQp *qp, const RdmaSendWr *wr);
/* Gives a fetched request its payload or checksum, and maybe a bad status. */
void rdma_posted_attach(RdmaQp *qp, RdmaSendWr *wr);
/* Logs a changed buffer, for a request with a checksum that is succeeding. */
void rdma_posted_verify(RdmaQp *qp, const RdmaSendWr *wr);
/* Returns NULL if the pool or the host has no room. */
uint8_t *rdma_posted_new_payload(RdmaDevice *dev, uint32_t length);
void rdma_posted_free_payload(RdmaDevice *dev, RdmaSendWr *wr);
/* The ring's requests are being flushed or dropped. */
void rdma_posted_forget(RdmaQp *qp);

/* These two count bytes in the inline pool. A full pool refuses a charge. */
bool rdma_posted_charge(RdmaDevice *dev, uint64_t bytes);
void rdma_posted_refund(RdmaDevice *dev, uint64_t bytes);

#endif
