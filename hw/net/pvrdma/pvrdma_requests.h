/*
 * Work requests, from the guest's rings.
 *
 * The core calls it through RdmaGuestOps, with the device lock and, if that is
 * shared, the lock of the queue's object.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_REQUESTS_H
#define PVRDMA_REQUESTS_H

#include "pvrdma_state.h"

uint32_t pvrdma_access_from_guest(uint32_t flags);
uint32_t pvrdma_region_access(const RdmaPd *pd, uint32_t flags);
uint32_t pvrdma_access_to_guest(uint32_t access);
uint32_t pvrdma_wqe_bytes(bool send, uint32_t max_sge);
RdmaQueueResult pvrdma_fetch_send(RdmaQp *qp, RdmaSendWr *wr, uint32_t *left);
RdmaQueueResult pvrdma_peek_send(RdmaQp *qp, uint32_t skip, RdmaSendWr *wr,
                                 uint32_t *left);
RdmaQueueResult pvrdma_fetch_recv(void *queue, RdmaRecvWr *wr, uint32_t *left);
RdmaQueueResult pvrdma_peek_recv(void *queue, uint32_t skip, RdmaRecvWr *wr);
/* Returns NULL if the sizes are past the limits, or do not fit the pages. */
PvrdmaRing *pvrdma_work_ring_new(Pvrdma *pv, PvrdmaRingLayout layout,
                                 uint32_t max_sge);

#endif
