/*
 * The link through the host's Ethernet netdev: one RoCEv2 frame for each
 * packet.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "eth_netdev.h"

#include "hw/rdma/core/rdma_cm_message.h"
#include "hw/rdma/core/rdma_multicast.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/roce/roce_offload.h"
#include "hw/rdma/soft/link/link_causes.h"

static RDMA_COLD void note_duplicate_mac(SoftEth *eth)
{
    RdmaDevice *dev = eth->link.dev;

    rdma_stats_note(dev, RDMA_STAT_duplicate_mac, 0, 0);
    rdma_stats_warn(dev, "an RDMA peer has this VM's MAC address; give each "
                         "VM's vmxnet3 its own mac=");
}

void rdma_soft_open_frame(SoftEth *eth, SoftOutput *out, uint8_t *frame)
{
    out->from = rdma_soft_interface_for(&eth->interfaces, out->route);
    out->segment = 0;
    out->place = out->sink.at =
        frame + roce_header_bytes(&out->pkt, out->route, &out->from);
}

uint8_t *rdma_soft_encode_frame(SoftOutput *out, size_t *len)
{
    RocePacket *pkt = &out->pkt;
    RdmaRoute route = *out->route;
    uint8_t *frame;

    route.traffic_class = rdma_route_dscp_bits(&route);
    /* An RC QP slows down when asked, so switches may mark instead of drop. */
    if (roce_opcode_is_rc(roce_opcode_of(pkt)) && pkt->kind != ROCE_ACK) {
        route.traffic_class |=
            out->marked ? ROCE_ECN_CONGESTED : ROCE_ECN_CAPABLE;
    }
    frame = roce_encode(pkt, &route, &out->from, out->place, len);
    roce_fill_frame(pkt, out->place, rdma_soft_payload_of(out));
    frame[*len - ROCE_ICRC_BYTES - 1] ^= out->corrupt;
    return frame;
}

size_t rdma_soft_finish_frame(SoftEth *eth, SoftOutput *out)
{
    RdmaDevice *dev = eth->link.dev;
    RdmaLinkState port = rdma_port_link(dev);
    const RocePacket *pkt = &out->pkt;
    size_t len;
    const uint8_t *frame = rdma_soft_encode_frame(out, &len);

    rdma_soft_link_moved(&eth->link);
    if (same_mac(port.mac, out->route->dmac)) {
        note_duplicate_mac(eth);
    }
    if (!port.up || RDMA_LOAD(dev->ram.lost)) {
        rdma_stats_note(dev, RDMA_STAT_tx_drop_link_down, pkt->source_qpn, 0);
        return 0;
    }
    if (len - (pkt->ip_header - frame) > port.mtu) {
        rdma_soft_note_over_mtu(out->sender->qp, pkt);
        return 0;
    }
    rdma_thread(dev)->stats[RDMA_STAT_tx_packets]++;
    rdma_thread(dev)->stats[RDMA_STAT_tx_bytes] += len;
    RDMA_SET(dev->polling.netdev_moved, true);
    return len;
}

static bool netdev_has_room(SoftLink *link)
{
    return !rdma_port_link(link->dev).full &&
           link->dev->host_ops->port.may_send(link->dev->host);
}

static bool netdev_reserve(SoftLink *link, SoftOutput *out)
{
    rdma_soft_open_frame(eth_of(link), out, out->round->frame);
    return out->final ? link->dev->host_ops->port.may_send(link->dev->host) :
                        netdev_has_room(link);
}

static void netdev_commit(SoftLink *link, SoftOutput *out)
{
    RdmaDevice *dev = link->dev;
    size_t len = rdma_soft_finish_frame(eth_of(link), out);

    if (!len) {
        return;
    }
    dev->host_ops->port.send(dev->host, out->round->frame, len);
    if (rdma_port_link(dev).full) {
        rdma_stats_note(dev, RDMA_STAT_tx_link_full, out->pkt.source_qpn, 0);
    }
}

static void netdev_cancel(SoftLink *link G_GNUC_UNUSED,
                          SoftOutput *out G_GNUC_UNUSED)
{
}

