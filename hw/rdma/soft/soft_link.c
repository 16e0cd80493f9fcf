/*
 * Packets to and from the Ethernet link, and loopback.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/rdma_port.h"
#include "hw/rdma/trace.h"
#include "soft_internal.h"

#define PKEY_PARTITION_MASK 0x7fff

static void deliver_connected(SoftQp *sqp, const RocePacket *pkt)
{
    const RdmaRoute *route = &sqp->qp->attr.route;

    if (!rdma_gid_equal(&pkt->sgid, &route->dgid) ||
        !rdma_gid_equal(&pkt->dgid, &route->sgid)) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_wrong_peer, pkt->psn);
    } else if (pkt->kind == ROCE_ACK || pkt->kind == ROCE_ATOMIC_ACK ||
               pkt->kind == ROCE_READ_RESPONSE) {
        rdma_soft_receive_response(sqp, pkt);
    } else {
        rdma_soft_receive_request(sqp, pkt);
    }
}

/* The checks of IBA 9.6.1; a packet that fails one is dropped in silence. */
static void deliver(RdmaDevice *dev, const RocePacket *pkt)
{
    RdmaQp *qp = rdma_qp_find(dev, pkt->dest_qpn);

    trace_rdma_soft_receive(pkt->dest_qpn, pkt->opcode, pkt->psn, pkt->length);
    if (!qp) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_no_qp, pkt->dest_qpn, pkt->psn);
    } else if ((pkt->pkey ^ RDMA_DEFAULT_PKEY) & PKEY_PARTITION_MASK) {
        rdma_soft_note(qp->backend, RDMA_STAT_rx_drop_pkey, pkt->pkey);
    } else if (!rdma_qp_can_receive(qp)) {
        rdma_soft_note(qp->backend, RDMA_STAT_rx_drop_qp_state, qp->attr.state);
    } else if (pkt->kind == ROCE_CONGESTION_NOTICE) {
        rdma_soft_note(qp->backend, RDMA_STAT_rx_congestion_notices, 0);
    } else if (qp->type == RDMA_QP_RC && roce_opcode_is_rc(pkt->opcode)) {
        deliver_connected(qp->backend, pkt);
    } else if (qp->type != RDMA_QP_RC && pkt->kind == ROCE_DATAGRAM) {
        rdma_soft_receive_datagram(qp->backend, pkt);
    } else {
        rdma_soft_note(qp->backend, RDMA_STAT_rx_drop_opcode, pkt->opcode);
    }
}

static bool is_own_mac(const RdmaLinkState *link, const uint8_t *mac)
{
    return memcmp(link->mac, mac, RDMA_MAC_BYTES) == 0;
}

/* A QP keeps its source address even after the guest has unbound it. */
static bool has_local_address(RdmaDevice *dev, const RdmaRoute *route)
{
    return rdma_gid_equal(&route->dgid, &route->sgid) ||
           rdma_port_has_gid(dev, &route->dgid);
}

bool rdma_soft_is_loopback(RdmaDevice *dev, const RdmaRoute *route)
{
    RdmaLinkState link = rdma_port_link(dev);

    return is_own_mac(&link, route->dmac) && has_local_address(dev, route);
}

static void note_duplicate_mac(SoftBackend *soft)
{
    RdmaDevice *dev = soft->base.dev;

    rdma_stats_note(dev, RDMA_STAT_duplicate_mac, 0, 0);
    if (!soft->warned_of_mac) {
        soft->warned_of_mac = true;
        dev->host_ops->log(dev->host, RDMA_LOG_WARNING,
                           "an RDMA peer has this VM's MAC address; give each "
                           "VM's vmxnet3 its own mac=");
    }
}

void rdma_soft_transmit(SoftBackend *soft, SoftOutput *out)
{
    RdmaDevice *dev = soft->base.dev;
    RdmaLinkState link = rdma_port_link(dev);
    RocePacket *pkt = &out->pkt;
    size_t len;
    uint8_t *frame =
        roce_encode(pkt, &out->route, link.mac, out->payload, &len);

    trace_rdma_soft_send(pkt->dest_qpn, pkt->opcode, pkt->psn, pkt->length);
    if (is_own_mac(&link, out->route.dmac)) {
        if (has_local_address(dev, &out->route)) {
            dev->stats[RDMA_STAT_loopback_packets]++;
            dev->stats[RDMA_STAT_loopback_bytes] += len;
            deliver(dev, pkt);
            return;
        }
        note_duplicate_mac(soft);
    }
    if (!link.up) {
        rdma_stats_note(dev, RDMA_STAT_tx_drop_link_down, pkt->source_qpn, 0);
        return;
    }
    if (len - ROCE_ETHERNET_BYTES > link.mtu) {
        rdma_stats_guest_error(dev, RDMA_STAT_tx_drop_over_mtu,
                               "QP 0x%x: its path MTU is too large for the "
                               "Ethernet MTU of %u",
                               pkt->source_qpn, link.mtu);
        return;
    }

    roce_seal(frame, len);
    dev->stats[RDMA_STAT_tx_packets]++;
    dev->stats[RDMA_STAT_tx_bytes] += len;
    if (!dev->host_ops->send_frame(dev->host, frame, len)) {
        soft->link.full = true;
        dev->stats[RDMA_STAT_tx_link_full]++;
    }
}

bool rdma_soft_receive_frame(SoftBackend *soft, const uint8_t *frame,
                             size_t len)
{
    RdmaDevice *dev = soft->base.dev;
    RdmaLinkState link;
    RocePacket pkt;

    /* Unclaimed addresses stay the guest's: it may route, or run Soft-RoCE. */
    if (!roce_recognise(frame, len, &pkt) ||
        !rdma_port_has_gid(dev, &pkt.dgid)) {
        return false;
    }
    link = rdma_port_link(dev);
    if (!link.up || !is_own_mac(&link, frame)) {
        return false;
    }
    if (dev->paused) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_paused, 0, len);
        return true;
    }

    dev->stats[RDMA_STAT_rx_packets]++;
    dev->stats[RDMA_STAT_rx_bytes] += len;
    switch (roce_decode(frame, len, &pkt)) {
    case ROCE_MALFORMED:
        rdma_stats_note(dev, RDMA_STAT_rx_drop_malformed, 0, len);
        break;
    case ROCE_BAD_ICRC:
        rdma_stats_note(dev, RDMA_STAT_rx_drop_icrc, 0, len);
        break;
    case ROCE_VALID:
        if (is_own_mac(&link, frame + RDMA_MAC_BYTES)) {
            note_duplicate_mac(soft);
        }
        deliver(dev, &pkt);
        break;
    }
    return true;
}
