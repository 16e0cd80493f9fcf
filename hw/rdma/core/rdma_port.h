/*
 * The device's one port: its link state, MTU and GID table.
 *
 * Commands and backends call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_PORT_H
#define RDMA_PORT_H

#include "rdma_host.h"
#include "rdma_types.h"

/* Linux's connection manager allows this much for headers; agree with it. */
#define RDMA_HEADER_ALLOWANCE 96

RdmaLinkState rdma_port_link(RdmaDevice *dev);
/* The largest RDMA MTU that fits the link's. */
uint32_t rdma_port_active_mtu(RdmaDevice *dev);
/* Tells the guest the link's new state. */
void rdma_port_link_changed(RdmaDevice *dev);

int rdma_port_bind_gid(RdmaDevice *dev, uint32_t index, const RdmaGid *gid);
int rdma_port_unbind_gid(RdmaDevice *dev, uint32_t index);
bool rdma_port_has_gid(const RdmaDevice *dev, const RdmaGid *gid);

/* Fills in sgid. Fails if sgid_index is unbound, or not of dgid's family. */
bool rdma_port_resolve_route(const RdmaDevice *dev, RdmaRoute *route);

#endif
