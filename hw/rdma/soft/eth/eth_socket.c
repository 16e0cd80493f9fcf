/*
 * The Ethernet link while the host has attached the netdev's descriptor. Frames
 * are built in the send buffer, and leave in batches.
 *
 * On a tap, a QP's packets join in GSO frames. The ICRC covers the IPv4
 * identification, which Linux counts up from segment to segment. Inside a
 * tunnel such as VXLAN, a NIC may give all segments the same identification,
 * and then the peer drops all but the first. So a sender that keeps having to
 * start again from a second segment sends plain frames for a while.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "eth_socket.h"

#include "hw/rdma/core/engine/rdma_engine.h"
#include "hw/rdma/roce/roce_offload.h"
#include "eth_netdev.h"

/* A larger batch would save no more system calls, and would delay the peer. */
#define BATCH_BYTES (60U * 1024)
#define SHORTEST_LEFT_IN_PLACE 512U

/* A shorter frame gains nothing from GSO, and may have been padded. */
#define SHORTEST_SEGMENT_BYTES 128U
#define LOSSES_TOLERATED 2
#define PLAIN_FRAMES 65536
/* More than a window, so the watched segment has been acknowledged. */
#define WATCHED_PACKETS 1024

/* From one sender, these kinds have the same headers but for lengths. */
static bool may_be_segment(const RocePacket *pkt)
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

    /* The watched segment has arrived, or was not the first to be lost. */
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

/* A frame of this length has just been queued. Later packets may join it. */
static void begin_gso_frame(SoftEth *eth, const SoftOutput *out, size_t len)
{
    SoftGsoFrame *gso = &eth->socket.gso_frame;

    gso->segments = 1;
    gso->segment_bytes = roce_udp_payload_bytes(&out->pkt);
    /* A fault rule may mark one packet, and segments share their headers. */
    if (eth->socket.socket.config.takes_gso &&
        !rdma_soft_has_packet_faults(eth->link.dev) &&
        may_be_segment(&out->pkt) && !must_stay_plain(out) &&
        gso->segment_bytes >= SHORTEST_SEGMENT_BYTES) {
        gso->sender = out->sender;
        gso->frame_header_bytes = len - gso->segment_bytes;
        roce_mask_headers(&gso->headers, out->pkt.ip_header);
    }
}

