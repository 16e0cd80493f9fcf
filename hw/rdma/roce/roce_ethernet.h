/*
 * The Ethernet header and its VLAN tags, and what a frame says of the interface
 * that sent it.
 *
 * The soft backend and this folder call it. It has no state, and takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ROCE_ETHERNET_H
#define ROCE_ETHERNET_H

#include "hw/rdma/address/rdma_route.h"

#define ROCE_ETHERNET_BYTES 14
#define ROCE_IPV4_BYTES 20
#define ROCE_IPV6_BYTES 40
#define ROCE_UDP_BYTES 8
#define ROCE_MAX_TAGS 2
#define ROCE_TAG_BYTES 4
#define ROCE_TAG_VLAN 0x0fffU
#define ROCE_TAG_PRIORITY_SHIFT 13
#define ROCE_TAG_PRIORITY (7U << ROCE_TAG_PRIORITY_SHIFT)

/* The NIC's own interface, or a VLAN, macvlan or bridge over it. */
typedef struct RoceInterface {
    uint8_t mac[RDMA_MAC_BYTES];
    uint8_t tag_count;
    uint32_t tags[ROCE_MAX_TAGS]; /* as on the wire, outermost first */
} RoceInterface;

/* Where the network header starts, past any tags; 0 if the frame has none. */
size_t roce_network_offset(const uint8_t *frame, size_t len);
/* `offset` is the network header's. A tag of VLAN 0 only gives a priority. */
RoceInterface roce_sender_of(const uint8_t *frame, size_t offset);
bool roce_is_vlan_tag(uint32_t tag);
bool roce_same_vlan(const RoceInterface *a, const RoceInterface *b);

/* The Ethernet address of an IP multicast group (RFC 1112 and RFC 2464). */
void roce_group_mac(const RdmaGid *group, uint8_t *mac);

typedef enum RoceSighting {
    ROCE_SAYS_NOTHING,
    ROCE_SENT_FROM, /* any IP packet, which may only have been forwarded */
    ROCE_ANNOUNCED, /* ARP, or neighbour discovery */
} RoceSighting;

/* Finds the sender's address, and the address that the frame is for. */
RoceSighting roce_addresses_of(const uint8_t *frame, size_t len, size_t offset,
                               RdmaGid *own, RdmaGid *neighbour);

#endif
