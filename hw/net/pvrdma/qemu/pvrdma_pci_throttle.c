/*
 * Throttling a vCPU that spins on an empty CQ.
 *
 * Each empty poll is an MMIO write. A spinning guest takes the BQL and a host
 * CPU from the main loop, which is moving the very packets that it waits for.
 * So the vCPU sleeps instead, until the next completion or a short limit. A
 * guest that works between polls, or whose netdev is quiet, is left alone.
 *
 * The doorbell handler and the netdev call it with the device lock. The vCPU
 * waits with no lock at all.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "pvrdma_pci_throttle.h"

/* Spinning is this many empty polls in a row, each this soon after the last. */
#define SPIN_POLLS 4
#define SPIN_GAP_US 5
#define LINK_QUIET_US 5000
/* Between two empty polls. */
#define BULK_BYTES 32768

void pvrdma_pci_throttle_init(PvrdmaPollThrottle *throttle)
{
    g_mutex_init(&throttle->lock);
    g_cond_init(&throttle->woken);
}

void pvrdma_pci_throttle_destroy(PvrdmaPollThrottle *throttle)
{
    g_cond_clear(&throttle->woken);
    g_mutex_clear(&throttle->lock);
}

static uint64_t count_results(const RdmaProgress *progress)
{
    return progress->completions + progress->events;
}

void pvrdma_pci_throttle_wait(PvrdmaPollThrottle *throttle, PvrdmaVcpuWait wait)
{
    bool had_bql;

    if (!wait.deadline_us) {
        return;
    }
    had_bql = bql_locked();
    if (had_bql) {
        bql_unlock();
    }
    g_mutex_lock(&throttle->lock);
    throttle->waiters++;
    while (throttle->results == wait.results &&
           g_cond_wait_until(&throttle->woken, &throttle->lock,
                             wait.deadline_us)) {
    }
    throttle->waiters--;
    g_mutex_unlock(&throttle->lock);
    if (had_bql) {
        bql_lock();
    }
}

PvrdmaVcpuWait pvrdma_pci_throttle_doorbell(PvrdmaPollThrottle *throttle,
                                            const RdmaProgress *progress,
                                            bool empty_poll)
{
    PvrdmaVcpuWait wait = { .results = throttle->results };
    int64_t now;

    if (!empty_poll || !throttle->limit_us ||
        (!throttle->new_bytes && !throttle->last_traffic_us)) {
        throttle->empty_polls = 0;
        return wait;
    }
    now = g_get_monotonic_time();
    if (throttle->new_bytes) {
        if (throttle->new_bytes >= BULK_BYTES) {
            throttle->last_bulk_us = now;
        }
        throttle->new_bytes = 0;
        throttle->last_traffic_us = now;
    }
    /* On the same-host link, it is the polling that moves the packets. */
    if (progress->fabric_receives != throttle->fabric_receives) {
        throttle->fabric_receives = progress->fabric_receives;
        throttle->last_traffic_us = 0;
    }
    throttle->empty_polls = now - throttle->last_poll_us > SPIN_GAP_US ?
                                1 :
                                throttle->empty_polls + 1;
    throttle->last_poll_us = now;
    wait.bulk = now - throttle->last_bulk_us < LINK_QUIET_US;
    if (throttle->empty_polls >= SPIN_POLLS &&
        now - throttle->last_traffic_us < LINK_QUIET_US) {
        wait.deadline_us = now + throttle->limit_us;
    }
    return wait;
}

void pvrdma_pci_throttle_wake(PvrdmaPollThrottle *throttle,
                              const RdmaProgress *progress)
{
    bool waiters;

    if (count_results(progress) == throttle->results) {
        return;
    }
    throttle->empty_polls = 0;
    g_mutex_lock(&throttle->lock);
    throttle->results = count_results(progress);
    waiters = throttle->waiters;
    g_mutex_unlock(&throttle->lock);
    if (waiters) {
        g_cond_broadcast(&throttle->woken);
    }
}
