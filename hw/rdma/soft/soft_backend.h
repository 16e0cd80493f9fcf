/*
 * The soft backend, a RoCEv2 transport: its constructor and table of
 * operations.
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
