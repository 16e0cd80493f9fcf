/*
 * The soft backend, a RoCEv2 transport: its constructor and table of
 * operations.
 *
 * A host calls the constructor without a lock, and the core calls the
 * operations with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_BACKEND_H
#define SOFT_BACKEND_H

#include "hw/rdma/core/rdma_types.h"
#include "hw/rdma/fabric/fabric_config.h"

/*
 * The same-host link needs a host that gives the device an engine. Only that
 * link can make this fail, with a message in *error that the caller frees.
 */
RdmaBackend *rdma_soft_new(RdmaFabricConfig fabric, char **error);

#endif
