/*
 * Packets to and from the slots of a same-host ring.
 *
 * soft_peers.c calls it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_RUN_CODEC_H
#define SOFT_RUN_CODEC_H

#include "hw/rdma/fabric/fabric_ring.h"
#include "hw/rdma/roce/roce_wire.h"

/* The ring has room, and the payload is where rdma_fabric_payload said. */
void rdma_soft_write_run(FabricWriter *writer, const RdmaRoute *route,
                         const RocePacket *pkt);
/* The payload is in the ring until rdma_fabric_release. False if none. */
bool rdma_soft_read_run(FabricReader *reader, RocePacket *pkt);

#endif
