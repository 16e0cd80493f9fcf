/*
 * A CQ's doorbell. Polling or arming a CQ also decides who serves the links.
 *
 * hw/net/pvrdma calls these with the device lock, which may be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_CQ_DOORBELL_H
#define RDMA_CQ_DOORBELL_H

#include "hw/rdma/core/rdma_cq.h"

void rdma_cq_arm(RdmaCq *cq, RdmaArm arm);
/* The guest has locked the CQ and found it empty. */
RdmaDoorbellResult rdma_cq_polled_empty(RdmaCq *cq);

#endif
