/*
 * The engine: the device's own thread, which serves its timers and links.
 * rdma_polling.c says when the engine spins and when it sleeps.
 *
 * The engine holds the device lock, shared if the host allows, for one turn at
 * a time.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_engine.h"

#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/util/rdma_epoll.h"
#include "hw/rdma/util/rdma_signals.h"
#include "rdma_polling.h"

/* Any sleep takes longer than this, so the engine spins for a shorter wait. */
#define SHORTEST_SLEEP_NS 5000
/* While the engine spins, it polls its descriptors this often. */
#define DISPATCH_NS 50000

typedef enum Signal {
    RUNNING,
    WOKEN,
    WAITING, /* only the eventfd wakes the engine */
} Signal;

struct RdmaEngine {
    RdmaDevice *dev;
    void (*run_due)(RdmaDevice *dev);
    GThread *thread;
    int epoll;
    RdmaWatch wake;

    /* Atomic. */
    Signal signal;
    bool scheduled;
    bool delegated;
    bool stop;
};

static __thread const RdmaEngine *this_engine;

static void wake(RdmaEngine *engine)
{
    if (__atomic_exchange_n(&engine->signal, WOKEN, __ATOMIC_SEQ_CST) ==
        WAITING) {
        eventfd_write(engine->wake.fd, 1);
    }
}

void rdma_engine_cq_armed(RdmaDevice *dev)
{
    RDMA_SET(dev->polling.armed, true);
    rdma_fence();
    if (RDMA_LOAD(dev->polling.state) == RDMA_ENGINE_WATCHING) {
        wake(dev->engine);
    }
}

void rdma_engine_link_ready(RdmaDevice *dev)
{
    /* Pairs with the fence in rdma_polling.c's fall_asleep. */
    rdma_fence();
    if (!dev->engine) {
        dev->host_ops->schedule(dev->host);
    } else if (RDMA_LOAD(dev->polling.state) == RDMA_ENGINE_ASLEEP) {
        wake(dev->engine);
    }
}

void rdma_engine_schedule(void *runner)
{
    RdmaEngine *engine = runner;

    RDMA_STORE(engine->scheduled, true);
    wake(engine);
}

/* The engine reads timers.next_run after each turn, so need not wake itself. */
void rdma_engine_set_timer(void *engine, int64_t deadline_ns G_GNUC_UNUSED)
{
    if (engine != this_engine) {
        wake(engine);
    }
}

void rdma_engine_delegate(RdmaEngine *engine)
{
    RDMA_STORE(engine->delegated, true);
    engine->dev->host_ops->schedule(engine->dev->host);
}

bool rdma_engine_take_delegated(RdmaEngine *engine)
{
    return RDMA_TAKE(engine->delegated);
}

static int64_t until_next_timer(RdmaDevice *dev)
{
    int64_t deadline = RDMA_LOAD(dev->timers.next_run);

    return deadline == RDMA_NEVER || dev->paused ?
               RDMA_NEVER :
               MAX(deadline - dev->host_ops->now_ns(dev->host), 0);
}

/* A moving average, which one lost time slice cannot raise far. */
static void note_lateness(RdmaDevice *dev)
{
    int64_t usual = dev->polling.wake_ns;
    int64_t late =
        rdma_timer_now(&dev->timers) - RDMA_LOAD(dev->timers.next_run);

    late = CLAMP(late, 0, 3 * usual + SHORTEST_SLEEP_NS);
    RDMA_STORE(dev->polling.wake_ns, usual + (late - usual) / 4);
}

/* Returns how long the engine may sleep. */
static int64_t take_turn(RdmaEngine *engine, int64_t now)
{
    RdmaDevice *dev = engine->dev;
    int64_t wait = until_next_timer(dev), links_wait;

    if (!dev->host_ops->may_dma(dev->host)) {
        rdma_engine_delegate(engine);
        /* The host's run sets the timer again. */
        return wait ?: RDMA_NEVER;
    }
    if (!wait) {
        note_lateness(dev);
    }
    if (RDMA_TAKE(engine->scheduled) || !wait) {
        engine->run_due(dev);
    }
    links_wait = rdma_polling_engine_turn(dev, now);
    return links_wait ? MIN(links_wait, until_next_timer(dev)) : 0;
}

static int64_t take_turn_with_lock(RdmaEngine *engine, int64_t now)
{
    const RdmaHostOps *ops = engine->dev->host_ops;
    void *host = engine->dev->host;
    bool shared = ops->lock_shared && ops->lock_shared(host);
    int64_t wait;

    if (!shared) {
        ops->lock(host);
    }
    wait = take_turn(engine, now);
    (shared ? ops->unlock_shared : ops->unlock)(host);
    return wait;
}

static void *run(void *opaque)
{
    RdmaEngine *engine = opaque;
    int64_t dispatched = 0;

    this_engine = engine;
    rdma_block_signals();
    prctl(PR_SET_TIMERSLACK, 1);
    for (;;) {
        int64_t now = rdma_monotonic_ns(), wait;

        RDMA_TAKE(engine->signal);
        if (RDMA_LOAD(engine->stop)) {
            return NULL;
        }
        wait = take_turn_with_lock(engine, now);
        if (wait >= SHORTEST_SLEEP_NS &&
            __sync_bool_compare_and_swap(&engine->signal, RUNNING, WAITING)) {
            rdma_epoll_dispatch(engine->epoll, wait);
            dispatched = rdma_monotonic_ns();
        } else if (now - dispatched > DISPATCH_NS) {
            rdma_epoll_dispatch(engine->epoll, 0);
            dispatched = now;
            rdma_polling_engine_spins(engine->dev, now);
        } else {
            rdma_polling_offer_processor(engine->dev, now);
        }
    }
}

static void ignore(void *opaque G_GNUC_UNUSED)
{
}

RdmaEngine *rdma_engine_new(RdmaDevice *dev, void (*run_due)(RdmaDevice *dev))
{
    RdmaEngine *engine = g_new0(RdmaEngine, 1);
    int error;

    engine->dev = dev;
    engine->run_due = run_due;
    engine->epoll = epoll_create1(EPOLL_CLOEXEC);
    engine->wake = (RdmaWatch){ eventfd(0, EFD_CLOEXEC), ignore, NULL };
    dev->polling.vcpu_wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (engine->epoll >= 0 && engine->wake.fd >= 0 &&
        dev->polling.vcpu_wake_fd >= 0 &&
        rdma_epoll_control(engine->epoll, EPOLL_CTL_ADD, &engine->wake,
                           EPOLLIN | EPOLLET)) {
        return engine;
    }
    error = errno;
    rdma_engine_free(engine);
    errno = error;
    return NULL;
}

void rdma_engine_start(RdmaEngine *engine)
{
    engine->thread = g_thread_new("pvrdma-engine", run, engine);
}

void rdma_engine_stop(RdmaEngine *engine)
{
    RDMA_STORE(engine->stop, true);
    wake(engine);
    g_clear_pointer(&engine->thread, g_thread_join);
}

void rdma_engine_free(RdmaEngine *engine)
{
    close(engine->dev->polling.vcpu_wake_fd);
    close(engine->wake.fd);
    close(engine->epoll);
    g_free(engine);
}

int rdma_engine_epoll(const RdmaEngine *engine)
{
    return engine->epoll;
}
