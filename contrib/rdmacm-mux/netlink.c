/*
 * Requests to the kernel's routing, one at a time.
 *
 * addresses.c and steering.c call it, in the main loop. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <libmnl/libmnl.h>

#include "mux.h"

#define MESSAGE_BYTES 32768

struct MuxNetlink {
    struct mnl_socket *socket;
    unsigned sequence;
    uint32_t buffer[MESSAGE_BYTES / sizeof(uint32_t)];
};

char *mux_netlink_open(MuxNetlink **opened)
{
    MuxNetlink *netlink = *opened = g_new0(MuxNetlink, 1);

    netlink->socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    if (!netlink->socket ||
        mnl_socket_bind(netlink->socket, 0, MNL_SOCKET_AUTOPID)) {
        return g_strdup_printf("cannot use netlink: %s", g_strerror(errno));
    }
    return NULL;
}

void mux_netlink_close(MuxNetlink *netlink)
{
    g_clear_pointer(&netlink->socket, mnl_socket_close);
    g_free(netlink);
}

struct nlmsghdr *mux_netlink_begin(MuxNetlink *netlink, uint16_t type,
                                   uint16_t flags, size_t header_bytes)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(netlink->buffer);

    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | flags;
    message->nlmsg_seq = ++netlink->sequence;
    mnl_nlmsg_put_extra_header(message, header_bytes);
    return message;
}

int mux_netlink_exchange(MuxNetlink *netlink,
                         int (*answer)(const struct nlmsghdr *, void *),
                         void *opaque)
{
    struct nlmsghdr *message = (struct nlmsghdr *)netlink->buffer;
    ssize_t result =
        mnl_socket_sendto(netlink->socket, message, message->nlmsg_len);

    while (result > 0) {
        result = mnl_socket_recvfrom(netlink->socket, message, MESSAGE_BYTES);
        if (result > 0) {
            result = mnl_cb_run(message, result, netlink->sequence,
                                mnl_socket_get_portid(netlink->socket), answer,
                                opaque);
        }
    }
    return result < 0 ? errno : 0;
}
