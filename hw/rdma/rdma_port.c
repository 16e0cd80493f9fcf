/*
 * The port's link and GID table.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_port.h"

#include "rdma_device.h"
#include "trace.h"

/* Linux's connection manager allows this much for headers; agree with it. */
#define HEADER_ALLOWANCE 96

static const RdmaGid no_gid;

RdmaLinkState rdma_port_link(RdmaDevice *dev)
{
    RdmaLinkState link;

    dev->host_ops->link_state(dev->host, &link);
    return link;
}

uint32_t rdma_port_active_mtu(RdmaDevice *dev)
{
    uint32_t link_mtu = rdma_port_link(dev).mtu;
    uint32_t mtu = RDMA_MAX_MTU;

    while (mtu > RDMA_MIN_MTU && mtu + HEADER_ALLOWANCE > link_mtu) {
        mtu /= 2;
    }
    return mtu;
}

void rdma_port_link_changed(RdmaDevice *dev)
{
    bool up = rdma_port_link(dev).up;

    trace_rdma_port_link(up);
    if (dev->active) {
        dev->guest_ops->raise_event(
            dev, up ? RDMA_EVENT_PORT_UP : RDMA_EVENT_PORT_DOWN,
            RDMA_PORT_NUMBER);
    }
}

int rdma_port_bind_gid(RdmaDevice *dev, uint32_t index, const RdmaGid *gid)
{
    if (index >= RDMA_GID_TABLE_LEN || rdma_gid_equal(gid, &no_gid)) {
        return EINVAL;
    }
    dev->gids[index] = *gid;
    return 0;
}

int rdma_port_unbind_gid(RdmaDevice *dev, uint32_t index)
{
    if (index >= RDMA_GID_TABLE_LEN) {
        return EINVAL;
    }
    dev->gids[index] = no_gid;
    return 0;
}

bool rdma_port_has_gid(const RdmaDevice *dev, const RdmaGid *gid)
{
    for (int i = 0; i < RDMA_GID_TABLE_LEN; i++) {
        if (rdma_gid_equal(gid, &dev->gids[i])) {
            return !rdma_gid_equal(gid, &no_gid);
        }
    }
    return false;
}

bool rdma_port_resolve_route(const RdmaDevice *dev, RdmaRoute *route)
{
    if (route->sgid_index >= RDMA_GID_TABLE_LEN) {
        return false;
    }
    route->sgid = dev->gids[route->sgid_index];
    return !rdma_gid_equal(&route->sgid, &no_gid) &&
           rdma_gid_is_ipv4(&route->sgid) == rdma_gid_is_ipv4(&route->dgid);
}
