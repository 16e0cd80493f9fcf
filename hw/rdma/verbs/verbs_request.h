/*
 * A request on its way to the host: what to do with it, and its id there.
 *
 * The code that posts and completes requests uses it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_REQUEST_H
#define VERBS_REQUEST_H

#include "verbs_state.h"

/* Requests or completions in one host call. */
#define VERBS_BATCH 32

/* What becomes of a request. */
typedef enum VerbsAction {
    VERBS_POST,
    VERBS_WAIT, /* the QP is woken later */
    VERBS_COMPLETE_LOCALLY,
} VerbsAction;

typedef enum VerbsWorkKind {
    VERBS_WORK_SEND,
    VERBS_WORK_RECV,
    VERBS_WORK_SRQ,
} VerbsWorkKind;

#define VERBS_EPOCH_MASK 0x3fffffU
#define VERBS_INDEX_MASK 0xffffffU

/* A host request's id. It holds no pointer: a completion can outlive its QP. */
typedef union VerbsWorkId {
    uint64_t value;
    struct {
        uint64_t kind : 2;
        uint64_t handle : 16;
        uint64_t epoch : 22;
        uint64_t index : 24;
    };
} VerbsWorkId;

static inline uint64_t rdma_verbs_work_id(VerbsWorkKind kind, uint32_t handle,
                                          uint32_t epoch, uint32_t index)
{
    return (VerbsWorkId){
        .kind = kind, .handle = handle, .epoch = epoch, .index = index
    }
        .value;
}

static inline uint32_t rdma_verbs_new_epoch(VerbsBackend *verbs)
{
    return ++verbs->epoch & VERBS_EPOCH_MASK;
}

/* Moves the QP to the back of this queue, or with NULL, out of any. */
void rdma_verbs_wait_in(VerbsQp *vqp, GQueue *queue);
/* Has the QP, or each QP in the queue, try again in the device's next run. */
void rdma_verbs_wake(VerbsQp *vqp);
void rdma_verbs_wake_all(GQueue *queue);

#endif
