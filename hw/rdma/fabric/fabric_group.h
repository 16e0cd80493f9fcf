/*
 * The same-host link between the devices of one process, which need no
 * directory. They meet on socket pairs, so no other process can pose as one.
 *
 * The other files of this folder call it, with or without the device lock. The
 * group's own lock is taken last.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_GROUP_H
#define FABRIC_GROUP_H

#include "fabric_state.h"

typedef struct Invitation {
    int fd;
    uint8_t mac[RDMA_MAC_BYTES];
} Invitation;

void rdma_fabric_group_set_member(Fabric *fabric, const uint8_t *mac);
bool rdma_fabric_group_has(const Fabric *fabric, const uint8_t *mac);
/* Returns an Invitation for each member that is not connected yet. */
GArray *rdma_fabric_group_invite(Fabric *fabric);
/* Returns the sockets that other members have sent. */
GQueue rdma_fabric_group_take_invitations(Fabric *fabric);

#endif
