/*
 * Which link carries a QP's packets: loopback, a same-host peer or the netdev.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_route.h"

#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/soft/rc/rc_path.h"
#include "hw/rdma/soft/rc/rc_retry.h"
#include "hw/rdma/soft/rc/rc_wake.h"
#include "hw/rdma/soft/shm/shm_peers.h"

/* A QP to its own address stays in loopback, even without the GID. */
bool rdma_soft_is_loopback(SoftBackend *soft, const RdmaRoute *route)
{
    return rdma_soft_has_mac(&soft->eth.interfaces, route->dmac) &&
           (rdma_gid_equal(&route->dgid, &route->sgid) ||
            rdma_gid_is_multicast(&route->dgid) ||
            rdma_port_has_gid(soft->base.dev, &route->dgid));
}

/* Peers know a VM by its NIC's MAC, so its other MACs use the netdev. */
SoftLink *rdma_soft_link_to(SoftBackend *soft, const RdmaRoute *route)
{
    SoftLink *link;

    if (rdma_soft_is_loopback(soft, route)) {
        return &soft->loopback;
    }
    link = rdma_soft_peer_link(&soft->shm, route->dmac);
    return link && same_mac(
                       rdma_soft_interface_for(&soft->eth.interfaces, route)
                           .mac,
                       rdma_port_link(soft->base.dev).mac) ?
               link :
               &soft->eth.link;
}

void rdma_soft_set_link(SoftQp *sqp, SoftLink *link)
{
    SoftSender *senders[] = { &sqp->requester.sender, &sqp->responder.sender };
    bool moves = link != sqp->link;

    if (moves) {
        rdma_soft_revoke_qp(sqp->link, sqp->qp);
    }
    sqp->link = link;
    for (size_t i = 0; i < G_N_ELEMENTS(senders); i++) {
        senders[i]->in_bulk_ring &= !moves;
        if (senders[i]->waiting) {
            rdma_soft_dequeue(senders[i]);
            rdma_soft_wake(sqp, senders[i], false);
        }
    }
}

void rdma_soft_choose_links(RdmaDevice *dev)
{
    SoftBackend *soft = rdma_soft_of(dev);
    RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        SoftQp *sqp = qp->backend;
        SoftLink *link;

        /* Only a default: each datagram finds its own link. */
        if (!rdma_qp_is_connected(qp) || !rdma_qp_can_receive(qp)) {
            rdma_soft_set_link(sqp, &soft->loopback);
            continue;
        }
        link = rdma_soft_link_to(soft, &qp->attr.route);
        if (link != sqp->link) {
            rdma_soft_set_link(sqp, link);
            if (qp->type == RDMA_QP_RC) {
                rdma_soft_retransmit(sqp);
            }
        }
    }
}
