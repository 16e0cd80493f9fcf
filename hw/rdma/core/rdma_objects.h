/*
 * Creating and destroying contexts, PDs, CQs, SRQs and QPs.
 *
 * A guest whose command is interrupted by a signal forgets the object that it
 * made. So destroying an object destroys whatever still depends on it.
 *
 * Commands, resets and loading call these from jobs, with the device lock held
 * exclusively.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_OBJECTS_H
#define RDMA_OBJECTS_H

#include "rdma_types.h"

typedef struct RdmaQpInit {
    RdmaQpType type;
    RdmaCq *send_cq;
    RdmaCq *recv_cq;
    RdmaSrq *srq;
    void *send_queue;
    void *recv_queue; /* NULL with an SRQ */
    RdmaQpCap cap;
    bool signal_all;
    uint32_t number; /* 0, unless the QP comes from saved state */
} RdmaQpInit;

/* The handle is below max_context. An older context with it is destroyed. */
int rdma_context_create(RdmaDevice *dev, uint32_t handle);
void rdma_context_destroy(RdmaContext *context);
void rdma_context_destroy_all(RdmaDevice *dev);

int rdma_pd_create(RdmaContext *context, RdmaPd **created);
void rdma_pd_destroy(RdmaPd *pd);

int rdma_cq_create(RdmaContext *context, uint32_t depth, void *queue,
                   RdmaCq **created);
/*
 * The caller then gives the CQ a ring in the region, with room for the
 * `in_ring` completions that the guest has not taken.
 */
int rdma_cq_resize(RdmaCq *cq, uint32_t depth, uint32_t in_ring,
                   RdmaMr *region);
/* Two steps of that, for loading. */
bool rdma_cq_fits_region(const RdmaCq *cq, const RdmaMr *region);
void rdma_cq_set_region(RdmaCq *cq, RdmaMr *region);
void rdma_cq_destroy(RdmaCq *cq);

int rdma_srq_create(RdmaPd *pd, uint32_t max_wr, uint32_t max_sge, void *queue,
                    RdmaSrq **created);
/* Not if the backend has an SRQ of its own, which holds the receives. */
bool rdma_srq_can_resize(const RdmaDevice *dev);
/* The caller then gives the SRQ a ring in the region. */
int rdma_srq_resize(RdmaSrq *srq, uint32_t max_wr, RdmaMr *region);
/* Two steps of that, for loading. */
bool rdma_srq_fits_region(const RdmaSrq *srq, const RdmaMr *region);
void rdma_srq_set_region(RdmaSrq *srq, RdmaMr *region);
void rdma_srq_destroy(RdmaSrq *srq);

int rdma_qp_create(RdmaPd *pd, const RdmaQpInit *init, RdmaQp **created);
void rdma_qp_destroy(RdmaQp *qp);

#endif
