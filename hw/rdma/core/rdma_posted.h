/*
 * What a request's buffer held when it was posted: a copy for one with the
 * inline flag, and with check-buffers=on a checksum for the others.
 *
 * A request may stay in the guest's ring long after its doorbell, so those that
 * are left there are looked at too.
 *
 * rdma_work.c calls it, with the device lock and, if that is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_POSTED_H
#define RDMA_POSTED_H

#include "rdma_types.h"

/* For all of a device's inline payloads. One full queue of the longest fits. */
#define RDMA_INLINE_POOL_BYTES (64U << 20)

/* Before a doorbell returns, if requests are left in the ring. */
void rdma_posted_look_ahead(RdmaQp *qp);
/* For a request that has just left the ring. It may set its status. */
void rdma_posted_attach(RdmaQp *qp, RdmaSendWr *wr);
/* For one that is about to succeed, and has a checksum. */
void rdma_posted_verify(RdmaQp *qp, const RdmaSendWr *wr);
void rdma_posted_free_payload(RdmaDevice *dev, RdmaSendWr *wr);
/* The ring's requests are being flushed or dropped. */
void rdma_posted_forget(RdmaQp *qp);

/* These two count bytes in the pool. The first may refuse. */
bool rdma_posted_charge(RdmaDevice *dev, uint64_t bytes);
void rdma_posted_refund(RdmaDevice *dev, uint64_t bytes);

/* A request's payload, and those of the requests that are still in the ring. */
void rdma_posted_serialize_payload(RdmaDevice *dev, RdmaSendWr *wr,
                                   RdmaStateStream *stream);
void rdma_posted_serialize(RdmaQp *qp, RdmaStateStream *stream);

#endif
