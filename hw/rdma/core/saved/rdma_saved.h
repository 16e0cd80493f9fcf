/*
 * Saving and loading a device's objects. Neither touches guest memory.
 *
 * pvrdma_saved.c calls these on a paused device, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_SAVED_H
#define RDMA_SAVED_H

#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/util/rdma_state_stream.h"

/* rdma_saved_objects.c. Loads only into a device that is reset and paused. */
void rdma_device_serialize(RdmaDevice *dev, RdmaStateStream *stream);

/* rdma_saved_faults.c. Loaded rules replace the device's. */
void rdma_faults_serialize(RdmaDevice *dev, RdmaStateStream *stream);
void rdma_stall_serialize(RdmaQp *qp, RdmaStateStream *stream);

/* rdma_saved_work.c */
void rdma_route_serialize(RdmaRoute *route, RdmaStateStream *stream);
/* The QP's requests in progress, `sends` of them in the send queue. */
void rdma_work_serialize(RdmaQp *qp, uint32_t sends, RdmaStateStream *stream);
void rdma_cq_serialize_backlog(RdmaCq *cq, RdmaStateStream *stream);

#endif
