/*
 * The one rule for who serves the links, who spins and who sleeps.
 *
 * A vCPU that polls a CQ serves the links itself, and a second thread would
 * only compete for its processor. So while vCPUs poll and traffic flows, the
 * engine only checks that they keep polling. Otherwise the engine serves, spins
 * a little longer, enables the links' notifications, and sleeps. A vCPU that
 * spins for an answer from the netdev sleeps too, since the thread that brings
 * the answer needs a processor.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_polling.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "hw/rdma/core/rdma_device.h"

#define WATCH_NS 1000000LL
#define LONGEST_BACKOFF_NS (128 * WATCH_NS)
#define SPIN_NS 30000
/* Long enough for the host to move the engine off a sender's processor. */
#define BULK_SPIN_NS 1000000
#define LONG_YIELD_NS 500000
#define NO_YIELD_FACTOR 50
#define LONGEST_NO_YIELD_NS 200000000

/* A vCPU spins if SPIN_POLLS idle polls come at most SPIN_GAP_NS apart. */
#define SPIN_POLLS 4
#define SPIN_GAP_NS 10000
/* A vCPU that reads the socket itself spins this long before it sleeps. */
#define SOCKET_SPIN_NS 100000
#define NETDEV_QUIET_NS 5000000
/* Together they take about as long as one exit. */
#define QUIET_POLLS 63
#define QUIET_POLLS_AFTER_STREAM 4095

static RdmaServed serve(RdmaDevice *dev, bool by_vcpu)
{
    RdmaServed served = RDMA_BACKEND_TRY(dev, serve, dev->backend, by_vcpu);

    if (served) {
        RDMA_SET(dev->polling.moved, true);
    }
    return served;
}

static bool enable_notify(RdmaDevice *dev, bool all)
{
    return !dev->backend->ops->enable_notify ||
           dev->backend->ops->enable_notify(dev->backend, all);
}

/* The poll that follows arming is the last before the guest sleeps. */
bool rdma_polling_vcpu_turn(RdmaDevice *dev, bool cq_is_armed)
{
    if (!cq_is_armed) {
        RDMA_SET(dev->polling.polled, true);
    }
    return serve(dev, true);
}

/*
 * Work wakes an engine that is asleep, so then nothing depends on polls. But a
 * vCPU that spins is quicker than that wake-up, so a few polls still ring. That
 * matters little to a vCPU with a whole stream in flight.
 */
uint32_t rdma_polling_needless_polls(const RdmaDevice *dev, bool after_stream)
{
    if (RDMA_LOAD(dev->polling.state) != RDMA_ENGINE_ASLEEP) {
        return 0;
    }
    return after_stream ? QUIET_POLLS_AFTER_STREAM : QUIET_POLLS;
}

static bool fall_asleep(RdmaDevice *dev)
{
    RDMA_STORE(dev->polling.state, RDMA_ENGINE_ASLEEP);
    rdma_fence();
    return enable_notify(dev, true);
}

/*
 * A guest can stop polling, and spin on its buffer for a WRITE. If vCPUs left
 * work on the links, the engine backs off from relying on them.
 */
static void update_backoff(RdmaPolling *polling, bool left_work, int64_t now)
{
    if (left_work) {
        polling->backoff_ns =
            CLAMP(2 * polling->backoff_ns, WATCH_NS, LONGEST_BACKOFF_NS);
        polling->backoff_until = now + polling->backoff_ns;
    } else {
        polling->backoff_ns -= polling->backoff_ns / 4;
    }
}

static int64_t watch(RdmaDevice *dev, int64_t now)
{
    RdmaPolling *polling = &dev->polling;

    if (RDMA_LOAD(polling->state) == RDMA_ENGINE_WATCHING) {
        update_backoff(polling, false, now);
        enable_notify(dev, false);
    }
    polling->watch_until = now + WATCH_NS;
    RDMA_STORE(polling->state, RDMA_ENGINE_WATCHING);
    /* Pairs with the fence in rdma_engine_cq_armed. */
    rdma_fence();
    return RDMA_LOAD(polling->armed) ? 0 : WATCH_NS;
}

int64_t rdma_polling_engine_turn(RdmaDevice *dev, int64_t now)
{
    RdmaPolling *polling = &dev->polling;
    bool watching = RDMA_LOAD(polling->state) == RDMA_ENGINE_WATCHING;
    bool armed = RDMA_TAKE(polling->armed), polled, moved;
    RdmaServed served;

    if (watching && !armed && now < polling->watch_until) {
        return polling->watch_until - now;
    }
    polled = RDMA_TAKE(polling->polled) && !armed;
    moved = RDMA_TAKE(polling->moved);
    if (polled && moved && now >= polling->backoff_until) {
        return watch(dev, now);
    }
    RDMA_SET(polling->state, RDMA_ENGINE_SERVING);
    served = serve(dev, false);
    if (watching && !armed) {
        update_backoff(polling, served && !polled, now);
    }
    if (served) {
        RDMA_STORE(polling->served_at, now);
        RDMA_STORE(polling->spin_until,
                   polled ?
                       0 :
                       MAX(RDMA_LOAD(polling->spin_until),
                           now + (served == RDMA_SERVED_BULK ? BULK_SPIN_NS :
                                                               SPIN_NS)));
        return 0;
    }
    return now >= RDMA_LOAD(polling->spin_until) && fall_asleep(dev) ?
               RDMA_NEVER :
               0;
}

