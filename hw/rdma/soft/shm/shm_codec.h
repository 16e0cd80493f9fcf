/*
 * Packets to and from the slots of a same-host ring.
 *
 * shm_ring.c calls it, with the lock of that end of the ring.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SHM_CODEC_H
#define SHM_CODEC_H

#include "hw/rdma/fabric/fabric_ring.h"
#include "hw/rdma/roce/roce_wire.h"

/* The payload, or its list, is at `place`, as rdma_fabric_open said. */
void rdma_soft_write_burst(FabricWriter *writer, const RocePacket *pkt,
                           uint8_t *place, bool zero_copy);
/*
 * False if there is none. The payload is in the ring until the run is passed
 * and released. For a lent run, that is its list, and payload.revoked is set.
 */
bool rdma_soft_peek_burst(FabricReader *reader, RocePacket *pkt);

#endif
