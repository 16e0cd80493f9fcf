/*
 * The link through the host's Ethernet netdev: one RoCEv2 frame for each
 * packet.
 *
 * The scheduler calls it to send, and the host to receive, with the device
 * lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_netdev.h"

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_port.h"
#include "soft_deliver.h"
#include "soft_pause.h"
#include "soft_state.h"

static bool is_own_mac(const RdmaLinkState *port, const uint8_t *mac)
{
    return memcmp(port->mac, mac, RDMA_MAC_BYTES) == 0;
}

static void note_duplicate_mac(SoftBackend *soft)
{
    RdmaDevice *dev = soft->base.dev;

    rdma_stats_note(dev, RDMA_STAT_duplicate_mac, 0, 0);
    rdma_stats_warn(dev, "an RDMA peer has this VM's MAC address; give each "
                         "VM's vmxnet3 its own mac=");
}

static bool netdev_has_room(SoftLink *link, bool final_ack)
{
    RdmaDevice *dev = link->soft->base.dev;

    return (final_ack || !link->full) && dev->host_ops->may_send(dev->host);
}

static void netdev_open_payload(SoftLink *link, SoftOutput *out)
{
    out->sink.at = link->soft->frame + ROCE_HEADROOM;
}

void rdma_soft_drop_over_mtu(SoftBackend *soft, const RocePacket *pkt,
                             uint32_t ethernet_mtu)
{
    rdma_stats_guest_error(soft->base.dev, RDMA_STAT_tx_drop_over_mtu,
                           "QP 0x%x: its path MTU is too large for the "
                           "Ethernet MTU of %u",
                           pkt->source_qpn, ethernet_mtu);
    rdma_stats_warn(
        soft->base.dev,
        "a connection's packets do not fit the guest's Ethernet MTU of %u: "
        "the two ends' MTUs differ, so give both the same",
        ethernet_mtu);
}

static void netdev_transmit(SoftLink *link, SoftOutput *out)
{
    SoftBackend *soft = link->soft;
    RdmaDevice *dev = soft->base.dev;
    RdmaLinkState port = rdma_port_link(dev);
    RocePacket *pkt = &out->pkt;
    RdmaRoute route = *out->route;
    uint8_t *frame;
    size_t len;

    /* A connection slows down when asked, so switches may mark, not drop. */
    if (roce_opcode_is_rc(pkt->opcode) && pkt->kind != ROCE_ACK) {
        route.traffic_class &= ~ROCE_ECN_CONGESTED;
        route.traffic_class |= ROCE_ECN_CAPABLE;
    }
    frame =
        roce_encode(pkt, &route, port.mac, soft->frame + ROCE_HEADROOM, &len);

    if (is_own_mac(&port, out->route->dmac)) {
        note_duplicate_mac(soft);
    }
    if (!port.up) {
        rdma_stats_note(dev, RDMA_STAT_tx_drop_link_down, pkt->source_qpn, 0);
        return;
    }
    if (len - ROCE_ETHERNET_BYTES > port.mtu) {
        rdma_soft_drop_over_mtu(soft, pkt, port.mtu);
        return;
    }

    roce_set_icrc(frame, len);
    dev->stats[RDMA_STAT_tx_packets]++;
    dev->stats[RDMA_STAT_tx_bytes] += len;
    if (!dev->host_ops->send_frame(dev->host, frame, len)) {
        soft->netdev.full = true;
        rdma_stats_note(dev, RDMA_STAT_tx_link_full, pkt->source_qpn, 0);
    }
}

const SoftLinkOps rdma_soft_netdev_ops = {
    .has_room = netdev_has_room,
    .open_payload = netdev_open_payload,
    .transmit = netdev_transmit,
    .window_scale = 1,
};

bool rdma_soft_receive_frame(SoftBackend *soft, const uint8_t *frame,
                             size_t len)
{
    RdmaDevice *dev = soft->base.dev;
    RdmaLinkState port;
    RDMA_UNINITIALIZED RocePacket pkt;

    /* Unclaimed addresses stay the guest's: it may route, or run Soft-RoCE. */
    if (!roce_recognise(frame, len, &pkt) ||
        !rdma_port_has_gid(dev, &pkt.dgid)) {
        return false;
    }
    port = rdma_port_link(dev);
    if (!port.up || !is_own_mac(&port, frame)) {
        return false;
    }
    if (dev->paused) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_paused, 0, len);
        if (roce_decode(frame, len, &pkt) == ROCE_VALID) {
            rdma_soft_receive_while_paused(dev, &pkt);
        }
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
        if (is_own_mac(&port, frame + RDMA_MAC_BYTES)) {
            note_duplicate_mac(soft);
        }
        rdma_soft_deliver(dev, &pkt);
        break;
    }
    return true;
}
