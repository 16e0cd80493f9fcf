/*
 * The data path's locks.
 *
 * A message takes several, each for a moment. So they spin, and unlocking is a
 * plain store: a mutex would double the atomic instructions. A waiter soon
 * yields, as the holder may be waiting for the waiter's processor.
 *
 * Any layer and any thread uses these. docs/architecture.md gives their order.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_LOCK_H
#define RDMA_LOCK_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* For a word that is only a hint, or that a fence or lock beside it orders. */
#define RDMA_LOAD(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)
#define RDMA_STORE(word, value) \
    __atomic_store_n(&(word), (value), __ATOMIC_RELAXED)
/* These two leave the cache line shared unless they change it. */
#define RDMA_SET(word, value) \
    (RDMA_LOAD(word) == (value) ? (void)0 : RDMA_STORE(word, value))
#define RDMA_TAKE(word) \
    (RDMA_LOAD(word) ? __atomic_exchange_n(&(word), 0, __ATOMIC_SEQ_CST) : 0)

static inline void rdma_fence(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

/* Processors fetch cache lines in pairs. */
#define RDMA_CACHE_LINES_BYTES 128

typedef struct RdmaLock {
    uint32_t held;
} RdmaLock;

static inline bool rdma_trylock(RdmaLock *lock)
{
    return !__atomic_exchange_n(&lock->held, 1, __ATOMIC_SEQ_CST);
}

bool rdma_lock_contended(RdmaLock *lock, bool briefly);

static inline void rdma_lock(RdmaLock *lock)
{
    if (G_UNLIKELY(!rdma_trylock(lock))) {
        rdma_lock_contended(lock, false);
    }
}

/* Waits out a holder with a small message, but not one with a long copy. */
static inline bool rdma_trylock_briefly(RdmaLock *lock)
{
    return G_LIKELY(rdma_trylock(lock)) || rdma_lock_contended(lock, true);
}

static inline void rdma_unlock(RdmaLock *lock)
{
    __atomic_store_n(&lock->held, 0, __ATOMIC_RELEASE);
}

/*
 * A thread gets an index when it first shares a lock, and has 0 until then.
 * Beyond RDMA_THREADS, threads share an index, and take turns.
 */
#define RDMA_THREADS 64U
extern __thread unsigned rdma_thread_index;

/*
 * Lets threads share a mutex that nobody holds. Each thread has its own word,
 * so sharing moves no cache line. The mutex's holder closes the shared lock,
 * and opens it again before unlocking. It starts closed.
 */
typedef struct RdmaSharedLock {
    struct {
        RdmaLock lock;
        uint8_t apart[RDMA_CACHE_LINES_BYTES - sizeof(RdmaLock)];
    } threads[RDMA_THREADS];
    enum {
        RDMA_SHARING_OFF,
        RDMA_SHARING_SOON,
        RDMA_SHARING_ON,
    } state;
} RdmaSharedLock;

bool rdma_share_contended(RdmaSharedLock *shared);

static inline bool rdma_try_share(RdmaSharedLock *shared)
{
    RdmaLock *own = &shared->threads[rdma_thread_index].lock;

    if (!rdma_thread_index || !rdma_trylock(own)) {
        return false;
    }
    if (__atomic_load_n(&shared->state, __ATOMIC_SEQ_CST) == RDMA_SHARING_ON) {
        return true;
    }
    rdma_unlock(own);
    return false;
}

/* If this returns false, take the mutex instead. */
static inline bool rdma_share(RdmaSharedLock *shared)
{
    return G_LIKELY(rdma_try_share(shared)) || rdma_share_contended(shared);
}

static inline void rdma_unshare(RdmaSharedLock *shared)
{
    rdma_unlock(&shared->threads[rdma_thread_index].lock);
}

/* Returns when no thread shares the lock. */
void rdma_shared_lock_close(RdmaSharedLock *shared);
/* Unless sharing is `allowed`, other threads go on taking the mutex. */
void rdma_shared_lock_open(RdmaSharedLock *shared, bool allowed);

#endif
