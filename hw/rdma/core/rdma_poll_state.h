/*
 * The state of the polling rule, which engine/rdma_polling.c applies.
 *
 * The state is part of the device because links and completions use its flags
 * for every message. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_POLL_STATE_H
#define RDMA_POLL_STATE_H

#include "hw/rdma/util/rdma_lock.h"

typedef enum RdmaEngineState {
    RDMA_ENGINE_ASLEEP, /* each link wakes the engine for new work */
    RDMA_ENGINE_SERVING,
    RDMA_ENGINE_WATCHING, /* a vCPU serves the links */
} RdmaEngineState;

typedef struct RdmaPolling {
    int64_t sleep_ns; /* a polling vCPU's longest sleep; 0: it never sleeps */
    bool polls_doorbells;
    bool slow_doorbells;
    int vcpu_wake_fd; /* an eventfd, if the device has an engine */

    /* Atomic. The flags say what has happened since they were last taken. */
    RdmaEngineState state;
    bool polled;
    bool armed;
    bool moved;
    bool netdev_moved;
    int64_t netdev_busy_until; /* 0: the netdev is quiet */
    bool has_socket;
    int socket;
    short socket_events;
    uint32_t sleeping_vcpus;
    int64_t wake_ns; /* how late the engine usually is for a timer */
    uint8_t apart[RDMA_CACHE_LINES_BYTES];

    /* The engine's own. */
    int64_t watch_until;
    int64_t spin_until; /* atomic, as is the next */
    int64_t served_at;
    int64_t backoff_until;
    int64_t backoff_ns;
    int64_t no_yield_until;
} RdmaPolling;

/* One vCPU's consecutive idle polls. */
typedef struct RdmaSpin {
    uint32_t polls;
    int64_t first_ns;
    int64_t last_ns;
} RdmaSpin;

#endif
