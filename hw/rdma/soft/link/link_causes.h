/*
 * Records why a packet was refused, in a programmer's words.
 *
 * The links and the protocol call it, with the device lock and, if that is
 * shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef LINK_CAUSES_H
#define LINK_CAUSES_H

#include "link.h"

/* The requester will get `status`, now or when it runs out of retries. */
void rdma_soft_note_refusal(const RdmaQp *qp, const RocePacket *pkt,
                            RdmaStatus status, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
/* The QP's own packet is dropped, as it does not fit the Ethernet MTU. */
void rdma_soft_note_over_mtu(const RdmaQp *qp, const RocePacket *pkt);
void rdma_soft_note_no_qp(RdmaDevice *dev, const RocePacket *pkt);

#endif
