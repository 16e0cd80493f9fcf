/*
 * Shared receive queues.
 *
 * Commands, doorbells and backends call it, with the device lock, which may be
 * shared to post and fetch.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_SRQ_H
#define RDMA_SRQ_H

#include "rdma_guest.h"
#include "rdma_info.h"
#include "hw/rdma/util/rdma_lock.h"

struct RdmaSrq {
    RdmaPd *pd;
    void *queue;
    void *backend;
    uint32_t handle;
    uint32_t max_wr;
    uint32_t max_sge;
    uint32_t users;
    RdmaMr *region; /* that holds the ring, once the SRQ has been resized */

    RdmaLock lock; /* for the fields below, and the ring */
    uint32_t limit; /* 0: not armed */
    bool failed;
};

int rdma_srq_set_limit(RdmaSrq *srq, uint32_t limit);
/* The guest rang the SRQ's doorbell. */
RdmaDoorbellResult rdma_srq_posted(RdmaSrq *srq);
RdmaQueueResult rdma_srq_fetch(RdmaSrq *srq, RdmaRecvWr *wr);
/* As RdmaGuestOps.peek_recv. Returns false if there is no such request. */
bool rdma_srq_peek(RdmaSrq *srq, uint32_t skip, RdmaRecvWr *wr);
void rdma_srq_fail(RdmaSrq *srq);

/* The PD that the keys of the QP's receives belong to. */
RdmaPd *rdma_qp_recv_pd(const RdmaQp *qp);

#endif
