/*
 * The engine: the device's own thread, which serves its timers and links.
 *
 * Any thread calls it, with the device lock or without.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_ENGINE_H
#define RDMA_ENGINE_H

#include "hw/rdma/core/rdma_types.h"

/* Sets errno if it fails. */
RdmaEngine *rdma_engine_new(RdmaDevice *dev);
void rdma_engine_start(RdmaEngine *engine);
/* Without the device lock. It may have been stopped already. */
void rdma_engine_stop(RdmaEngine *engine);
void rdma_engine_free(RdmaEngine *engine);

/* For rdma_epoll.h. The engine takes a turn after each callback. */
int rdma_engine_epoll(const RdmaEngine *engine);
/* Has it take a turn at the links. */
void rdma_engine_wake(RdmaEngine *engine);
/* The same, after rdma_device_run_due. */
void rdma_engine_schedule(RdmaEngine *engine);
void rdma_engine_set_timer(void *engine, int64_t deadline_ns);
/* For an engine that may not reach guest memory: the host takes its turn. */
void rdma_engine_delegate(RdmaEngine *engine);
bool rdma_engine_take_delegated(RdmaEngine *engine);

/* For a resting vCPU: readable from rdma_engine_wake_vcpus until it is read. */
int rdma_engine_vcpu_wake_fd(const RdmaEngine *engine);
void rdma_engine_wake_vcpus(RdmaEngine *engine);

#endif
