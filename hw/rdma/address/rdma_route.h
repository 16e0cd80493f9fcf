/*
 * The addresses and IP header fields of a packet.
 *
 * Any layer uses this. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_ROUTE_H
#define RDMA_ROUTE_H

#include "rdma_gid.h"
#include "rdma_mac.h"

/* On Ethernet, a service level is a priority. */
#define RDMA_MAX_PRIORITY 7
/* The low bits of a traffic class are the network's, for ECN (RFC 3168). */
#define RDMA_ECN_BITS 3

/* Where packets go. The guest names sgid_index; the port fills in sgid. */
typedef struct RdmaRoute {
    RdmaGid sgid;
    RdmaGid dgid;
    uint32_t flow_label;
    uint8_t dmac[RDMA_MAC_BYTES];
    uint8_t sgid_index;
    uint8_t hop_limit;
    uint8_t traffic_class;
    uint8_t service_level;
} RdmaRoute;

static inline uint8_t rdma_route_dscp_bits(const RdmaRoute *route)
{
    return route->traffic_class & ~RDMA_ECN_BITS;
}

static inline bool rdma_route_is_of_one_family(const RdmaRoute *route)
{
    return rdma_gid_is_ipv4(&route->sgid) == rdma_gid_is_ipv4(&route->dgid);
}

#endif
