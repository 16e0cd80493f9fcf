/*
 * Events for a CQ whose doorbell is polled, so that its arming can go unseen.
 *
 * pvrdma_queues.c calls it with the device lock and, if that is shared, the
 * CQ's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_CQ_WATCH_H
#define PVRDMA_CQ_WATCH_H

#include "hw/rdma/core/rdma_cq.h"

/* A completion has gone into its ring, or has found it full. */
void pvrdma_cq_watch_pushed(RdmaCq *cq);
/* These two take any CQ. */
void pvrdma_cq_watch_notified(RdmaCq *cq);
void pvrdma_cq_watch_free(RdmaCq *cq);
/* Gives any event that may be due, and arms it: saved state has no "maybe". */
void pvrdma_cq_watch_settle(RdmaCq *cq);

#endif
