/*
 * Completion queues: events, and the backlog behind a full ring.
 *
 * Doorbells and rdma_work.c call these with the device lock, which may be
 * shared. A function takes the CQ's lock itself, unless its comment differs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_CQ_H
#define RDMA_CQ_H

#include "rdma_info.h"
#include "hw/rdma/util/rdma_timer.h"

/* A CQ overruns when its backlog exceeds both this and the CQ's depth. */
#define RDMA_CQ_MIN_BACKLOG 1024U
/*
 * The budget covers a backlog up to its CQ's depth. All CQs share this excess.
 */
#define RDMA_CQ_SHARED_BACKLOG 65536U

typedef enum RdmaArm {
    RDMA_ARM_NONE,
    RDMA_ARM_SOLICITED,
    RDMA_ARM_ANY,
} RdmaArm;

/*
 * An armed CQ's event waits for `count` completions, but at most `period_us`.
 */
typedef struct RdmaModeration {
    uint16_t count;
    uint16_t period_us;
    uint16_t waiting; /* completions that have had no event yet */
    RdmaTimer timer;
} RdmaModeration;

struct RdmaCq {
    RdmaContext *context;
    void *queue;
    void *backend;
    uint32_t handle;
    uint32_t depth;
    uint32_t users; /* send and receive queues */
    bool timestamps;
    RdmaMr *region; /* that holds the ring, once the CQ has been resized */

    RdmaLock lock; /* for the fields below, and the ring */
    RdmaArm arm; /* atomic, as are the next three */
    uint32_t quiet_polls; /* 1 more than the guest was told; 0: unknown */
    bool pushed; /* since the last empty poll */
    bool awaits_poll; /* the CQ may be held, or have a backlog */
    bool held; /* see RdmaGuestOps.hold_cq */
    bool failed;
    GQueue backlog; /* of RdmaCompletion, waiting for room in the ring */
    RdmaModeration moderation;
};

/* These three need the device lock exclusively. */
void rdma_cq_init_moderation(RdmaCq *cq);
void rdma_cq_moderate(RdmaCq *cq, uint16_t count, uint16_t period_us);
/* cq->region is being destroyed, as when its process ends. */
void rdma_cq_lose_ring(RdmaCq *cq);

/* Returns false if the CQ has failed, and completions are lost. */
bool rdma_cq_push(RdmaCq *cq, RdmaQp *qp, const RdmaCompletion *completions,
                  uint32_t count);
bool rdma_cq_backlog_has_room(const RdmaCq *cq);
bool rdma_cq_add_to_backlog(RdmaCq *cq, RdmaQp *qp, const RdmaCompletion *wc);
/* With the CQ's lock. `cause` follows "CQ N", or is NULL for a fault rule. */
void rdma_cq_fail(RdmaCq *cq, const char *cause);
/* Arms the CQ. With `at_once`, the event comes without a completion. */
void rdma_cq_request_event(RdmaCq *cq, RdmaArm arm, bool at_once);
/* With the CQ's lock, after an empty poll: moves the backlog to the ring. */
void rdma_cq_release_backlog(RdmaCq *cq);
/*
 * With the CQ's lock, when the guest's polls do not reach the device: takes an
 * empty ring for a poll. Returns true if the CQ was waiting for a poll.
 */
bool rdma_cq_presume_poll(RdmaCq *cq);
/*
 * Drops the QP's backlog and holds its CQs, which the guest is about to purge.
 */
void rdma_cq_purge(RdmaQp *qp);

#endif
