/*
 * A send queue's doorbell, and when the extended provider may leave it out.
 *
 * hw/net/pvrdma and the device's life cycle call these with the device lock,
 * which may be shared, and with no other.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_SEND_DOORBELL_H
#define RDMA_SEND_DOORBELL_H

#include "hw/rdma/core/rdma_device.h"

void rdma_streams_init(RdmaDevice *dev);
/* The calling thread is the vCPU that rang. */
void rdma_qp_ring_send(RdmaQp *qp);
/* The calling vCPU is waiting for completions, so its requests must leave. */
void rdma_stream_end(RdmaDevice *dev);
/* The same for every vCPU, as before a command. */
void rdma_streams_end_all(RdmaDevice *dev);
/* Whether the calling vCPU's latest sends were a long stream. */
bool rdma_stream_was_long(const RdmaDevice *dev);
/* Saved state has no streams, but the guest's memory may tell of some. */
void rdma_streams_resume(RdmaDevice *dev);

#endif
