/*
 * The socket between two VMs on the same-host link.
 *
 * fabric.c calls it from the engine. It takes the device lock around FabricOps.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_CONNECTION_H
#define FABRIC_CONNECTION_H

#include "fabric_state.h"

/* Takes the socket. The MAC is the one we connected to; NULL if we accepted. */
void rdma_fabric_connect(Fabric *fabric, int fd, const uint8_t *connected_to,
                         bool in_group);
/* All connections, or only those whose peer has failed. */
void rdma_fabric_disconnect(Fabric *fabric, bool all);

#endif
