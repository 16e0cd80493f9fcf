/*
 * The datagram kind of RdmaSocket: one frame in each.
 *
 * Most of the time goes to the kernel's work for each datagram. So UDP ones
 * pass it in runs of equal length, which it cuts and joins, and UNIX ones take
 * a bypass if the other end is a device.
 *
 * rdma_socket.c calls it, under the same rules. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_datagrams.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#include "rdma_frames.h"

#define BATCH_BYTES (PREFIX_BYTES + RDMA_SOCKET_MAX_FRAME)
#define BATCHES_PER_CALL 2
#define JOINED_PER_CALL 4
/* More than a device can have sent, which bounds the time that others take. */
#define MOST_CALLS_TO_DRAIN 512

/* The kernel's limits. */
#define MOST_SEGMENTS 64
#define MOST_UDP_BYTES 65507U
/* UDP drops what does not fit. The host's own limit may be lower. */
#define UDP_BUFFER_BYTES (1024 * 1024)

static bool join_udp(int fd, bool joins)
{
    return !setsockopt(fd, SOL_UDP, UDP_GRO, &(int){ joins }, sizeof(int));
}

void rdma_datagrams_init(RdmaSocket *socket)
{
    int fd = socket->config.fd, bytes;

    /* A kernel that can join them can cut them. */
    socket->joins_udp = join_udp(fd, true);
    socket->longest_segment = socket->joins_udp ? MOST_UDP_BYTES : 0;
    if (socket->joins_udp &&
        !getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes,
                    &(socklen_t){ sizeof(bytes) }) &&
        bytes < UDP_BUFFER_BYTES) {
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ UDP_BUFFER_BYTES },
                   sizeof(int));
    }
    if (socket->config.may_bypass) {
        socket->bypass = rdma_bypass_new(fd);
    }
}

void rdma_datagrams_destroy(RdmaSocket *socket)
{
    if (socket->joins_udp) {
        join_udp(socket->config.fd, false);
    }
    g_clear_pointer(&socket->bypass, rdma_bypass_free);
}

static size_t send_batch(const RdmaSocket *socket)
{
    const uint8_t *batch = socket->output + socket->sent;
    size_t len = 0;

    while (len < rdma_socket_unsent(socket) &&
           len + PREFIX_BYTES + length_at(batch + len) <= BATCH_BYTES) {
        len += PREFIX_BYTES + length_at(batch + len);
    }
    return rdma_bypass_send(socket->bypass, batch, len) ? len : 0;
}

/* Returns how many of the next frames there are, up to that many. */
static size_t find_frames(const RdmaSocket *socket, struct iovec *frames,
                          size_t most)
{
    size_t count = 0;

    for (size_t at = socket->sent; at < socket->queued && count < most;
         at += PREFIX_BYTES + frames[count++].iov_len) {
        frames[count] = (struct iovec){ socket->output + at + PREFIX_BYTES,
                                        length_at(socket->output + at) };
    }
    return count;
}

/* What that many of the next frames take in the queue. */
static size_t queue_bytes(const RdmaSocket *socket, size_t count)
{
    size_t bytes = 0;

    for (size_t i = 0; i < count; i++) {
        bytes +=
            PREFIX_BYTES + length_at(socket->output + socket->sent + bytes);
    }
    return bytes;
}

static struct msghdr to_peer(RdmaSocketConfig *config, struct iovec *frames,
                             size_t count)
{
    return (struct msghdr){ .msg_name = config->peer_len ? &config->peer : NULL,
                            .msg_namelen = config->peer_len,
                            .msg_iov = frames,
                            .msg_iovlen = count };
}

/* Returns how many make a run: all of one length, but for a shorter last. */
static size_t count_segments(const struct iovec *frames, size_t count)
{
    size_t len = frames->iov_len, taken = 1;

    while (taken < count && frames[taken - 1].iov_len == len &&
           frames[taken].iov_len <= len &&
           taken * len + frames[taken].iov_len <= MOST_UDP_BYTES) {
        taken++;
    }
    return taken;
}

/* Returns false if the route cannot take them like this. */
static bool send_segments(RdmaSocket *socket, struct iovec *frames,
                          size_t count, size_t *done)
{
    RdmaControl control = { .header = { .cmsg_len = CMSG_LEN(sizeof(uint16_t)),
                                        .cmsg_level = SOL_UDP,
                                        .cmsg_type = UDP_SEGMENT } };
    struct msghdr message = to_peer(&socket->config, frames, count);
    uint16_t len = frames->iov_len;
    int error;

    memcpy(CMSG_DATA(&control.header), &len, sizeof(len));
    message.msg_control = &control;
    message.msg_controllen = sizeof(control);
    error = sendmsg(socket->config.fd, &message, SEND_FLAGS) < 0 ? errno : 0;
    /* A datagram alone may be fragmented, and needs no checksum offload. */
    if (error == EINVAL || error == EMSGSIZE || error == EIO) {
        socket->longest_segment = error == EIO ? 0 : len - 1;
        return false;
    }
    *done = error == EAGAIN ? 0 : queue_bytes(socket, count);
    return true;
}

