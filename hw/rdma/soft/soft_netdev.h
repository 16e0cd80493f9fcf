/*
 * The link through the host's Ethernet netdev: one RoCEv2 frame for each
 * packet.
 *
 * The scheduler calls it to send, and the host to receive, with the device
 * lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_NETDEV_H
#define SOFT_NETDEV_H

#include "soft_link.h"

extern const SoftLinkOps rdma_soft_netdev_ops;
bool rdma_soft_receive_frame(SoftBackend *soft, const uint8_t *frame,
                             size_t len);
void rdma_soft_drop_over_mtu(SoftBackend *soft, const RocePacket *pkt,
                             uint32_t ethernet_mtu);

#endif
