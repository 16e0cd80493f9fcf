/*
 * The engine: the device's own thread, which serves its timers and links.
 *
 * Any thread calls these, with the device lock or without.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_ENGINE_H
#define RDMA_ENGINE_H

#include "hw/rdma/core/rdma_types.h"

/* run_due does the work that is not the links'. A failure sets errno. */
RdmaEngine *rdma_engine_new(RdmaDevice *dev, void (*run_due)(RdmaDevice *dev));
void rdma_engine_start(RdmaEngine *engine);
/* Without the device lock. The engine may have been stopped already. */
void rdma_engine_stop(RdmaEngine *engine);
void rdma_engine_free(RdmaEngine *engine);

/* For rdma_epoll.h. The engine takes a turn after each callback. */
int rdma_engine_epoll(const RdmaEngine *engine);
/* Has the engine call run_due, and then serve the links. */
void rdma_engine_schedule(void *runner);
void rdma_engine_set_timer(void *engine, int64_t deadline_ns);
/* For an engine that may not reach guest memory: the host takes its turn. */
void rdma_engine_delegate(RdmaEngine *engine);
bool rdma_engine_take_delegated(RdmaEngine *engine);

/* These two also work for a device that has no engine. */
/* A link has new work, which the calling thread leaves to another. */
void rdma_engine_link_ready(RdmaDevice *dev);
/* The guest is about to sleep on a CQ, so its vCPU stops serving the links. */
void rdma_engine_cq_armed(RdmaDevice *dev);

#endif
