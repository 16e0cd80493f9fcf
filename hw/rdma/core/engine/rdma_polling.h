/*
 * The one rule for who serves the links, who spins and who sleeps.
 *
 * Doorbells and the engine call these with the device lock, which may be
 * shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_POLLING_H
#define RDMA_POLLING_H

#include "hw/rdma/core/rdma_types.h"

/* A vCPU found a CQ empty, and serves the links. True if a link had work. */
bool rdma_polling_vcpu_turn(RdmaDevice *dev, bool cq_is_armed);
/* After an idle poll: how many more the guest may keep to itself. */
uint32_t rdma_polling_needless_polls(const RdmaDevice *dev, bool after_stream);
/* After each poll. If this returns true, rdma_polling_sleep must follow. */
bool rdma_polling_should_sleep(RdmaDevice *dev, bool idle);
/* Without the lock. `may_sleep` is false in a thread that others wait for. */
void rdma_polling_sleep(RdmaDevice *dev, bool may_sleep);

/* Returns how long the engine may leave the links alone. */
int64_t rdma_polling_engine_turn(RdmaDevice *dev, int64_t now);
/* Without the lock, while the engine spins: after it polls its descriptors. */
void rdma_polling_engine_spins(const RdmaDevice *dev, int64_t now);
/* Likewise, after its other turns. Two engines may share one processor. */
void rdma_polling_offer_processor(RdmaDevice *dev, int64_t now);
/* From a timer: the engine has sent for the guest, so answers will come. */
void rdma_polling_expect_traffic(RdmaDevice *dev);
/* Serves the links in the host's thread, in place of the engine. */
void rdma_polling_host_turn(RdmaDevice *dev);

#endif
