/*
 * What carries the guest's work.
 *
 * A backend pulls requests with rdma_qp_next_send and rdma_qp_take_recv, and
 * reports back through the other calls in rdma_work.h. States, signalling,
 * flushing and events are not its business.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_BACKEND_H
#define RDMA_BACKEND_H

#include "rdma_qp.h"

typedef struct RdmaBackendOps {
    /* Lowers the limits to what the backend can do. */
    void (*clamp_limits)(RdmaBackend *backend, RdmaLimits *limits);
    void (*destroy)(RdmaBackend *backend);

    /* Sets mr->key. Its upper 24 bits must be free in dev->mrs_by_key. */
    int (*create_mr)(RdmaBackend *backend, RdmaMr *mr);

    /* Sets qp->backend, and qp->number unless it is set already. */
    int (*create_qp)(RdmaBackend *backend, RdmaQp *qp);
    /* The QP has new attributes, and a state other than RESET or ERROR. */
    void (*modify_qp)(RdmaQp *qp, uint32_t mask);
    /* The QP entered RESET or ERROR: drop every reference to its requests. */
    void (*stop_qp)(RdmaQp *qp);
    /* The QP is in RESET. */
    void (*destroy_qp)(RdmaQp *qp);

    /* The send queue may hold new requests. */
    void (*kick_send)(RdmaQp *qp);
    /* Does a bounded amount of work, and schedules the device if more waits. */
    void (*run)(RdmaBackend *backend);

    /* Returns false for a frame that is the guest's Ethernet driver's. */
    bool (*receive_frame)(RdmaBackend *backend, const uint8_t *frame,
                          size_t len);
    /* The link has room again. */
    void (*link_ready)(RdmaBackend *backend);
} RdmaBackendOps;

struct RdmaBackend {
    const RdmaBackendOps *ops;
    RdmaDevice *dev;
};

typedef RdmaBackend *RdmaBackendFactory(RdmaDevice *dev);

#endif
