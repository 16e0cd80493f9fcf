/*
 * The same-host link: finding other VMs in a directory, and setting up rings
 * with them. It runs in the callbacks of an epoll set, and moves no traffic
 * itself.
 *
 * The soft backend calls it with the device lock, unless a function says
 * otherwise. Each function takes NULL for a device without fabric=.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_H
#define FABRIC_H

#include "fabric_config.h"
#include "fabric_peer.h"

typedef struct Fabric Fabric;

/* On failure, sets *error to a message that the caller frees. */
Fabric *rdma_fabric_new(const RdmaFabricConfig *config, const FabricOps *ops,
                        void *owner, char **error);
void rdma_fabric_start(Fabric *fabric, int epoll);
/* Without the lock, once no thread runs the callbacks. */
void rdma_fabric_free(Fabric *fabric);

/* Joins the others under this MAC, or with NULL, leaves them. */
void rdma_fabric_set_member(Fabric *fabric, const uint8_t *mac);
/* Has the engine disconnect failed peers. The lock may be shared. */
void rdma_fabric_reap_soon(Fabric *fabric);

#endif
