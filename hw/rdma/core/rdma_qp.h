/*
 * A queue pair's structure, its lookup by number, and its events.
 *
 * Every layer calls these with the device lock and, if the device lock is
 * shared, the QP's, unless a function says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_QP_H
#define RDMA_QP_H

#include "rdma_types.h"
#include "hw/rdma/util/rdma_lock.h"

#define RDMA_GSI_HANDLE RDMA_GSI_QPN
#define RDMA_RNR_RETRY_FOREVER 7

/* A delay of requests or completions, by a fault rule or hostile timing. */
typedef struct RdmaHold {
    int64_t until; /* 0: no delay */
    uint32_t rule; /* 0: hostile timing */
} RdmaHold;

typedef struct RdmaBatch RdmaBatch;

struct RdmaQp {
    RdmaDevice *dev;
    RdmaPd *pd;
    RdmaCq *send_cq;
    RdmaCq *recv_cq;
    RdmaSrq *srq;
    void *send_queue;
    void *recv_queue;
    void *backend;
    uint32_t handle;
    uint32_t number;
    RdmaQpType type;
    RdmaQpCap cap;
    bool signal_all;
    uint32_t groups; /* the multicast groups that it is attached to */

    RdmaLock lock; /* for the fields below, the rings and the backend's state */
    RdmaQpAttr attr; /* attr.state may be read without the lock */
    bool established;
    bool draining;
    bool stopping; /* in ERROR, but the backend still has its requests */
    RdmaQpError last_error; /* only to be shown, so not saved */

    /* Fetched and not yet completed, oldest first. */
    RdmaSendWr *oldest_send;
    RdmaSendWr *newest_send;
    bool sends_fetched; /* the ring has no request from the last doorbell */
    bool has_recv;
    RdmaRecvWr recv;
    RdmaBatch *batch; /* NULL, unless one is open */
    bool was_written; /* atomic: by a peer, since the last send doorbell */
    RdmaKeyCache source; /* of the latest short message out */
    RdmaKeyCache target; /* and in */

    /* For rdma_posted.c. */
    uint32_t sends_read; /* fetched from the ring, ever */
    uint32_t sends_seen; /* examined, and still in the ring */
    GQueue posted;

    /* See rdma_qp_blame. */
    RdmaStatus blamed;
    char *blame;

    /* For rdma_injection.c. */
    RdmaHold request_hold;
    RdmaHold completion_hold;
    GQueue held_completions;
    bool has_stalled; /* the next request has had its stall */
    RdmaEvent injected_event;

    /* Under backlog_lock, the rules' lock and failing_lock, respectively. */
    GQueue backlog; /* the QP's entries in its CQs' backlogs */
    GList holding; /* in dev->rules->holding while data is set */
    GList failing; /* in dev->failing_qps while data is set */
};

RdmaQp *rdma_qp_find(RdmaDevice *dev, uint32_t number);

static inline bool rdma_qp_is_connected(const RdmaQp *qp)
{
    return qp->type == RDMA_QP_RC || qp->type == RDMA_QP_UC;
}

static inline bool rdma_qp_can_receive(const RdmaQp *qp)
{
    return qp->attr.state != RDMA_QP_RESET && qp->attr.state != RDMA_QP_INIT &&
           qp->attr.state != RDMA_QP_ERROR;
}

void rdma_qp_raise_event(RdmaQp *qp, RdmaEvent event);
/* A valid packet arrived. The first one in RTR raises an event. */
void rdma_qp_mark_established(RdmaQp *qp);

void rdma_qp_set_state(RdmaQp *qp, RdmaQpState state);
/* Has the device's next run fail the QP. It needs no lock on the QP. */
void rdma_qp_fail_later(RdmaQp *qp);
/* Undoes rdma_qp_fail_later. Needs failing_lock or the exclusive lock. */
void rdma_qp_cancel_failure(RdmaQp *qp);
/* Records why the QP will next fail with `status`, and returns `status`. */
RdmaStatus rdma_qp_blame(RdmaQp *qp, RdmaStatus status, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

#endif
