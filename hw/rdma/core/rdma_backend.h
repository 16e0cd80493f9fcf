/*
 * The table of operations of a backend, which carries the guest's work.
 *
 * A backend pulls requests with rdma_qp_next_send and rdma_qp_take_recv, and
 * reports back through the other calls in rdma_work.h. The core does states,
 * signalling, flushing and events.
 *
 * The core calls an operation with the device lock, unless its comment differs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_BACKEND_H
#define RDMA_BACKEND_H

#include "rdma_info.h"

typedef void RdmaJob(RdmaDevice *dev, void *data);

typedef enum RdmaServed {
    RDMA_SERVED_NOTHING,
    RDMA_SERVED_SOME,
    RDMA_SERVED_BULK,
} RdmaServed;

/* An operation may be NULL if there is nothing to do; see RDMA_BACKEND_CALL. */
typedef struct RdmaBackendOps {
    /*
     * Whether the device lock may be shared for stop_qp, and for kick_send to
     * enable_notify. An operation on a QP then has the QP's lock.
     */
    bool concurrent;
    /* Whether fault rules can act on the backend's packets and receives. */
    bool injects_faults;

    /* backend->dev is set. Lowers dev->limits to what the backend can do. */
    void (*start)(RdmaBackend *backend);
    /* Without the lock. The device is reset, or was never started. */
    void (*destroy)(RdmaBackend *backend);

    /*
     * A backend that has to wait for its host runs jobs in order, with the
     * lock held, on a thread of its own. Only jobs make or destroy objects.
     */
    void (*queue_job)(RdmaBackend *backend, RdmaJob *job, void *data);
    /* Without the lock. Waits for the jobs that are queued now. */
    void (*wait_for_jobs)(RdmaBackend *backend);

    /* These are called only from jobs, and may let go of the lock to wait. */
    int (*open)(RdmaBackend *backend); /* a driver has come */
    void (*query_port)(RdmaBackend *backend);
    void (*bind_gid)(RdmaBackend *backend, const RdmaGid *gid);
    void (*unbind_gid)(RdmaBackend *backend, const RdmaGid *gid);
    int (*create_pd)(RdmaBackend *backend, RdmaPd *pd);
    void (*destroy_pd)(RdmaPd *pd);
    /* mr->key and mr->rkey are one random key. This may change either. */
    int (*create_mr)(RdmaBackend *backend, RdmaMr *mr);
    void (*destroy_mr)(RdmaMr *mr);
    /* The region's key is about to mean other memory, or none. */
    void (*release_key)(const RdmaMr *mr);
    int (*create_cq)(RdmaBackend *backend, RdmaCq *cq);
    void (*destroy_cq)(RdmaCq *cq);
    int (*create_srq)(RdmaBackend *backend, RdmaSrq *srq);
    void (*destroy_srq)(RdmaSrq *srq);
    /* Sets qp->number, unless it is set already. */
    int (*create_qp)(RdmaBackend *backend, RdmaQp *qp);
    /* The QP is about to get `attr`, whose state is not RESET or ERROR. */
    int (*modify_qp)(RdmaQp *qp, const RdmaQpAttr *attr, uint32_t mask);
    void (*query_qp)(RdmaQp *qp);
    /* The QP entered RESET or ERROR: drop every reference to its requests. */
    void (*stop_qp)(RdmaQp *qp);
    /* The QP is in RESET. */
    void (*destroy_qp)(RdmaQp *qp);
    /* Stop and restart an adapter's DMA, which dev->paused does not stop. */
    RdmaJob *suspend;
    RdmaJob *resume;
    /*
     * Only with an adapter. Stops its DMA for good, marks all that it could
     * write as dirty, and sets dev->quiesced.
     */
    RdmaJob *quiesce;

    /* The others never wait. A kick says that a queue may have new requests. */
    void (*kick_send)(RdmaQp *qp);
    /* Follows kick_send, without the QP's lock. */
    void (*kicked)(RdmaBackend *backend);
    void (*kick_recv)(RdmaQp *qp);
    void (*kick_srq)(RdmaSrq *srq);
    /* The guest found the CQ empty, or is about to sleep on it. */
    void (*poll_cq)(RdmaCq *cq);
    void (*arm_cq)(RdmaCq *cq);
    /* Does a bounded amount of work, and schedules the device if more waits. */
    void (*run)(RdmaBackend *backend);
    /* Polls the links once. A vCPU stops early when it has a completion. */
    RdmaServed (*serve)(RdmaBackend *backend, bool by_vcpu);
    /*
     * Has links wake the engine for their next work: all links, or only the
     * ones idle since the last call. Returns false if a link has work already.
     */
    bool (*enable_notify)(RdmaBackend *backend, bool all);

    /* The link may have changed, or the device started, stopped or paused. */
    void (*state_changed)(RdmaBackend *backend);
    /* Lowers the Ethernet link's state to what the backend can carry. */
    void (*limit_link)(RdmaBackend *backend, RdmaLinkState *link);
    RdmaPortHandlers port;
    /* The ranges of RAM have changed. */
    void (*ram_changed)(RdmaBackend *backend);
    /* Takes a connection to rdmacm-mux, or -1 if the last has closed. */
    void (*set_mux)(RdmaBackend *backend, int fd);
    RdmaQpTransportInfo (*describe_qp)(const RdmaQp *qp);
    /* Writes what the QP's unfinished sends wait for, in RDMA_TEXT_BYTES. */
    void (*explain_wait)(const RdmaQp *qp, char *text);

    /*
     * Saved state. serialize_qp is called only for a QP that can receive. While
     * loading, these and the operations that make objects are outside a job.
     */
    void (*serialize)(RdmaBackend *backend, RdmaStateStream *stream);
    void (*serialize_gid)(RdmaBackend *backend, const RdmaGid *gid,
                          RdmaStateStream *stream);
    void (*serialize_srq)(RdmaSrq *srq, RdmaStateStream *stream);
    void (*serialize_qp)(RdmaQp *qp, RdmaStateStream *stream);
} RdmaBackendOps;

struct RdmaBackend {
    const RdmaBackendOps *ops;
    RdmaDevice *dev;
};

/* Calls an operation that may be missing. */
#define RDMA_BACKEND_CALL(dev, op, ...) \
    ((dev)->backend->ops->op ? (dev)->backend->ops->op(__VA_ARGS__) : (void)0)
/* Calls an operation that has a result. A missing one gives 0. */
#define RDMA_BACKEND_TRY(dev, op, ...) \
    ((dev)->backend->ops->op ? (dev)->backend->ops->op(__VA_ARGS__) : 0)

#endif
