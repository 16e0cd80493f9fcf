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

#include "hw/rdma/roce/roce_offload.h"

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

/* By sequence of PSNs, not by sender: a probe goes with the QP's replies. */
static SoftSegmentLoss *loss_of(const SoftOutput *out)
{
    return &out->sender->segment_loss[out->pkt.kind == ROCE_READ_RESPONSE];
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

void rdma_soft_begin_gso_frame(SoftEth *eth, const SoftOutput *out, size_t len)
{
    SoftGsoFrame *gso = &eth->socket.gso_frame;

    gso->segments = 1;
    gso->segment_bytes = roce_udp_payload_bytes(&out->pkt);
    /* A rule may want to mark one packet, and segments share their headers. */
    if (eth->socket.socket.config.takes_gso &&
        !rdma_soft_has_packet_faults(eth->link.dev) &&
        rdma_soft_may_be_segment(&out->pkt) && !must_stay_plain(out) &&
        gso->segment_bytes >= SHORTEST_SEGMENT_BYTES) {
        gso->sender = out->sender;
        gso->frame_header_bytes = len - gso->segment_bytes;
        roce_mask_headers(&gso->headers, out->pkt.ip_header);
    }
}

bool rdma_soft_open_segment(SoftEth *eth, SoftOutput *out)
{
    SoftGsoFrame *gso = &eth->socket.gso_frame;
    size_t len, bytes;
    uint8_t *packet;

    if (gso->sender != out->sender || !rdma_soft_may_be_segment(&out->pkt)) {
        return false;
    }
    packet = rdma_socket_last_frame(&eth->socket.socket, &len);
    bytes = roce_udp_payload_bytes(&out->pkt);
    if (bytes > gso->segment_bytes || len + bytes > ROCE_MAX_GSO_BYTES) {
        return false;
    }
    out->segment = gso->segments;
    out->place = out->sink.at = packet + len + roce_transport_bytes(&out->pkt);
    return true;
}

size_t rdma_soft_finish_segment(SoftEth *eth, SoftOutput *out)
{
    SoftGsoFrame *gso = &eth->socket.gso_frame;
    RdmaThread *thread = rdma_thread(eth->link.dev);
    size_t bytes = roce_udp_payload_bytes(&out->pkt), len;

    roce_encode_segment(&gso->headers, out->segment, &out->pkt, out->place,
                        rdma_soft_payload_of(out));
    /* The frame before it has passed the other checks. */
    if (RDMA_LOAD(eth->link.dev->ram.lost)) {
        rdma_stats_note(eth->link.dev, RDMA_STAT_tx_drop_link_down,
                        out->pkt.source_qpn, 0);
        return 0;
    }
    if (out->segment == 1) {
        watch_second_segment(out);
    }
    thread->stats[RDMA_STAT_tx_packets]++;
    thread->stats[RDMA_STAT_tx_bytes] += gso->frame_header_bytes + bytes;
    rdma_socket_extend(&eth->socket.socket, bytes);
    rdma_socket_last_frame(&eth->socket.socket, &len);
    if (++gso->segments == ROCE_MAX_SEGMENTS || bytes < gso->segment_bytes ||
        len + bytes > ROCE_MAX_GSO_BYTES) {
        rdma_soft_seal_gso_frame(eth);
    }
    return bytes;
}

void rdma_soft_seal_gso_frame(SoftEth *eth)
{
    SoftGsoFrame *gso = &eth->socket.gso_frame;
    const RdmaSocket *socket = &eth->socket.socket;

    if (g_steal_pointer(&gso->sender) && gso->segments > 1) {
        size_t len;
        uint8_t *packet = rdma_socket_last_frame(socket, &len);

        roce_seal_gso_frame(packet, socket->config.header_bytes, len,
                            gso->segment_bytes);
        rdma_thread(eth->link.dev)->stats[RDMA_STAT_tx_super_packets]++;
    }
}
