/*
 * Which of the guest's interfaces each of its addresses is on.
 *
 * The host, eth_netdev.c and soft_route.c call it, with the device lock, which
 * may be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ETH_INTERFACES_H
#define ETH_INTERFACES_H

#include "hw/rdma/soft/link/link.h"

#define SOFT_MAX_SIGHTINGS 1024U

/* The guest has sent a frame from this interface and address to a neighbour. */
typedef struct SoftSighting {
    RdmaGid own;
    RdmaGid neighbour;
    RoceInterface interface;
    bool is_nic; /* so the MAC follows the NIC's */
    uint64_t seen; /* both are values of SoftInterfaces.uses */
    uint64_t used;
} SoftSighting;

/* One thread's latest lookup. */
typedef struct SoftInterfaceCache {
    uint64_t generation;
    uint32_t gid_index;
    SoftSighting found;
} SoftInterfaceCache;

typedef struct SoftInterfaces {
    RdmaDevice *dev;

    /* Atomic. */
    bool any_upper; /* some sighting is tagged, or not the NIC's */
    uint64_t generation;

    RdmaLock lock; /* for the rest */
    uint64_t uses;
    uint32_t count;
    SoftSighting sightings[SOFT_MAX_SIGHTINGS];

    struct {
        SoftInterfaceCache sent_from;
        SoftInterfaceCache received_on;
        uint8_t apart[RDMA_CACHE_LINES_BYTES];
    } threads[RDMA_THREADS];
} SoftInterfaces;

/* Learns from a packet that the guest's NIC is sending. */
void rdma_soft_see_packet(SoftInterfaces *table, const struct iovec *iov,
                          int count, size_t header_bytes);
/* This needs the device lock alone. */
void rdma_soft_serialize_interfaces(SoftInterfaces *table,
                                    RdmaStateStream *stream);

RoceInterface rdma_soft_interface_for(SoftInterfaces *table,
                                      const RdmaRoute *route);
/* Whether a recognised frame has the MAC and the VLAN of its destination. */
bool rdma_soft_interface_takes(SoftInterfaces *table, const uint8_t *frame,
                               const RocePacket *pkt);
bool rdma_soft_has_mac(SoftInterfaces *table, const uint8_t *mac);
/* Whether a recognised frame is untagged, or on one of the guest's VLANs. */
bool rdma_soft_has_vlan(SoftInterfaces *table, const uint8_t *frame,
                        const RocePacket *pkt);

static inline bool same_mac(const uint8_t *a, const uint8_t *b)
{
    return memcmp(a, b, RDMA_MAC_BYTES) == 0;
}

#endif
