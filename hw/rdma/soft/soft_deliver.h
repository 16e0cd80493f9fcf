/*
 * Checking a received packet, and handing it to its QP (IBA 9.6.1).
 *
 * Each link calls it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_DELIVER_H
#define SOFT_DELIVER_H

#include "soft_link.h"

/* Receiving uses the packet up. */
void rdma_soft_deliver(RdmaDevice *dev, RocePacket *pkt);
/* For one that came in no frame. */
void rdma_soft_deliver_run(RdmaDevice *dev, RocePacket *pkt,
                           const RdmaRoute *route);
/* For a packet that is refused. Tells the user if its length is to blame. */
void rdma_soft_warn_of_mtu_mismatch(const SoftQp *sqp, const RocePacket *pkt);

#endif
