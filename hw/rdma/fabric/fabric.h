/*
 * The same-host link's directory and thread. Each call takes NULL for "none".
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_H
#define FABRIC_H

#include "hw/rdma/soft/soft_internal.h"

typedef enum FabricUrgency {
    FABRIC_NOW,
    FABRIC_UNLESS_POLLED, /* a guest that polls does the work itself */
} FabricUrgency;

/* On failure, sets *error to a message that the caller frees. */
Fabric *rdma_fabric_new(SoftBackend *soft, const char *directory, char **error);
void rdma_fabric_start(Fabric *fabric);
/* Without the lock. */
void rdma_fabric_free(Fabric *fabric);

/* Joins the others under this MAC, or with NULL, leaves them. */
void rdma_fabric_set_member(Fabric *fabric, const uint8_t *mac);
/* There is work for the thread. */
void rdma_fabric_kick(Fabric *fabric, FabricUrgency urgency);
/* From the device's run: serves the peers if the thread could not. */
void rdma_fabric_run(Fabric *fabric);
void rdma_fabric_guest_polled(Fabric *fabric);
void rdma_fabric_guest_armed(Fabric *fabric);

#endif
