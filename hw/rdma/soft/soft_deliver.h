/*
 * Checking a received packet, and handing it to its QP (IBA 9.6.1).
 *
 * Each link calls it, with the device lock, which may be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_DELIVER_H
#define SOFT_DELIVER_H

#include "soft_link.h"

/* Receiving uses the packet up. The route is for one that came in no frame. */
void rdma_soft_deliver(RdmaDevice *dev, RocePacket *pkt,
                       const RdmaRoute *route);
/* The same with the lock of its QP, which is NULL if there is none. */
void rdma_soft_deliver_to(RdmaDevice *dev, RdmaQp *qp, RocePacket *pkt,
                          const RdmaRoute *route);
/*
 * The short way, for a plain ACK or a whole short message that a healthy QP
 * expects. If this returns false, nothing has happened: take the long way.
 */
bool rdma_soft_deliver_short(RdmaDevice *dev, const RocePacket *pkt);
/* After a copy has failed: true if that only means that the packet is lost. */
bool rdma_soft_drop_if_revoked(const SoftQp *sqp, const RocePacket *pkt);
/* The part of delivery that comes after the rules for faults. */
void rdma_soft_check_and_deliver(RdmaQp *qp, RocePacket *pkt,
                                 const RdmaRoute *route);

#endif
