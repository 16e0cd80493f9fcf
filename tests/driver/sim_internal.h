/*
 * What the parts of the host share.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SIM_INTERNAL_H
#define SIM_INTERNAL_H

#include "hw/rdma/roce/roce_wire.h"
#include "sim.h"

/* A burst of packets from a ring. Its payload goes beside it. */
typedef struct SimBurst {
    RocePacket pkt;
    RdmaRoute route;
} SimBurst;

static inline SimNode *sim_other(SimNode *node)
{
    return &node->sim->nodes[node == node->sim->nodes];
}

/* sim.c */
void sim_new_device(SimNode *node, const PvrdmaConfig *config);

/* sim_cable.c. With no run, the data is a frame. */
void sim_cable_carry(SimNode *from, const SimBurst *burst, const uint8_t *data,
                     size_t len);
void sim_cable_send(void *host, const uint8_t *frame, size_t len);
/* Delivers the first thing on the cable, if it is due by then. */
bool sim_cable_land(Sim *sim, int64_t deadline);

/* sim_mux.c. False if the node has sent nothing. */
bool sim_relay_mad(SimNode *from);

/* sim_rings.c */
/* Zeroed, for g_aligned_free. */
struct FabricMemory *sim_new_ring_memory(size_t count);
void sim_rings_collect(SimNode *node);
/* Stands in for the engine. False if it has nothing to do. */
bool sim_rings_serve(SimNode *node);
void sim_rings_put(SimNode *node, const SimBurst *burst,
                   const uint8_t *payload);

/* sim_shm.c. The same. */
bool sim_shm_serve(SimNode *node);

#endif
