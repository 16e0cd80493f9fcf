/*
 * The one rule for who serves the links, who spins and who sleeps.
 *
 * Doorbells, the engine and the links call it with the device lock, which may
 * be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_POLLING_H
#define RDMA_POLLING_H

#include "hw/rdma/core/rdma_backend.h"
#include "hw/rdma/util/rdma_lock.h"

typedef enum RdmaEngineState {
    RDMA_ENGINE_ASLEEP, /* the links are parked */
    RDMA_ENGINE_SERVING,
    RDMA_ENGINE_WATCHING, /* a vCPU serves */
} RdmaEngineState;

typedef struct RdmaPolling {
    int64_t sleep_ns; /* the longest; 0: vCPUs never rest */
    bool polls_doorbells;

    /* Atomic. The flags say what has happened since they were last taken. */
    RdmaEngineState state;
    bool polled;
    bool armed;
    bool moved;
    bool netdev_moved;
    int64_t netdev_busy_until; /* 0: it is quiet */
    bool has_socket;
    int socket;
    short socket_events;
    uint32_t resting; /* vCPUs */
    uint8_t apart[RDMA_CACHE_LINES_BYTES];

    /* The engine's own. */
    int64_t watch_until;
    int64_t spin_until; /* atomic, as is the next */
    int64_t served_at;
    int64_t distrust_until;
    int64_t distrust_ns;
    int64_t keeps_processor_until;
} RdmaPolling;

/* One vCPU's run of idle polls. */
typedef struct RdmaSpin {
    uint32_t polls;
    int64_t first_ns;
    int64_t last_ns;
} RdmaSpin;

/* A vCPU found a CQ empty, and serves the links. Returns whether any moved. */
bool rdma_polling_vcpu_turn(RdmaDevice *dev, bool cq_is_armed);
void rdma_polling_cq_armed(RdmaDevice *dev);
/* After each poll. If this returns true, rdma_polling_sleep must follow. */
bool rdma_polling_should_sleep(RdmaDevice *dev, bool idle);
/* Without the lock. A thread that others wait for does not really sleep. */
void rdma_polling_sleep(RdmaDevice *dev, bool may_sleep);
/* The guest has a new completion or event to see. */
void rdma_polling_wake_vcpus(RdmaDevice *dev);

/* Returns how long the engine may leave the links alone. */
int64_t rdma_polling_engine_turn(RdmaDevice *dev, int64_t now);
/* Without the lock, between two turns that it does not sleep between. */
void rdma_polling_engine_spins(const RdmaDevice *dev, int64_t now);
/* The same, after each turn. Two engines that spin may share a processor. */
void rdma_polling_offer_processor(RdmaDevice *dev, int64_t now);
/* From a timer: the engine has sent for the guest, so answers will come. */
void rdma_polling_expect_traffic(RdmaDevice *dev);
/* In place of the engine. */
void rdma_polling_host_turn(RdmaDevice *dev);
/* A link has new work, which this thread leaves to another. */
void rdma_polling_link_ready(RdmaDevice *dev);

#endif
