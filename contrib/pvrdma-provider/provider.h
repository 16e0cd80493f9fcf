/*
 * The extended provider's objects. Each starts with libibverbs' own.
 *
 * libibverbs calls the verbs from any thread. A queue's lock covers its ring,
 * and the context's covers the page for calls. A CQ's lock comes before the
 * context's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PROVIDER_H
#define PROVIDER_H

#include <infiniband/driver.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "kernel.h"
#include "ring.h"

#define PORT_NUMBER 1

/* Whole pages that a child process does not share. */
typedef struct Buffer {
    void *start;
    size_t bytes;
} Buffer;

/* Where a resized queue has its ring. The kernel knows only the first ring. */
typedef struct ResizedRing {
    Buffer buffer;
    struct verbs_mr region;
} ResizedRing;

typedef struct Pd {
    struct ibv_pd verbs;
    uint32_t handle; /* the device's, as in each object below */
    atomic_uint
        users; /* windows and address handles, which the kernel does not see */
    atomic_uint windows;
} Pd;

typedef struct Context {
    struct verbs_context verbs;
    volatile uint32_t *doorbells;
    struct ibv_device_attr limits;
    PvrdmaOffer offer;

    struct ibv_pd *own_pd; /* for the provider's own regions */
    pthread_mutex_t lock;
    Buffer call_page;
    struct verbs_mr call_region;
} Context;

typedef struct Ah {
    struct ibv_ah verbs;
    PvrdmaAddressVector vector;
} Ah;

typedef struct Cq {
    struct verbs_cq verbs;
    uint32_t handle;
    pthread_spinlock_t lock;
    Ring ring;
    PvrdmaExtendedCqe current; /* of the extended interface */
    bool timestamps;
    uint32_t quiet_polls; /* atomic: empty polls that need no doorbell yet */
    bool sends_wait; /* atomic: one of its QPs has left a doorbell out */
    Buffer first_buffer; /* the kernel keeps it pinned, also after a resize */
    ResizedRing resized;
} Cq;

typedef struct WorkQueue {
    pthread_spinlock_t lock;
    Ring ring;
    uint32_t max_sge;
} WorkQueue;

typedef struct Srq {
    struct ibv_srq verbs;
    uint32_t handle;
    WorkQueue queue;
    Buffer buffer;
    ResizedRing resized;
} Srq;

typedef struct Qp {
    struct verbs_qp verbs;
    uint32_t handle;
    uint32_t opcodes; /* a bit for each ibv_wr_opcode that it can post */
    uint32_t max_inline;
    WorkQueue send;
    uint32_t quiet_sends; /* since the last doorbell */
    PvrdmaSendWqe *wqe; /* that is being built */
    /* Of the requests that are being built: */
    int error;
    uint32_t first_index;
    bool must_ring; /* the caller may reuse a buffer at once */
    WorkQueue recv;
    Buffer buffer;
    bool signals_all;
    uint32_t groups;
    struct ibv_ah_attr address; /* as set: the kernel's answer lacks parts */
} Qp;

static inline Context *context_of(struct ibv_context *context)
{
    return container_of(context, Context, verbs.context);
}

/* Whoever polls the CQ next may be waiting for the device. */
static inline void ring_at_next_poll(struct ibv_cq *cq, bool sends_wait)
{
    __atomic_store_n(&((Cq *)cq)->quiet_polls, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&((Cq *)cq)->sends_wait, sends_wait, __ATOMIC_RELAXED);
}

static inline void write_sges(void *to, const struct ibv_sge *sges,
                              size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ((PvrdmaSge *)to)[i] =
            (PvrdmaSge){ sges[i].addr, sges[i].length, sges[i].lkey };
    }
}

static inline void *fail(int error)
{
    errno = error;
    return NULL;
}

static inline sigset_t block_signals(void)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

static inline void restore_signals(const sigset_t *before)
{
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

/*
 * The stock driver fails a command if a signal is pending while it waits for
 * the response. This holds signals back until the end of the block.
 */
#define BLOCK_SIGNALS() \
    __attribute__((cleanup(restore_signals), unused)) sigset_t signals = \
        block_signals()

/* Each int below is 0 or an errno. */

/* buffer.c */
int buffer_allocate(Buffer *buffer, size_t bytes);
/* A CQ's or SRQ's: a page with the ring's state, and then its slots. */
int buffer_allocate_ring(Buffer *buffer, Ring *ring);
/* Accepts an empty buffer. */
void buffer_free(Buffer *buffer);
int buffer_register(struct ibv_pd *pd, void *start, size_t bytes, int access,
                    struct verbs_mr *region);
int buffer_allocate_resized(struct ibv_pd *pd, ResizedRing *resized,
                            Ring *ring);
/* Accepts an empty one, and what a failed allocation has left. */
void buffer_free_resized(ResizedRing *resized);

/* call.c */
int call_device(struct ibv_context *context, PvrdmaCall *call);

/* doorbell.c */
void ring_doorbell(struct ibv_context *context, unsigned offset,
                   uint32_t value);

/* poll.c */
void poll_init_readers(struct ibv_cq_ex *cq);
/* Hides the QP's completions that nobody has polled. */
void poll_purge(struct ibv_cq *verbs, uint32_t qp_num, bool keep_successes);

/* recv.c: all but the ring's memory. */
void recv_init_queue(WorkQueue *queue, uint32_t max_wr, uint32_t max_sge);

/* send.c */
void send_init_builders(struct ibv_qp_ex *qp);

/* Each file fills in its verbs. */
void ah_add_verbs(struct verbs_context_ops *ops);
void cq_add_verbs(struct verbs_context_ops *ops);
void mr_add_verbs(struct verbs_context_ops *ops);
void poll_add_verbs(struct verbs_context_ops *ops);
void qp_add_verbs(struct verbs_context_ops *ops);
void recv_add_verbs(struct verbs_context_ops *ops);
void send_add_verbs(struct verbs_context_ops *ops);
void srq_add_verbs(struct verbs_context_ops *ops);

#endif
