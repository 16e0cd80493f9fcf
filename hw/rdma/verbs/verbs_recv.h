/*
 * Passing receive requests to the host, from QPs' queues and from SRQs.
 *
 * Doorbells, jobs and verbs_cq.c call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_RECV_H
#define VERBS_RECV_H

#include "verbs_state.h"

typedef struct VerbsSrqSlot {
    uint64_t id;
    uint64_t serial; /* gives the order of posting */
    RdmaStatus status;
    uint32_t sge_count;
    uint32_t next_free;
    bool posted;
} VerbsSrqSlot;

/*
 * The host completes an SRQ's requests in any order, so slots keep their ids.
 */
struct VerbsSrq {
    RdmaSrq *srq; /* NULL once the guest has destroyed it */
    struct ibv_srq *host;
    uint64_t next_serial;
    uint32_t epoch;
    uint32_t posted;
    uint32_t first_free;
    uint32_t sges_per_slot;
    VerbsSrqSlot *slots;
    RdmaSge *sges;
};

int rdma_verbs_create_srq(RdmaBackend *backend, RdmaSrq *srq);
void rdma_verbs_destroy_srq(RdmaSrq *srq);
void rdma_verbs_kick_recv(RdmaQp *qp);
void rdma_verbs_cancel_recvs(VerbsQp *vqp);
void rdma_verbs_kick_srq(RdmaSrq *srq);
/* The SRQ must have a free slot, with room for the request's SGEs. */
void rdma_verbs_srq_post(VerbsSrq *vsrq, const RdmaRecvWr *wr);
/* Leaves the request's total length out. */
void rdma_verbs_srq_read_slot(const VerbsSrq *vsrq, uint32_t index,
                              RdmaRecvWr *wr);
void rdma_verbs_recv_completed(VerbsQp *vqp, const struct ibv_wc *wc,
                               RdmaStatus status);
void rdma_verbs_srq_completed(VerbsSrq *vsrq, uint32_t index,
                              const struct ibv_wc *wc, RdmaStatus status);

#endif
