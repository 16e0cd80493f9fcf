/*
 * Resting a vCPU that spins on an empty CQ.
 *
 * Each empty poll is an MMIO write. A spinning guest takes the big lock and a
 * host CPU from the main loop, which is moving the very packets that it waits
 * for. So it sleeps instead, until the next completion or a short limit. A
 * guest that works between polls, or whose link is quiet, is left alone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "pvrdma_pci_poll.h"

/* Spinning is this many empty polls in a row, each this soon after the last. */
#define SPIN_POLLS 4
#define SPIN_GAP_US 5
#define LINK_QUIET_US 5000
/* Between two empty polls. */
#define BULK_BYTES 32768

void pvrdma_pci_poll_init(PvrdmaPollRest *rest)
{
    g_mutex_init(&rest->lock);
    g_cond_init(&rest->woken);
}

void pvrdma_pci_poll_destroy(PvrdmaPollRest *rest)
{
    g_cond_clear(&rest->woken);
    g_mutex_clear(&rest->lock);
}

static uint64_t count_results(const RdmaDevice *dev)
{
    return dev->stats[RDMA_STAT_completions] + dev->stats[RDMA_STAT_events];
}

void pvrdma_pci_poll_rest(PvrdmaPollRest *rest, PvrdmaNap nap)
{
    bool had_bql;

    if (!nap.deadline_us) {
        return;
    }
    had_bql = bql_locked();
    if (had_bql) {
        bql_unlock();
    }
    g_mutex_lock(&rest->lock);
    rest->resting++;
    while (rest->results == nap.results &&
           g_cond_wait_until(&rest->woken, &rest->lock, nap.deadline_us)) {
    }
    rest->resting--;
    g_mutex_unlock(&rest->lock);
    if (had_bql) {
        bql_lock();
    }
}

PvrdmaNap pvrdma_pci_poll_doorbell(PvrdmaPollRest *rest, const RdmaDevice *dev,
                                   bool empty_poll)
{
    PvrdmaNap nap = { .results = rest->results };
    uint64_t packets =
        dev->stats[RDMA_STAT_tx_packets] + dev->stats[RDMA_STAT_rx_packets];
    int64_t now;

    if (!empty_poll || !rest->limit_us ||
        (packets == rest->packets && !rest->last_traffic_us)) {
        rest->streak = 0;
        return nap;
    }
    now = g_get_monotonic_time();
    if (packets != rest->packets) {
        uint64_t bytes =
            dev->stats[RDMA_STAT_tx_bytes] + dev->stats[RDMA_STAT_rx_bytes];

        if (bytes - rest->bytes >= BULK_BYTES) {
            rest->last_bulk_us = now;
        }
        rest->bytes = bytes;
        rest->packets = packets;
        rest->last_traffic_us = now;
    }
    /* On the same-host link, it is the polling that moves the packets. */
    if (dev->stats[RDMA_STAT_fabric_rx_packets] != rest->fabric_packets) {
        rest->fabric_packets = dev->stats[RDMA_STAT_fabric_rx_packets];
        rest->last_traffic_us = 0;
    }
    rest->streak =
        now - rest->last_poll_us > SPIN_GAP_US ? 1 : rest->streak + 1;
    rest->last_poll_us = now;
    nap.bulk = now - rest->last_bulk_us < LINK_QUIET_US;
    if (rest->streak >= SPIN_POLLS &&
        now - rest->last_traffic_us < LINK_QUIET_US) {
        nap.deadline_us = now + rest->limit_us;
    }
    return nap;
}

void pvrdma_pci_poll_wake(PvrdmaPollRest *rest, const RdmaDevice *dev)
{
    bool resting;

    if (count_results(dev) == rest->results) {
        return;
    }
    rest->streak = 0;
    g_mutex_lock(&rest->lock);
    rest->results = count_results(dev);
    resting = rest->resting;
    g_mutex_unlock(&rest->lock);
    if (resting) {
        g_cond_broadcast(&rest->woken);
    }
}