/* The thread that the engine waits for may need the engine's processor. */
void rdma_polling_engine_spins(const RdmaDevice *dev, int64_t now)
{
    /* Only after bulk traffic: a yield costs a short message a time slice. */
    if (now - RDMA_LOAD(dev->polling.served_at) > SPIN_NS &&
        RDMA_LOAD(dev->polling.spin_until) - now > SPIN_NS) {
        sched_yield();
    }
}

/*
 * A peer's engine soon yields the processor back, but a spinning vCPU keeps it
 * for a time slice. So after a long yield, the engine stops yielding a while.
 */
void rdma_polling_offer_processor(RdmaDevice *dev, int64_t now)
{
    RdmaPolling *polling = &dev->polling;
    int64_t away;

    if (!polling->polls_doorbells || now == RDMA_LOAD(polling->served_at) ||
        now < polling->no_yield_until) {
        return;
    }
    sched_yield();
    away = rdma_monotonic_ns() - now;
    if (away > LONG_YIELD_NS) {
        polling->no_yield_until =
            now + MIN(away * NO_YIELD_FACTOR, LONGEST_NO_YIELD_NS);
    }
}

void rdma_polling_expect_traffic(RdmaDevice *dev)
{
    RDMA_STORE(dev->polling.served_at, rdma_monotonic_ns());
    RDMA_STORE(dev->polling.spin_until,
               MAX(RDMA_LOAD(dev->polling.spin_until),
                   RDMA_LOAD(dev->polling.served_at) + SPIN_NS));
}

void rdma_polling_host_turn(RdmaDevice *dev)
{
    serve(dev, false);
    if (!fall_asleep(dev)) {
        rdma_device_schedule(dev);
    }
}

static RDMA_APART bool is_spinning_on_netdev(RdmaPolling *polling,
                                             RdmaSpin *spin)
{
    int64_t now = rdma_monotonic_ns();

    if (RDMA_TAKE(polling->netdev_moved)) {
        RDMA_STORE(polling->netdev_busy_until, now + NETDEV_QUIET_NS);
    } else if (now > RDMA_LOAD(polling->netdev_busy_until)) {
        RDMA_STORE(polling->netdev_busy_until, 0);
        return false;
    }
    if (!spin->polls || now - spin->last_ns > SPIN_GAP_NS) {
        *spin = (RdmaSpin){ .first_ns = now };
    }
    spin->last_ns = now;
    return ++spin->polls >= SPIN_POLLS &&
           (!RDMA_LOAD(polling->has_socket) ||
            now - spin->first_ns >= SOCKET_SPIN_NS);
}

bool rdma_polling_should_sleep(RdmaDevice *dev, bool idle)
{
    RdmaPolling *polling = &dev->polling;

    if (!RDMA_LOAD(polling->netdev_moved) &&
        !RDMA_LOAD(polling->netdev_busy_until)) {
        return false;
    }
    if (!idle || !polling->sleep_ns || !dev->engine) {
        rdma_thread(dev)->spin.polls = 0;
        return false;
    }
    if (!is_spinning_on_netdev(polling, &rdma_thread(dev)->spin)) {
        return false;
    }
    __atomic_fetch_add(&polling->sleeping_vcpus, 1, __ATOMIC_SEQ_CST);
    return true;
}

/* A missed wake-up is harmless: the vCPU then sleeps for all of sleep_ns. */
void rdma_polling_sleep(RdmaDevice *dev, bool may_sleep)
{
    RdmaPolling *polling = &dev->polling;
    struct timespec limit = rdma_timespec(may_sleep ? polling->sleep_ns : 0);
    struct pollfd fds[] = {
        { polling->vcpu_wake_fd, POLLIN, 0 },
        { RDMA_LOAD(polling->socket), RDMA_LOAD(polling->socket_events), 0 },
    };

    ppoll(fds, 1 + RDMA_LOAD(polling->has_socket), &limit, NULL);
    __atomic_fetch_sub(&polling->sleeping_vcpus, 1, __ATOMIC_SEQ_CST);
    if (fds[0].revents) {
        eventfd_read(fds[0].fd, &(eventfd_t){ 0 });
    }
}
