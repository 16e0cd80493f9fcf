/*
 * Super-packets on a tap: joining a QP's packets, and cutting what arrives.
 *
 * The ICRC covers the IPv4 identification, which Linux counts up from segment
 * to segment. Inside a tunnel such as VXLAN, a NIC may give all segments the
 * same one, and then the peer drops all but the first. So a sender that keeps
 * having to start again from a second segment sends plain frames for a while.
 *
 * eth_socket.c calls it, with the device lock and the lock for that direction.
 * The host calls it to receive, with the device lock alone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "eth_gso.h"

#include "eth_netdev.h"
#include "hw/rdma/roce/roce_offload.h"
#include "hw/rdma/soft/soft_faults.h"
#include "hw/rdma/soft/soft_qp.h"
#include "hw/rdma/soft/soft_state.h"

/* Less is not worth it, and may have been padded. */
#define SHORTEST_SEGMENT_BYTES 128U
#define LOSSES_TOLERATED 2
#define PLAIN_FRAMES 65536
/* More than a window, so the watched segment has been acknowledged. */
#define WATCHED_PACKETS 1024

bool rdma_soft_may_be_segment(const RocePacket *pkt)
{
    return pkt->kind == ROCE_SEND || pkt->kind == ROCE_WRITE ||
           pkt->kind == ROCE_READ_RESPONSE;
}

/* By sequence of PSNs: a request's probe goes with the QP's replies. */
static SoftSegmentLoss *loss_of(const SoftOutput *out)
{
    SoftQp *sqp = out->sender->sqp;

    return out->pkt.kind == ROCE_READ_RESPONSE ?
               &sqp->responder.sender.segment_loss :
               &sqp->requester.sender.segment_loss;
}

static void watch_second_segment(const SoftOutput *out)
{
    SoftSegmentLoss *loss = loss_of(out);
    uint32_t ahead = (out->pkt.psn - loss->watched_psn) & RDMA_PSN_MASK;

    /* The watched one has arrived, or was not the first to be lost. */
    if (loss->watching && (!ahead || ahead > WATCHED_PACKETS)) {
        *loss = (SoftSegmentLoss){ 0 };
    }
    if (!loss->watching) {
        loss->watching = true;
        loss->watched_psn = out->pkt.psn;
    }
}

static bool must_stay_plain(const SoftOutput *out)
{
    SoftSegmentLoss *loss = loss_of(out);

    if (loss->watching && out->pkt.psn == loss->watched_psn) {
        loss->watching = false;
        if (++loss->losses > LOSSES_TOLERATED) {
            *loss = (SoftSegmentLoss){ .plain_frames_left = PLAIN_FRAMES };
        }
    }
    return loss->plain_frames_left && loss->plain_frames_left--;
}

void rdma_soft_begin_gso_frame(SoftBackend *soft, const SoftOutput *out,
                               size_t len)
{
    SoftGsoFrame *gso = &soft->socket.gso_frame;

    gso->segments = 1;
    gso->segment_bytes = roce_udp_payload_bytes(&out->pkt);
    /* A rule may want to mark one packet, and segments share their headers. */
    if (soft->socket.socket.config.takes_gso &&
        !rdma_soft_has_packet_faults(soft->base.dev) &&
        rdma_soft_may_be_segment(&out->pkt) && !must_stay_plain(out) &&
        gso->segment_bytes >= SHORTEST_SEGMENT_BYTES) {
        gso->sender = out->sender;
        gso->frame_header_bytes = len - gso->segment_bytes;
        roce_mask_headers(&gso->headers, out->pkt.ip_header);
    }
}

