/*
 * One poll round over the links that have work, and enable_notify for the rest.
 *
 * The polling rule calls it, with the device lock, which may be shared. Only
 * the engine enables notification, or the host in its place.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_SERVE_H
#define SOFT_SERVE_H

#include "soft_state.h"

/* As the operations of RdmaBackendOps. */
RdmaServed rdma_soft_serve(RdmaBackend *backend, bool by_vcpu);
bool rdma_soft_enable_notify(RdmaBackend *backend, bool all);

/* As the operation `drain` of SoftShmOps. */
void rdma_soft_drain_peer(SoftPeer *peer);

#endif
