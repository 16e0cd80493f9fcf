/*
 * The netdev's link while the host has lent us its descriptor. Frames are built
 * where they are sent from, and leave in batches.
 *
 * The scheduler and soft_serve.c call it with the device lock, which may be
 * shared. The host lends and reclaims with that lock alone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "eth_socket.h"

#include "hw/rdma/core/engine/rdma_engine.h"
#include "eth_gso.h"
#include "eth_netdev.h"

/* More would not make the system calls cheaper, only the other end later. */
#define BATCH_BYTES (60U * 1024)
#define SHORTEST_LEFT_IN_PLACE 512U

static void activate(SoftLink *link)
{
    rdma_soft_watch_link(link);
    /*
     * Pairs with the fence in rdma_soft_socket_enable_notify: either the engine
     * sees the new work, or this thread sees that the socket is parked.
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

    rdma_soft_seal_gso_frame(eth);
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
    /* Either way, a parked socket waits for the wrong thing. */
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

/* The payload is then copied in one pass with the ICRC. */
static void leave_payload_in_place(SoftOutput *out)
{
    if (rdma_soft_may_be_segment(&out->pkt) &&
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
    if (rdma_soft_open_segment(eth_of(link), out)) {
        leave_payload_in_place(out);
        return true;
    }
    rdma_soft_seal_gso_frame(eth_of(link));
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
    size_t len = out->segment ? rdma_soft_finish_segment(eth_of(link), out) :
                                rdma_soft_finish_frame(eth_of(link), out);

    if (len && !out->segment) {
        rdma_socket_queue(&sock->socket, len);
        rdma_soft_begin_gso_frame(eth_of(link), out, len);
    }
    /* A pass does not end in a short super-packet. */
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
/* A QP's plain window may hold only two super-packets. */
static const SoftLinkOps offload_ops = SOCKET_OPS(4);

bool rdma_soft_send_ethernet(SoftEth *eth, const struct iovec *iov, int count)
{

    SoftSocket *sock = &eth->socket;
    size_t len = 0;
    uint8_t *frame;

    rdma_lock(&sock->sending);
    rdma_soft_seal_gso_frame(eth);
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
            dev->host_ops->pass_frame(dev->host, NULL, 0);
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
    /* The engine may be about to call back for the last loan. */
    if (!sock->watch.ready) {
        sock->watch = (RdmaWatch){ sock->watch.fd, socket_ready, sock };
    }
    if (!rdma_epoll_control(rdma_engine_epoll(dev->engine), EPOLL_CTL_ADD,
                            &sock->watch, EPOLLONESHOT)) {
        rdma_socket_destroy(&sock->socket);
        return false;
    }
    sock->attached = sock->used = true;
    sock->ended = sock->backed_up = eth->host_full = false;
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
