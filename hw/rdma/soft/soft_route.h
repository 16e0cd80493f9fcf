/*
 * Which link carries a QP's packets: loopback, a same-host peer or the netdev.
 *
 * The backend, datagrams and fault rules call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_ROUTE_H
#define SOFT_ROUTE_H

#include "hw/rdma/soft/rc/rc_qp.h"
#include "soft_state.h"

bool rdma_soft_is_loopback(SoftBackend *soft, const RdmaRoute *route);
SoftLink *rdma_soft_link_to(SoftBackend *soft, const RdmaRoute *route);

/* These two need the device lock alone. */
void rdma_soft_set_link(SoftQp *sqp, SoftLink *link);
/* Peers have come or gone. */
void rdma_soft_choose_links(RdmaDevice *dev);

#endif
