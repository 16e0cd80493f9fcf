/*
 * The table of operations on the guest's queues, whatever their layout.
 *
 * hw/net/pvrdma fills the table in, and passes each `queue` when it creates the
 * object. The core calls an operation with the device lock and, if the device
 * lock is shared, the lock of the queue's object.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_GUEST_H
#define RDMA_GUEST_H

#include "rdma_types.h"

typedef enum RdmaQueueResult {
    RDMA_QUEUE_OK,
    RDMA_QUEUE_WAIT, /* nothing to fetch, or no room to push */
    RDMA_QUEUE_BROKEN, /* an impossible index, or not RAM; already counted */
} RdmaQueueResult;

typedef struct RdmaQueueShape {
    enum {
        RDMA_QUEUE_SEND,
        RDMA_QUEUE_RECV,
        RDMA_QUEUE_CQ,
    } kind;
    uint32_t depth;
    uint32_t max_sge;
    uint32_t fetched; /* and not yet released */
    uint32_t max_inline;
} RdmaQueueShape;

typedef struct RdmaGuestOps {
    /* Copies the next WQE. Its slot stays taken until `release`. */
    RdmaQueueResult (*fetch_send)(RdmaQp *qp, RdmaSendWr *wr, uint32_t *left);
    /* Copies the WQE that is `skip` behind the next, and leaves it there. */
    RdmaQueueResult (*peek_send)(RdmaQp *qp, uint32_t skip, RdmaSendWr *wr,
                                 uint32_t *left);
    /* Gives a work queue's oldest fetched slots back to the guest. */
    RdmaQueueResult (*release)(void *queue, uint32_t slots);
    /* As fetch_send. */
    RdmaQueueResult (*fetch_recv)(void *queue, RdmaRecvWr *wr, uint32_t *left);
    /* Copies the WQE that is `skip` behind the next, and leaves it there. */
    RdmaQueueResult (*peek_recv)(void *queue, uint32_t skip, RdmaRecvWr *wr);
    /* Starts again from index 0, without touching guest memory. */
    void (*rewind)(void *queue);
    /* From now on the guest must ring for each receive that it posts. */
    void (*enable_recv_notify)(RdmaQp *qp);
    /*
     * Tells the extended provider whether the device will look at the send
     * queue without a doorbell.
     */
    void (*suppress_send_notify)(RdmaQp *qp, bool suppress);
    /*
     * Lets the extended provider leave out the doorbells of some empty polls.
     */
    void (*suppress_poll_notify)(RdmaCq *cq, uint32_t polls);

    /*
     * Says in *count how many fitted. The result is about the first of the
     * rest.
     */
    RdmaQueueResult (*push_completions)(RdmaCq *cq,
                                        const RdmaCompletion *completions,
                                        uint32_t *count);
    /*
     * While the guest may be purging a CQ, slots that look free can hold live
     * entries. A held CQ uses only the room that it had when the hold began.
     */
    void (*hold_cq)(RdmaCq *cq, bool hold);
    /* Whether the guest has taken every entry. */
    bool (*cq_is_empty)(RdmaCq *cq);
    void (*notify_cq)(RdmaCq *cq);
    void (*raise_event)(RdmaDevice *dev, RdmaEvent event, uint32_t handle);

    bool (*read_page_list)(RdmaDevice *dev, uint64_t list, uint32_t count,
                           uint64_t *pages);

    /* The object is being destroyed: free its queues and undelivered events. */
    void (*free_cq_ring)(RdmaCq *cq);
    void (*free_srq_ring)(RdmaSrq *srq);
    void (*free_qp_rings)(RdmaQp *qp);

    /* Saves a queue, or makes one from saved state. */
    void (*serialize_queue)(RdmaDevice *dev, void **queue, RdmaQueueShape shape,
                            RdmaStateStream *stream);
    /* Frees a loaded queue that no object took. `queue` may be NULL. */
    void (*free_queue)(void *queue);
} RdmaGuestOps;

#endif
