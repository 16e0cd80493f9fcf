/*
 * Passing a guest's other IPv4 traffic on to the guest, though the host has the
 * guest's address.
 *
 * Routing rules in front of the local table send the traffic by any host route
 * to the address. Without such a route the rules do nothing, so the host's own
 * addresses are safe. IPv6 is left alone: a host ignores neighbour
 * advertisements for an address that it has.
 *
 * addresses.c calls it, in the main loop. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>

#include "mux.h"

#define ROCE_PORT 4791
#define IPV4_BITS 32

typedef struct Traffic {
    uint8_t protocol;
    struct fib_rule_port_range ports;
} Traffic;

static const Traffic steered[] = {
    { IPPROTO_TCP, { 0, 0 } },
    { IPPROTO_ICMP, { 0, 0 } },
    { IPPROTO_UDP, { 1, ROCE_PORT - 1 } },
    { IPPROTO_UDP, { ROCE_PORT + 1, UINT16_MAX - 1 } },
};

static struct nlmsghdr *begin_rule(MuxNetlink *netlink, bool add, uint8_t table)
{
    struct nlmsghdr *message = mux_netlink_begin(
        netlink, add ? RTM_NEWRULE : RTM_DELRULE,
        NLM_F_ACK | (add ? NLM_F_CREATE : 0), sizeof(struct fib_rule_hdr));

    *(struct fib_rule_hdr *)mnl_nlmsg_get_payload(message) =
        (struct fib_rule_hdr){ .family = AF_INET,
                               .table = table,
                               .action = FR_ACT_TO_TBL };
    mnl_attr_put_u32(message, FRA_PRIORITY, 0);
    return message;
}

static int change_rule(MuxNetlink *netlink, const RdmaPrefix *prefix,
                       const Traffic *traffic, bool add)
{
    struct nlmsghdr *message = begin_rule(netlink, add, RT_TABLE_MAIN);
    struct fib_rule_hdr *rule = mnl_nlmsg_get_payload(message);

    rule->dst_len = prefix->bits - (RDMA_GID_BITS - IPV4_BITS);
    mnl_attr_put(message, FRA_DST, sizeof(uint32_t),
                 prefix->gid.raw + RDMA_GID_IPV4_OFFSET);
    mnl_attr_put_u32(message, FRA_SUPPRESS_PREFIXLEN, IPV4_BITS - 1);
    mnl_attr_put_u8(message, FRA_IP_PROTO, traffic->protocol);
    if (traffic->ports.start) {
        mnl_attr_put(message, FRA_DPORT_RANGE, sizeof(traffic->ports),
                     &traffic->ports);
    }
    return mux_netlink_exchange(netlink, NULL, NULL);
}

static int change_rules(MuxNetlink *netlink, const GArray *prefixes, bool add)
{
    int error = 0;

    for (unsigned i = 0; i < prefixes->len; i++) {
        const RdmaPrefix *prefix = &g_array_index(prefixes, RdmaPrefix, i);

        for (size_t k = 0;
             k < G_N_ELEMENTS(steered) && rdma_gid_is_ipv4(&prefix->gid); k++) {
            int result = change_rule(netlink, prefix, &steered[k], add);

            error = error ?: result;
        }
    }
    return error;
}

/* Rules of one priority keep their order: add a copy, and delete the first. */
static int move_local_rule_back(MuxNetlink *netlink)
{
    int error;

    mnl_attr_put_u8(begin_rule(netlink, true, RT_TABLE_LOCAL), FRA_PROTOCOL,
                    RTPROT_KERNEL);
    error = mux_netlink_exchange(netlink, NULL, NULL);
    if (!error) {
        begin_rule(netlink, false, RT_TABLE_LOCAL);
        error = mux_netlink_exchange(netlink, NULL, NULL);
    }
    return error;
}

void mux_steering_remove(MuxNetlink *netlink, const GArray *prefixes)
{
    change_rules(netlink, prefixes, false);
}

char *mux_steering_add(MuxNetlink *netlink, const GArray *prefixes)
{
    int error;

    /* An earlier daemon may have left its rules. */
    mux_steering_remove(netlink, prefixes);
    error =
        change_rules(netlink, prefixes, true) ?: move_local_rule_back(netlink);
    if (error) {
        mux_steering_remove(netlink, prefixes);
        return g_strdup_printf("--steer cannot add its routing rules: %s",
                               g_strerror(error));
    }
    return NULL;
}
