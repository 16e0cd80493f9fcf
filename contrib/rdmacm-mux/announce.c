/*
 * Telling the network that an address is now this host's.
 *
 * After a VM's migration, its peers still have the other host's MAC for its
 * addresses. A gratuitous ARP (RFC 5227) or an unsolicited neighbour
 * advertisement (RFC 4861, 7.2.6) changes that at once.
 *
 * addresses.c calls it, in the main loop. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/icmp6.h>
#include <netinet/if_ether.h>
#include <unistd.h>

#include "mux.h"

#define NEIGHBOUR_HOP_LIMIT 255

static bool send_arp(int fd, struct sockaddr_ll link, const RdmaGid *gid)
{
    struct ether_arp arp = { .ea_hdr = { htons(ARPHRD_ETHER), htons(ETH_P_IP),
                                         ETH_ALEN, sizeof(arp.arp_spa),
                                         htons(ARPOP_REQUEST) } };

    memcpy(arp.arp_sha, link.sll_addr, ETH_ALEN);
    memcpy(arp.arp_spa, gid->raw + RDMA_GID_IPV4_OFFSET, sizeof(arp.arp_spa));
    memcpy(arp.arp_tpa, arp.arp_spa, sizeof(arp.arp_tpa));
    link.sll_protocol = htons(ETH_P_ARP);
    memset(link.sll_addr, 0xff, ETH_ALEN);
    return sendto(fd, &arp, sizeof(arp), MSG_DONTWAIT, (void *)&link,
                  sizeof(link)) >= 0;
}

static bool send_advertisement(const struct sockaddr_ll *link,
                               const RdmaGid *gid)
{
    struct sockaddr_in6 all_nodes = { .sin6_family = AF_INET6,
                                      .sin6_addr.s6_addr = { 0xff,
                                                             2, [15] = 1 },
                                      .sin6_scope_id = link->sll_ifindex };
    struct {
        struct nd_neighbor_advert header;
        struct nd_opt_hdr option;
        uint8_t mac[ETH_ALEN];
    } message = { .option = { ND_OPT_TARGET_LINKADDR, 1 } };
    int fd = socket(AF_INET6, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_ICMPV6);
    bool sent;

    if (fd < 0) {
        return false;
    }
    message.header.nd_na_type = ND_NEIGHBOR_ADVERT;
    message.header.nd_na_flags_reserved = ND_NA_FLAG_OVERRIDE;
    memcpy(&message.header.nd_na_target, gid, sizeof(*gid));
    memcpy(message.mac, link->sll_addr, ETH_ALEN);
    sent = !setsockopt(fd, IPPROTO_IPV6, IPV6_MULTICAST_HOPS,
                       &(int){ NEIGHBOUR_HOP_LIMIT }, sizeof(int)) &&
           sendto(fd, &message, sizeof(message), MSG_DONTWAIT,
                  (void *)&all_nodes, sizeof(all_nodes)) >= 0;
    close(fd);
    return sent;
}

/* Closing a packet socket blocks for a grace period, so one stays open. */
int mux_announce(const char *interface, const RdmaGid *gid)
{
    static int fd = -1;
    struct sockaddr_ll link = { .sll_family = AF_PACKET,
                                .sll_ifindex = (int)if_nametoindex(interface) };

    fd = fd < 0 ? socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0) : fd;
    /* The socket's name has the interface's MAC. */
    if (fd < 0 || bind(fd, (void *)&link, sizeof(link)) ||
        getsockname(fd, (void *)&link, &(socklen_t){ sizeof(link) })) {
        return errno;
    }
    return (rdma_gid_is_ipv4(gid) ? send_arp(fd, link, gid) :
                                    send_advertisement(&link, gid)) ?
               0 :
               errno;
}