static size_t send_singly(RdmaSocket *socket, struct iovec *frames,
                          size_t count)
{
    RDMA_UNINITIALIZED struct mmsghdr messages[MOST_SEGMENTS];
    int sent;

    if (socket->bypass &&
        rdma_bypass_offer(socket->bypass,
                          to_peer(&socket->config, frames, 1))) {
        return queue_bytes(socket, 1);
    }
    for (size_t i = 0; i < count; i++) {
        messages[i].msg_hdr = to_peer(&socket->config, &frames[i], 1);
    }
    sent = sendmmsg(socket->config.fd, messages, count, SEND_FLAGS);
    return queue_bytes(socket, sent < 0 ? errno != EAGAIN : sent);
}

size_t rdma_datagrams_send(RdmaSocket *socket)
{
    RDMA_UNINITIALIZED struct iovec frames[MOST_SEGMENTS];
    size_t count, done;

    if (socket->bypass && rdma_bypass_is_open(socket->bypass)) {
        done = send_batch(socket);
        if (socket->bypass->accepted) {
            return done;
        }
    }
    count = find_frames(socket, frames, MOST_SEGMENTS);
    if (count > 1 && frames->iov_len <= socket->longest_segment) {
        count = count_segments(frames, count);
        if (count > 1 && send_segments(socket, frames, count, &done)) {
            return done;
        }
    }
    return send_singly(socket, frames, count);
}

/* Returns whether more may have come. */
static bool receive_batches(RdmaSocket *socket, RdmaFrameHandler *handle,
                            void *opaque)
{
    for (int i = 0; i < BATCHES_PER_CALL; i++) {
        size_t len =
            rdma_bypass_receive(socket->bypass, socket->input, BATCH_BYTES);
        const uint8_t *end = socket->input + len;

        if (!len) {
            return false;
        }
        if (handle_frames(socket->input, end, handle, opaque) != end) {
            rdma_bypass_close_incoming(socket->bypass);
        }
    }
    return true;
}

static void handle_datagram(const struct mmsghdr *message,
                            RdmaFrameHandler *handle, void *opaque)
{
    struct cmsghdr *control = CMSG_FIRSTHDR(&message->msg_hdr);
    uint8_t *frame = message->msg_hdr.msg_iov->iov_base;
    size_t left = message->msg_len;
    unsigned segment = 0;

    if (control && control->cmsg_level == SOL_UDP &&
        control->cmsg_type == UDP_GRO) {
        memcpy(&segment, CMSG_DATA(control), sizeof(segment));
    }
    for (; segment && left > segment; frame += segment, left -= segment) {
        handle(opaque, frame, segment);
    }
    handle(opaque, frame, left);
}

/* Returns whether more may have come. */
static bool receive_singly(RdmaSocket *socket, RdmaFrameHandler *handle,
                           void *opaque)
{
    RDMA_UNINITIALIZED struct mmsghdr messages[FRAMES_PER_CALL];
    RDMA_UNINITIALIZED struct iovec frames[FRAMES_PER_CALL];
    RDMA_UNINITIALIZED RdmaControl controls[FRAMES_PER_CALL];
    /* Each may then be as long as a batch. */
    int most = socket->joins_udp ? JOINED_PER_CALL : FRAMES_PER_CALL, count;

    for (int i = 0; i < most; i++) {
        frames[i] =
            (struct iovec){ socket->input + (size_t)i * RDMA_SOCKET_MAX_FRAME,
                            RDMA_SOCKET_MAX_FRAME };
        messages[i].msg_hdr = (struct msghdr){
            .msg_iov = &frames[i],
            .msg_iovlen = 1,
            .msg_control = &controls[i],
            /* Its padding would hold a second descriptor. */
            .msg_controllen =
                socket->bypass || socket->joins_udp ? CMSG_LEN(sizeof(int)) : 0,
        };
    }
    count = recvmmsg(socket->config.fd, messages, most,
                     MSG_DONTWAIT | MSG_CMSG_CLOEXEC, NULL);
    for (int i = 0; i < count; i++) {
        if (socket->bypass) {
            rdma_bypass_accept(socket->bypass, &messages[i].msg_hdr);
        }
        handle_datagram(&messages[i], handle, opaque);
    }
    return count == most;
}

bool rdma_datagrams_receive(RdmaSocket *socket, RdmaFrameHandler *handle,
                            void *opaque)
{
    RdmaBypass *bypass = socket->bypass;
    bool more;

    if (bypass) {
        rdma_bypass_look_for_first_batch(bypass);
    }
    more = receive_singly(socket, handle, opaque);
    if (bypass && rdma_bypass_has_turn(bypass, more)) {
        receive_batches(socket, handle, opaque);
    }
    return true;
}

void rdma_socket_drain(RdmaSocket *socket, RdmaFrameHandler *handle,
                       void *opaque)
{
    bool more = socket->bypass || socket->joins_udp;

    if (socket->bypass) {
        rdma_bypass_stop_sender(socket->bypass);
    }
    for (int i = 0; more && i < MOST_CALLS_TO_DRAIN; i++) {
        more = (socket->bypass ? receive_batches :
                                 receive_singly)(socket, handle, opaque);
    }
}