/* In place of rdma_soft_open_frame. Returns false if the packet cannot join. */
static bool open_segment(SoftEth *eth, SoftOutput *out)
{
    SoftGsoFrame *gso = &eth->socket.gso_frame;
    size_t len, bytes;
    uint8_t *packet;

    if (gso->sender != out->sender || !may_be_segment(&out->pkt)) {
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

/* Before anything else is queued or sent. */
static void seal_gso_frame(SoftEth *eth)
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

/* Returns the bytes that the segment has added. */
static size_t finish_segment(SoftEth *eth, SoftOutput *out)
{
    SoftGsoFrame *gso = &eth->socket.gso_frame;
    RdmaThread *thread = rdma_thread(eth->link.dev);
    size_t bytes = roce_udp_payload_bytes(&out->pkt), len;

    roce_encode_segment(&gso->headers, out->segment, &out->pkt, out->place,
                        rdma_soft_payload_of(out));
    /* The GSO frame's first segment has passed the other checks. */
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
        seal_gso_frame(eth);
    }
    return bytes;
}

static void activate(SoftLink *link)
{
    rdma_soft_watch_link(link);
    /*
     * Pairs with the fence in rdma_soft_socket_enable_notify: either the engine
     * sees the new work, or this thread sees that the socket is inactive.
     */
    rdma_fence();
    RDMA_SET(eth_of(link)->socket.active, true);
    rdma_engine_link_ready(link->dev);
}

/* With the lock for sending. */
static void send_queued(SoftEth *eth)
{
    SoftSocket *sock = &eth->socket;
    size_t before = rdma_socket_unsent(&sock->socket), left;

    seal_gso_frame(eth);
    rdma_socket_flush(&sock->socket);
    left = rdma_socket_unsent(&sock->socket);
    sock->own_bytes -= MIN(sock->own_bytes, before - left);
    if (before != left) {
        RDMA_SET(sock->moved, true);
    }
    if (RDMA_LOAD(sock->backed_up) == !!left) {
        return;
    }
    RDMA_STORE(sock->backed_up, left > 0);
    RDMA_STORE(eth->link.dev->polling.socket_events,
               POLLIN | (left ? POLLOUT : 0));
    if (left) {
        rdma_stats_note(eth->link.dev, RDMA_STAT_tx_link_full, 0, left);
    }
    /* The engine must now start, or stop, waiting for room in the socket. */
    activate(&eth->link);
}

static void socket_flush(SoftLink *link)
{
    rdma_lock(&eth_of(link)->socket.sending);
    send_queued(eth_of(link));
    rdma_unlock(&eth_of(link)->socket.sending);
}

static bool socket_has_room(SoftLink *link)
{
    SoftSocket *sock = &eth_of(link)->socket;
    bool room;

    rdma_lock(&sock->sending);
    room = !sock->backed_up || sock->own_bytes < BATCH_BYTES;
    rdma_unlock(&sock->sending);
    return room;
}

static void socket_cancel(SoftLink *link, SoftOutput *out G_GNUC_UNUSED)
{
    rdma_unlock(&eth_of(link)->socket.sending);
}

/* The commit then copies the payload and computes the ICRC together. */
static void leave_payload_in_place(SoftOutput *out)
{
    if (may_be_segment(&out->pkt) &&
        out->pkt.length >= SHORTEST_LEFT_IN_PLACE &&
        rdma_soft_may_read_late(out->sender->qp)) {
        out->sink = (RdmaSink){ .piece = out->pieces,
                                .pieces_end = out->pieces + SOFT_MAX_PIECES };
    }
}

static bool socket_reserve(SoftLink *link, SoftOutput *out)
{
    SoftSocket *sock = &eth_of(link)->socket;
    uint8_t *frame;

    rdma_lock(&sock->sending);
    if (open_segment(eth_of(link), out)) {
        leave_payload_in_place(out);
        return true;
    }
    seal_gso_frame(eth_of(link));
    if (sock->own_bytes >= BATCH_BYTES) {
        send_queued(eth_of(link));
    }
    frame = sock->own_bytes < BATCH_BYTES || out->final ?
                rdma_socket_next_frame(&sock->socket) :
                NULL;
    if (!frame) {
        rdma_unlock(&sock->sending);
        return false;
    }
    rdma_soft_open_frame(eth_of(link), out, frame);
    leave_payload_in_place(out);
    return true;
}

static RDMA_FLATTEN void socket_commit(SoftLink *link, SoftOutput *out)
{
    SoftSocket *sock = &eth_of(link)->socket;
    size_t len = out->segment ? finish_segment(eth_of(link), out) :
                                rdma_soft_finish_frame(eth_of(link), out);

    if (len && !out->segment) {
        rdma_socket_queue(&sock->socket, len);
        begin_gso_frame(eth_of(link), out, len);
    }
    /* Extends the budget, so that the round's end cuts no GSO frame short. */
    out->round->packets_left += out->segment && len > SOFT_SHORT_BYTES;
    if (out->segment && sock->gso_frame.sender) {
        out->round->bytes_left = MAX(out->round->bytes_left, (int32_t)len);
    }
    sock->own_bytes += len;
    RDMA_SET(sock->used, true);
    rdma_unlock(&sock->sending);
}

#define SOCKET_OPS(scale) \
    { \
        .has_room = socket_has_room, .reserve = socket_reserve, \
        .commit = socket_commit, .cancel = socket_cancel, \
        .flush = socket_flush, .activate = activate, .window_scale = (scale), \
        .lossy = true \
    }

static const SoftLinkOps socket_ops = SOCKET_OPS(1);
/* A QP's plain window may hold only two GSO frames. */
static const SoftLinkOps offload_ops = SOCKET_OPS(4);

bool rdma_soft_send_on_socket(SoftEth *eth, const struct iovec *iov, int count)
{
    SoftSocket *sock = &eth->socket;
    size_t len = 0;
    uint8_t *frame;

    rdma_lock(&sock->sending);
    seal_gso_frame(eth);
    frame = rdma_socket_next_frame(&sock->socket);
    for (int i = 0; frame && i < count; i++) {
        if (iov[i].iov_len > RDMA_SOCKET_MAX_FRAME - len) {
            frame = NULL;
        } else {
            memcpy(frame + len, iov[i].iov_base, iov[i].iov_len);
            len += iov[i].iov_len;
        }
    }
    if (frame) {
        rdma_socket_queue(&sock->socket, len);
        send_queued(eth);
    }
    rdma_unlock(&sock->sending);
    return frame;
}

void rdma_soft_poll_socket(SoftEth *eth, RdmaFrameHandler *handle, void *opaque)
{
    SoftSocket *sock = &eth->socket;
    RdmaDevice *dev = eth->link.dev;

    if (rdma_trylock(&sock->receiving)) {
        if (!sock->ended &&
            !rdma_socket_receive(&sock->socket, handle, opaque)) {
            RDMA_STORE(sock->ended, true);
            dev->host_ops->port.pass_to_nic(dev->host, NULL, 0);
        }
        rdma_unlock(&sock->receiving);
    }
    if (RDMA_LOAD(sock->backed_up)) {
        socket_flush(&eth->link);
    }
}

bool rdma_soft_socket_enable_notify(SoftEth *eth, bool even_if_busy)
{
    SoftSocket *sock = &eth->socket;
    bool backed_up;

    if (!RDMA_LOAD(sock->active) || (RDMA_TAKE(sock->moved) && !even_if_busy)) {
        return true;
    }
    RDMA_STORE(sock->active, false);
    rdma_fence();
    backed_up = RDMA_LOAD(sock->backed_up);
    if (!backed_up && !eth->link.dev->paused &&
        rdma_soft_has_senders(&eth->link)) {
        RDMA_STORE(sock->active, true);
        return false;
    }
    if (!RDMA_LOAD(sock->ended)) {
        rdma_epoll_control(rdma_engine_epoll(eth->link.dev->engine),
                           EPOLL_CTL_MOD, &sock->watch,
                           EPOLLONESHOT | EPOLLIN | (backed_up ? EPOLLOUT : 0));
    }
    return true;
}

static void socket_ready(void *opaque)
{
    RDMA_STORE(((SoftSocket *)opaque)->active, true);
}

bool rdma_soft_attach_socket(SoftEth *eth, const RdmaSocketConfig *config)
{
    SoftSocket *sock = &eth->socket;
    RdmaDevice *dev = eth->link.dev;

    if (!dev->engine || !rdma_socket_init(&sock->socket, config)) {
        return false;
    }
    sock->watch.fd = config->fd;
    /* The engine may be about to call back for the previous attachment. */
    if (!sock->watch.ready) {
        sock->watch = (RdmaWatch){ sock->watch.fd, socket_ready, sock };
    }
    if (!rdma_epoll_control(rdma_engine_epoll(dev->engine), EPOLL_CTL_ADD,
                            &sock->watch, EPOLLONESHOT)) {
        rdma_socket_destroy(&sock->socket);
        return false;
    }
    sock->attached = sock->used = true;
    sock->ended = sock->backed_up = false;
    sock->own_bytes = 0;
    eth->link.ops = config->takes_gso ? &offload_ops : &socket_ops;
    RDMA_STORE(dev->polling.socket, sock->watch.fd);
    RDMA_STORE(dev->polling.socket_events, POLLIN);
    RDMA_STORE(dev->polling.has_socket, true);
    activate(&eth->link);
    return true;
}

GBytes *rdma_soft_detach_socket(SoftEth *eth, bool force)
{
    SoftSocket *sock = &eth->socket;
    RdmaDevice *dev = eth->link.dev;
    GBytes *unread;

    if ((RDMA_TAKE(sock->used) || sock->backed_up) && !force) {
        return NULL;
    }
    rdma_epoll_control(rdma_engine_epoll(dev->engine), EPOLL_CTL_DEL,
                       &sock->watch, 0);
    rdma_socket_drain(&sock->socket, rdma_soft_pass_to_guest, dev);
    unread = g_bytes_new(sock->socket.input, sock->socket.unread);
    rdma_socket_destroy(&sock->socket);
    sock->attached = false;
    eth->link.ops = &rdma_soft_netdev_ops;
    RDMA_STORE(dev->polling.has_socket, false);
    dev->host_ops->schedule(dev->host);
    return unread;
}
