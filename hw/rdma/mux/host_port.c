/*
 * One RoCE port of a host adapter: opening it, and reading its GIDs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "host_port.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>

static char *open_device(RdmaHostPort *port, const char *name,
                         const char *option)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    g_autoptr(GString) others = g_string_new(NULL);
    int error = ENODEV;

    for (struct ibv_device **device = list; device && *device; device++) {
        if (g_str_equal(ibv_get_device_name(*device), name)) {
            port->context = ibv_open_device(*device);
            error = port->context ?
                        ibv_query_device(port->context, &port->device) :
                        errno;
        }
        g_string_append_printf(others, " %s", ibv_get_device_name(*device));
    }
    g_clear_pointer(&list, ibv_free_device_list);
    if (error == ENODEV && others->len) {
        return g_strdup_printf("the host has no RDMA device '%s': give %s one "
                               "of:%s",
                               name, option, others->str);
    }
    if (error == ENODEV) {
        return g_strdup_printf("the host has no RDMA device '%s', nor any "
                               "other for %s: load its driver and ib_uverbs, "
                               "and install ibverbs-providers",
                               name, option);
    }
    return error ? g_strdup_printf("cannot use RDMA device '%s': %s; this user "
                                   "needs access to /dev/infiniband",
                                   name, g_strerror(error)) :
                   NULL;
}

/* The first GID is the one that the kernel makes from the interface's MAC. */
static char *find_interface(const RdmaHostPort *port)
{
    struct ibv_gid_entry entry;
    char name[IF_NAMESIZE];

    return ibv_query_gid_ex(port->context, port->number, 0, &entry, 0) ?
               NULL :
               g_strdup(if_indextoname(entry.ndev_ifindex, name));
}

char *rdma_host_port_open(RdmaHostPort *port, const char *device,
                          unsigned number, const char *interface,
                          const RdmaHostPortOptions *options)
{
    char *error;

    *port = (RdmaHostPort){ .number = number, .name = g_strdup(device) };
    error = open_device(port, device, options->device);
    if (error) {
        return error;
    }
    if (!number || number > port->device.phys_port_cnt ||
        ibv_query_port(port->context, number, &port->attr)) {
        return g_strdup_printf("%s has no port %u: give %s a number from 1 "
                               "to %u",
                               device, number, options->port,
                               port->device.phys_port_cnt);
    }
    if (port->attr.link_layer != IBV_LINK_LAYER_ETHERNET ||
        port->context->device->transport_type != IBV_TRANSPORT_IB) {
        return g_strdup_printf("port %u of %s is not RoCE, and the guest's "
                               "driver knows nothing else: choose another "
                               "with %s or %s",
                               number, device, options->device, options->port);
    }
    port->interface = interface ? g_strdup(interface) : find_interface(port);
    if (!port->interface) {
        return g_strdup_printf("cannot find the network interface of %s: "
                               "bring it up, or name it with %s",
                               device, options->interface);
    }
    if (!if_nametoindex(port->interface)) {
        return g_strdup_printf("the host has no network interface '%s': leave "
                               "%s out to use the adapter's own",
                               port->interface, options->interface);
    }
    return NULL;
}

void rdma_host_port_close(RdmaHostPort *port)
{
    g_clear_pointer(&port->context, ibv_close_device);
    g_clear_pointer(&port->name, g_free);
    g_clear_pointer(&port->interface, g_free);
}

void rdma_host_port_read_gids(const RdmaHostPort *port, RdmaHostGids *gids)
{
    size_t room = (size_t)port->attr.gid_tbl_len * port->device.phys_port_cnt;
    struct ibv_gid_entry *entries = g_new(struct ibv_gid_entry, room);
    ssize_t count = ibv_query_gid_table(port->context, entries, room, 0);
    unsigned interface = if_nametoindex(port->interface);
    int used = 0;

    memset(gids, 0, sizeof(*gids));
    for (ssize_t i = 0; i < count; i++) {
        const struct ibv_gid_entry *entry = &entries[i];

        if (entry->port_num != port->number ||
            entry->gid_index >= RDMA_HOST_GIDS) {
            continue;
        }
        used++;
        if (entry->gid_type == IBV_GID_TYPE_ROCE_V2 &&
            entry->ndev_ifindex == interface) {
            memcpy(&gids->gid[entry->gid_index], &entry->gid, sizeof(RdmaGid));
        }
    }
    gids->full = used >= MIN(port->attr.gid_tbl_len, RDMA_HOST_GIDS);
    g_free(entries);
}

int rdma_host_gids_find(const RdmaHostGids *gids, const RdmaGid *gid)
{
    for (int i = 0; i < RDMA_HOST_GIDS && rdma_gid_is_unicast(gid); i++) {
        if (rdma_gid_equal(&gids->gid[i], gid)) {
            return i;
        }
    }
    return -1;
}

bool rdma_host_port_gid_at(const RdmaHostPort *port, unsigned index,
                           RdmaGid *gid)
{
    struct ibv_gid_entry entry;

    if (ibv_query_gid_ex(port->context, port->number, index, &entry, 0) ||
        entry.gid_type != IBV_GID_TYPE_ROCE_V2) {
        return false;
    }
    memcpy(gid, &entry.gid, sizeof(*gid));
    return true;
}

bool rdma_host_has_address(const RdmaGid *gid)
{
    struct ifaddrs *all;
    bool found = false;
    RdmaGid address;

    if (getifaddrs(&all)) {
        return true;
    }
    for (struct ifaddrs *each = all; each; each = each->ifa_next) {
        found |= rdma_gid_from_sockaddr(each->ifa_addr, &address) &&
                 rdma_gid_equal(&address, gid);
    }
    freeifaddrs(all);
    return found;
}
