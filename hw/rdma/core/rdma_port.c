/*
 * The device's one port: its link state, MTU and GID table.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_port.h"

#include "rdma_device.h"
#include "hw/rdma/trace.h"

static const RdmaGid no_gid;

RdmaLinkState rdma_port_link(RdmaDevice *dev)
{
    RdmaLinkState link;

    dev->host_ops->port.state(dev->host, &link);
    RDMA_BACKEND_CALL(dev, limit_link, dev->backend, &link);
    return link;
}

uint32_t rdma_port_active_mtu(RdmaDevice *dev)
{
    uint32_t link_mtu = rdma_port_link(dev).mtu;
    uint32_t mtu = RDMA_MAX_MTU;

    while (mtu > RDMA_MIN_MTU && mtu + RDMA_HEADER_ALLOWANCE > link_mtu) {
        mtu /= 2;
    }
    return mtu;
}

void rdma_port_link_changed(RdmaDevice *dev)
{
    bool up = rdma_port_link(dev).up;

    trace_rdma_port_link(up);
    RDMA_BACKEND_CALL(dev, state_changed, dev->backend);
    if (dev->active) {
        dev->guest_ops->raise_event(
            dev, up ? RDMA_EVENT_PORT_UP : RDMA_EVENT_PORT_DOWN,
            RDMA_PORT_NUMBER);
    }
}

/* A GID can be at several indices, but the backend binds it only once. */
int rdma_port_bind_gid(RdmaDevice *dev, uint32_t index, const RdmaGid *gid)
{
    bool known;

    if (rdma_gid_equal(gid, &no_gid) || rdma_port_unbind_gid(dev, index)) {
        return EINVAL;
    }
    known = rdma_port_has_gid(dev, gid);
    dev->gids[index] = *gid;
    dev->gid_changes++;
    if (!known) {
        RDMA_BACKEND_CALL(dev, bind_gid, dev->backend, gid);
    }
    return 0;
}

int rdma_port_unbind_gid(RdmaDevice *dev, uint32_t index)
{
    RdmaGid gid;

    if (index >= RDMA_GID_TABLE_LEN) {
        return EINVAL;
    }
    gid = dev->gids[index];
    dev->gids[index] = no_gid;
    dev->gid_changes++;
    if (!rdma_gid_equal(&gid, &no_gid) && !rdma_port_has_gid(dev, &gid)) {
        RDMA_BACKEND_CALL(dev, unbind_gid, dev->backend, &gid);
    }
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
           rdma_route_is_of_one_family(route);
}
