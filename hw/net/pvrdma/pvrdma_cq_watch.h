/*
 * Events for a CQ whose doorbell is polled.
 *
 * pvrdma_queues.c and a timer call it with the device lock. If that lock is
 * shared, they hold the CQ's lock too.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_CQ_WATCH_H
#define PVRDMA_CQ_WATCH_H

#include "hw/rdma/core/rdma_cq.h"

/* A completion has gone into the CQ's ring, or has found the ring full. */
void pvrdma_cq_watch_pushed(RdmaCq *cq);
/* These two also accept a CQ whose doorbell is not polled. */
void pvrdma_cq_watch_notified(RdmaCq *cq);
void pvrdma_cq_watch_free(RdmaCq *cq);
/*
 * Raises any event that may be due, and arms the CQ, since saved state cannot
 * say that a CQ may be armed.
 */
void pvrdma_cq_watch_settle(RdmaCq *cq);

#endif
