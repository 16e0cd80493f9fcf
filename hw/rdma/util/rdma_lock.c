/*
 * Waiting for the data path's locks.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_lock.h"

/* A spin is some 10 to 50 ns. */
#define BRIEF_SPINS 16
#define SPINS 256
#define YIELDS 32
#define SLEEP_US 50

__thread unsigned rdma_thread_index;
static unsigned indexed_threads;

static void relax(unsigned round)
{
    if (round >= SPINS + YIELDS) {
        g_usleep(SLEEP_US);
    } else if (round >= SPINS) {
        g_thread_yield();
    } else {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        /* "yield" does nothing without SMT; "isb" lasts as long as a pause. */
        __asm__ volatile("isb");
#endif
    }
}

__attribute__((noinline, cold)) bool rdma_lock_contended(RdmaLock *lock,
                                                         bool briefly)
{
    for (unsigned round = 0; !briefly || round < BRIEF_SPINS; round++) {
        if (!RDMA_LOAD(lock->held) && rdma_trylock(lock)) {
            return true;
        }
        relax(round);
    }
    return false;
}

/* Waits first: a thread that took the mutex would stop the others sharing. */
__attribute__((noinline)) bool rdma_share_contended(RdmaSharedLock *shared)
{
    if (!rdma_thread_index) {
        rdma_thread_index =
            1 + __atomic_fetch_add(&indexed_threads, 1, __ATOMIC_SEQ_CST) %
                    (RDMA_THREADS - 1);
    }
    for (unsigned round = 0; round < SPINS + YIELDS; round++) {
        unsigned state = RDMA_LOAD(shared->state);

        if (state == RDMA_SHARING_OFF) {
            break;
        }
        if (state == RDMA_SHARING_ON && rdma_try_share(shared)) {
            return true;
        }
        relax(round);
    }
    return false;
}

void rdma_shared_lock_close(RdmaSharedLock *shared)
{
    unsigned threads;

    if (RDMA_LOAD(shared->state) != RDMA_SHARING_ON) {
        return;
    }
    __atomic_store_n(&shared->state, RDMA_SHARING_SOON, __ATOMIC_SEQ_CST);
    threads = __atomic_load_n(&indexed_threads, __ATOMIC_SEQ_CST);
    for (unsigned i = 1; i < RDMA_THREADS && i <= threads; i++) {
        uint32_t *held = &shared->threads[i].lock.held;

        for (unsigned round = 0; __atomic_load_n(held, __ATOMIC_SEQ_CST);
             round++) {
            relax(round);
        }
    }
}

void rdma_shared_lock_open(RdmaSharedLock *shared, bool allowed)
{
    __atomic_store_n(&shared->state,
                     allowed ? RDMA_SHARING_ON : RDMA_SHARING_OFF,
                     __ATOMIC_RELEASE);
}