bool rdma_soft_open_segment(SoftBackend *soft, SoftOutput *out)
{
    SoftGsoFrame *gso = &soft->socket.gso_frame;
    size_t len, bytes;
    uint8_t *packet;

    if (gso->sender != out->sender || !rdma_soft_may_be_segment(&out->pkt)) {
        return false;
    }
    packet = rdma_socket_last_frame(&soft->socket.socket, &len);
    bytes = roce_udp_payload_bytes(&out->pkt);
    if (bytes > gso->segment_bytes || len + bytes > ROCE_MAX_GSO_BYTES) {
        return false;
    }
    out->segment = gso->segments;
    out->place = out->sink.at = packet + len + roce_transport_bytes(&out->pkt);
    return true;
}

size_t rdma_soft_finish_segment(SoftBackend *soft, SoftOutput *out)
{
    SoftGsoFrame *gso = &soft->socket.gso_frame;
    RdmaThread *thread = rdma_thread(soft->base.dev);
    size_t bytes = roce_udp_payload_bytes(&out->pkt), len;

    roce_encode_segment(&gso->headers, out->segment, &out->pkt, out->place,
                        rdma_soft_payload_of(out));
    /* The frame before it has passed the other checks. */
    if (RDMA_LOAD(soft->base.dev->ram.lost)) {
        rdma_stats_note(soft->base.dev, RDMA_STAT_tx_drop_link_down,
                        out->pkt.source_qpn, 0);
        return 0;
    }
    if (out->segment == 1) {
        watch_second_segment(out);
    }
    thread->stats[RDMA_STAT_tx_packets]++;
    thread->stats[RDMA_STAT_tx_bytes] += gso->frame_header_bytes + bytes;
    rdma_socket_extend(&soft->socket.socket, bytes);
    rdma_socket_last_frame(&soft->socket.socket, &len);
    if (++gso->segments == ROCE_MAX_SEGMENTS || bytes < gso->segment_bytes ||
        len + bytes > ROCE_MAX_GSO_BYTES) {
        rdma_soft_seal_gso_frame(soft);
    }
    return bytes;
}

void rdma_soft_seal_gso_frame(SoftBackend *soft)
{
    SoftGsoFrame *gso = &soft->socket.gso_frame;
    const RdmaSocket *socket = &soft->socket.socket;

    if (g_steal_pointer(&gso->sender) && gso->segments > 1) {
        size_t len;
        uint8_t *packet = rdma_socket_last_frame(socket, &len);

        roce_seal_gso_frame(packet, socket->config.header_bytes, len,
                            gso->segment_bytes);
        rdma_thread(soft->base.dev)->stats[RDMA_STAT_tx_super_packets]++;
    }
}

static bool receive(SoftBackend *soft, uint8_t *packet, size_t header_bytes,
                    size_t len)
{
    RdmaDevice *dev = soft->base.dev;

    if (rdma_soft_receive_frame(soft, packet + header_bytes,
                                len - header_bytes)) {
        return true;
    }
    /* The NIC may not have asked for the offload that leaves this undone. */
    if (header_bytes) {
        roce_finish_checksum(packet, header_bytes, len);
    }
    if (!dev->host_ops->pass_frame(dev->host, packet, len)) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_ethernet, 0, len);
    }
    return false;
}

bool rdma_soft_receive_packet(RdmaBackend *backend, uint8_t *packet,
                              size_t header_bytes, size_t len)
{
    SoftBackend *soft = (SoftBackend *)backend;
    RDMA_UNINITIALIZED RoceSegments segments;
    bool taken = false;

    if (len <= header_bytes) {
        return false;
    }
    if (!header_bytes || !roce_is_gso_frame(packet)) {
        return receive(soft, packet, header_bytes, len);
    }
    if (!roce_open_gso_frame(&segments, packet, header_bytes, len)) {
        rdma_stats_note(backend->dev, RDMA_STAT_rx_drop_malformed, 0, len);
        return false;
    }
    rdma_thread(backend->dev)->stats[RDMA_STAT_rx_super_packets]++;
    while ((packet = roce_next_segment(&segments, &len))) {
        taken |= receive(soft, packet, header_bytes, len);
    }
    return taken;
}
