/*
 * A queue pair's structure, its lookup by number, and its events.
 *
 * Every layer calls it with the device lock and, if that is shared, the QP's,
 * unless a function says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_QP_H
#define RDMA_QP_H

#include "rdma_qp_types.h"
#include "hw/rdma/util/rdma_lock.h"

#define RDMA_GSI_HANDLE RDMA_GSI_QPN
#define RDMA_RNR_RETRY_FOREVER 7

/* What a rule, or hostile timing, keeps back. */
typedef struct RdmaHold {
    int64_t until; /* 0: nothing */
    uint32_t rule; /* 0: hostile timing */
} RdmaHold;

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

    RdmaLock lock; /* for the rest, its rings, and the backend's state */
    RdmaQpAttr attr; /* the state may be read without it */
    bool established;
    bool draining;
    bool stopping; /* in ERROR, but the backend still has its requests */
    RdmaQpError last_error; /* only to be shown, so not saved */

    /* Fetched and not yet completed, oldest first. */
    RdmaSendWr *oldest_send;
    RdmaSendWr *newest_send;
    bool sends_fetched; /* all that were there at the last doorbell */
    bool has_recv;
    RdmaRecvWr recv;

    /* For rdma_posted.c. */
    uint32_t sends_read; /* from the ring, ever */
    uint32_t sends_seen; /* of those that are still only there */
    GQueue posted;

    /* For rdma_failures.c. */
    RdmaStatus blamed;
    char *blame;

    /* For rdma_injection.c. */
    RdmaHold request_hold;
    RdmaHold completion_hold;
    GQueue held_completions;
    bool has_stalled; /* for the request that is next */
    RdmaEvent injected_event;

    /* The device has locks for these. */
    GQueue backlog; /* its part of its CQs' backlogs */
    GList holding; /* in dev->faults.holding while data is set */
    GList failing; /* in dev->failing_qps while data is set */
};

RdmaQp *rdma_qp_find(RdmaDevice *dev, uint32_t number);

static inline bool rdma_qp_can_receive(const RdmaQp *qp)
{
    return qp->attr.state != RDMA_QP_RESET && qp->attr.state != RDMA_QP_INIT &&
           qp->attr.state != RDMA_QP_ERROR;
}

void rdma_qp_raise_event(RdmaQp *qp, RdmaEvent event);
/* A valid packet arrived. The first one in RTR is worth an event. */
void rdma_qp_mark_established(RdmaQp *qp);

void rdma_qp_set_state(RdmaQp *qp, RdmaQpState state);
/* Has the device's next run fail the QP. It needs no lock on the QP. */
void rdma_qp_fail_later(RdmaQp *qp);
/* Undoes rdma_qp_fail_later. With failing_lock, if the device lock is shared.
 */
void rdma_qp_cancel_failure(RdmaQp *qp);
/* Says why the QP's next failure will have this status, and returns that. */
RdmaStatus rdma_qp_blame(RdmaQp *qp, RdmaStatus status, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

#endif
