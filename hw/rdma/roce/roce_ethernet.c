/*
 * The Ethernet header and its VLAN tags, and what a frame says of the interface
 * that sent it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "roce_ethernet.h"

#include "roce_fields.h"

#define ETHERTYPE_ARP 0x0806
#define ETHERTYPE_VLAN 0x8100
#define ETHERTYPE_SERVICE_VLAN 0x88a8
#define ARP_BYTES 28
#define IP_PROTOCOL_ICMPV6 58
#define NEIGHBOUR_SOLICITATION 135
#define NEIGHBOUR_ADVERTISEMENT 136
#define DISCOVERY_BYTES 24

static bool is_tag_type(uint32_t type)
{
    return type == ETHERTYPE_VLAN || type == ETHERTYPE_SERVICE_VLAN;
}

bool roce_is_vlan_tag(uint32_t tag)
{
    return is_tag_type(tag >> 16) && tag & ROCE_TAG_VLAN;
}

size_t roce_network_offset(const uint8_t *frame, size_t len)
{
    len = MIN(len, ROCE_ETHERNET_BYTES + ROCE_MAX_TAGS * ROCE_TAG_BYTES);
    for (size_t at = ROCE_ETHERNET_BYTES; at <= len; at += ROCE_TAG_BYTES) {
        if (!is_tag_type(peek16(frame + at - 2))) {
            return at;
        }
    }
    return 0;
}

RoceInterface roce_sender_of(const uint8_t *frame, size_t offset)
{
    const uint8_t *at = frame + ROCE_ETHERNET_BYTES - 2;
    RoceInterface sender = { 0 };

    memcpy(sender.mac, frame + RDMA_MAC_BYTES, RDMA_MAC_BYTES);
    while (at < frame + offset - 2) {
        uint32_t tag = take(&at, ROCE_TAG_BYTES);

        if (roce_is_vlan_tag(tag)) {
            sender.tags[sender.tag_count++] = tag;
        }
    }
    return sender;
}

bool roce_same_vlan(const RoceInterface *a, const RoceInterface *b)
{
    bool same = a->tag_count == b->tag_count;

    for (unsigned i = 0; i < a->tag_count && same; i++) {
        same = !((a->tags[i] ^ b->tags[i]) & ROCE_TAG_VLAN);
    }
    return same;
}

static RoceSighting addresses_of_ipv6(const uint8_t *ip, size_t len,
                                      RdmaGid *own, RdmaGid *neighbour)
{
    const uint8_t *icmp = ip + ROCE_IPV6_BYTES;

    memcpy(own, ip + 8, sizeof(*own));
    memcpy(neighbour, ip + 24, sizeof(*neighbour));
    if (len < ROCE_IPV6_BYTES + DISCOVERY_BYTES ||
        ip[6] != IP_PROTOCOL_ICMPV6 ||
        (icmp[0] != NEIGHBOUR_SOLICITATION &&
         icmp[0] != NEIGHBOUR_ADVERTISEMENT)) {
        return ROCE_SENT_FROM;
    }
    memcpy(icmp[0] == NEIGHBOUR_SOLICITATION ? neighbour : own, icmp + 8,
           sizeof(*own));
    /* Duplicate address detection: the target is the sender's new address. */
    if (!rdma_gid_is_unicast(own)) {
        *own = *neighbour;
    }
    return ROCE_ANNOUNCED;
}

RoceSighting roce_addresses_of(const uint8_t *frame, size_t len, size_t offset,
                               RdmaGid *own, RdmaGid *neighbour)
{
    const uint8_t *header = frame + offset;
    uint32_t type = peek16(header - 2);

    len -= offset;
    if (type == ETHERTYPE_ARP && len >= ARP_BYTES &&
        peek16(header + 2) == ETHERTYPE_IPV4) {
        *own = rdma_gid_from_ipv4(header + 14);
        *neighbour = rdma_gid_from_ipv4(header + 24);
        return ROCE_ANNOUNCED;
    }
    if (type == ETHERTYPE_IPV4 && len >= ROCE_IPV4_BYTES) {
        *own = rdma_gid_from_ipv4(header + 12);
        *neighbour = rdma_gid_from_ipv4(header + 16);
        return ROCE_SENT_FROM;
    }
    return type == ETHERTYPE_IPV6 && len >= ROCE_IPV6_BYTES ?
               addresses_of_ipv6(header, len, own, neighbour) :
               ROCE_SAYS_NOTHING;
}

void roce_group_mac(const RdmaGid *group, uint8_t *mac)
{
    memcpy(mac + 2, group->raw + RDMA_GID_IPV4_OFFSET, 4);
    if (rdma_gid_is_ipv4(group)) {
        memcpy(mac, (const uint8_t[]){ 0x01, 0x00, 0x5e }, 3);
        mac[3] &= 0x7f;
    } else {
        mac[0] = mac[1] = 0x33;
    }
}