static void netdev_activate(SoftLink *link)
{
    RdmaDevice *dev = link->dev;

    rdma_soft_watch_link(link);
    if (!rdma_port_link(dev).full) {
        dev->host_ops->schedule(dev->host);
    }
}

const SoftLinkOps rdma_soft_netdev_ops = {
    .has_room = netdev_has_room,
    .reserve = netdev_reserve,
    .commit = netdev_commit,
    .cancel = netdev_cancel,
    .activate = netdev_activate,
    .window_scale = 1,
    .lossy = true,
};

/* The guest's kernel drops such a request in silence. */
static RDMA_COLD void warn_of_tagged_request(RdmaDevice *dev,
                                             const uint8_t *frame,
                                             const RocePacket *pkt)
{
    uint16_t kind = rdma_cm_message_of(pkt->payload, pkt->length).kind;

    if (roce_sender_of(frame, pkt->ip_header - frame).tag_count &&
        (kind == RDMA_CM_REQ || kind == RDMA_CM_SIDR_REQ)) {
        rdma_stats_warn(dev,
                        "rdma_cm cannot accept a connection on a VLAN, as "
                        "the guest's driver hides the tag from it: connect "
                        "from this guest, or put the VLAN in the host, or "
                        "patch the driver with pvrdma-guest");
    }
}

/* A network may send our own multicast back, and its members have had it. */
static bool is_for_group(SoftEth *eth, const uint8_t *frame,
                         const RocePacket *pkt)
{
    RdmaDevice *dev = eth->link.dev;

    return rdma_multicast_next(dev, &pkt->dgid, 0) &&
           !rdma_port_has_gid(dev, &pkt->sgid) &&
           rdma_soft_has_vlan(&eth->interfaces, frame, pkt);
}

SoftFrameKind rdma_soft_decode_frame(SoftEth *eth, const uint8_t *frame,
                                     size_t len, RocePacket *pkt)
{
    RdmaDevice *dev = eth->link.dev;
    RdmaLinkState port;
    bool unicast;

    if (!roce_recognise(frame, len, pkt)) {
        return SOFT_FRAME_GUESTS;
    }
    port = rdma_port_link(dev);
    unicast = rdma_port_has_gid(dev, &pkt->dgid);
    /* Other addresses stay the guest's: it may route, or run Soft-RoCE. */
    if (!port.up ||
        !(unicast ? rdma_soft_interface_takes(&eth->interfaces, frame, pkt) :
                    is_for_group(eth, frame, pkt))) {
        return SOFT_FRAME_GUESTS;
    }
    if (dev->paused) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_paused, 0, len);
        return roce_decode(frame, len, pkt) == ROCE_VALID ? SOFT_FRAME_PAUSED :
                                                            SOFT_FRAME_DROPPED;
    }

    rdma_thread(dev)->stats[RDMA_STAT_rx_packets]++;
    rdma_thread(dev)->stats[RDMA_STAT_rx_bytes] += len;
    RDMA_SET(dev->polling.netdev_moved, true);
    switch (roce_decode(frame, len, pkt)) {
    case ROCE_MALFORMED:
        rdma_stats_note(dev, RDMA_STAT_rx_drop_malformed, 0, len);
        break;
    case ROCE_BAD_ICRC:
        rdma_stats_note(dev, RDMA_STAT_rx_drop_icrc, 0, len);
        break;
    case ROCE_VALID:
        if (same_mac(port.mac, frame + RDMA_MAC_BYTES)) {
            note_duplicate_mac(eth);
        }
        if (pkt->dest_qpn == RDMA_GSI_QPN && !dev->reports_vlans) {
            warn_of_tagged_request(dev, frame, pkt);
        }
        return unicast ? SOFT_FRAME_VALID : SOFT_FRAME_MULTICAST;
    }
    return SOFT_FRAME_DROPPED;
}

void rdma_soft_pass_to_guest(void *opaque, uint8_t *frame, size_t len)
{
    RdmaDevice *dev = opaque;

    if (len && !dev->host_ops->port.pass_to_nic(dev->host, frame, len)) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_ethernet, 0, len);
    }
}
