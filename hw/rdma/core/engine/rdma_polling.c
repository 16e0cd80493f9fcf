/*
 * The one rule for who serves the links, who spins and who sleeps.
 *
 * A vCPU that polls a CQ serves the links itself, and a thread beside it would
 * only take its processor. So while vCPUs poll and traffic flows, the engine
 * only watches that they keep on. Otherwise it serves, spins a little longer,
 * parks the links, and sleeps. A vCPU that spins for an answer from the netdev
 * rests, since what brings that answer needs a processor too.
 *
 * Doorbells, the engine and the links call it with the device lock, which may
 * be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_polling.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "hw/rdma/core/rdma_device.h"

#define WATCH_NS 1000000LL
#define LONGEST_DISTRUST_NS (128 * WATCH_NS)
#define SPIN_NS 30000
/* Long enough for the host to move the engine off a sender's processor. */
#define BULK_SPIN_NS 1000000
#define LONG_YIELD_NS 500000
#define KEPT_PER_LONG_YIELD 50
#define LONGEST_KEPT_NS 200000000

/* A vCPU spins if it makes this many idle polls, each this soon after another.
 */
#define SPIN_POLLS 4
#define SPIN_GAP_NS 10000
/* One that reads the socket itself gives an answer this long to come. */
#define SOCKET_SPIN_NS 100000
#define NETDEV_QUIET_NS 5000000

static RdmaServed serve(RdmaDevice *dev, bool by_vcpu)
{
    RdmaServed served = RDMA_BACKEND_TRY(dev, serve, dev->backend, by_vcpu);

    if (served) {
        RDMA_SET(dev->polling.moved, true);
    }
    return served;
}

static bool park(RdmaDevice *dev, bool all)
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

static bool fall_asleep(RdmaDevice *dev)
{
    RDMA_STORE(dev->polling.state, RDMA_ENGINE_ASLEEP);
    rdma_fence();
    return park(dev, true);
}

/* A guest can poll for a while, and then spin on its buffer for a WRITE. */
static void judge_vcpus(RdmaPolling *polling, bool left_work, int64_t now)
{
    if (left_work) {
        polling->distrust_ns =
            CLAMP(2 * polling->distrust_ns, WATCH_NS, LONGEST_DISTRUST_NS);
        polling->distrust_until = now + polling->distrust_ns;
    } else {
        polling->distrust_ns -= polling->distrust_ns / 4;
    }
}

static int64_t watch(RdmaDevice *dev, int64_t now)
{
    RdmaPolling *polling = &dev->polling;

    if (RDMA_LOAD(polling->state) == RDMA_ENGINE_WATCHING) {
        judge_vcpus(polling, false, now);
        park(dev, false);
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
    if (polled && moved && now >= polling->distrust_until) {
        return watch(dev, now);
    }
    RDMA_SET(polling->state, RDMA_ENGINE_SERVING);
    served = serve(dev, false);
    if (watching && !armed) {
        judge_vcpus(polling, served && !polled, now);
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

/* Whatever it waits for may be waiting for its processor. */
void rdma_polling_engine_spins(const RdmaDevice *dev, int64_t now)
{
    /* Only in the long spin after bulk: it costs a short message a time slice.
     */
    if (now - RDMA_LOAD(dev->polling.served_at) > SPIN_NS &&
        RDMA_LOAD(dev->polling.spin_until) - now > SPIN_NS) {
        sched_yield();
    }
}

/* A peer's engine soon gives it back. A vCPU that spins keeps it for a slice.
 */
void rdma_polling_offer_processor(RdmaDevice *dev, int64_t now)
{
    RdmaPolling *polling = &dev->polling;
    int64_t away;

    if (!polling->polls_doorbells || now == RDMA_LOAD(polling->served_at) ||
        now < polling->keeps_processor_until) {
        return;
    }
    sched_yield();
    away = rdma_monotonic_ns() - now;
    if (away > LONG_YIELD_NS) {
        polling->keeps_processor_until =
            now + MIN(away * KEPT_PER_LONG_YIELD, LONGEST_KEPT_NS);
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
    __atomic_fetch_add(&polling->resting, 1, __ATOMIC_SEQ_CST);
    return true;
}

/* A wake-up can be missed, which costs no more than the whole rest. */
void rdma_polling_sleep(RdmaDevice *dev, bool may_sleep)
{
    RdmaPolling *polling = &dev->polling;
    struct timespec limit = rdma_timespec(may_sleep ? polling->sleep_ns : 0);
    struct pollfd news[] = {
        { polling->vcpu_wake_fd, POLLIN, 0 },
        { RDMA_LOAD(polling->socket), RDMA_LOAD(polling->socket_events), 0 },
    };

    ppoll(news, 1 + RDMA_LOAD(polling->has_socket), &limit, NULL);
    __atomic_fetch_sub(&polling->resting, 1, __ATOMIC_SEQ_CST);
    if (news[0].revents) {
        eventfd_read(news[0].fd, &(eventfd_t){ 0 });
    }
}
