/*
 * The datagram kind of RdmaSocket: one frame in each.
 *
 * Most of the time goes to the kernel's work for each datagram. So UDP ones
 * pass it in runs of equal length, which it cuts and joins.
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

#define JOINED_PER_CALL 4
/* More than a device can have sent, which bounds the time that others take. */
#define MOST_CALLS_TO_DRAIN 512

/* The kernel's limits. */
#define MOST_SEGMENTS 64
#define MOST_UDP_BYTES 65507U
/* UDP drops what does not fit. The host's own limit may be lower. */
#define UDP_BUFFER_BYTES (1024 * 1024)

/* Room for a segment's length beside a datagram. */
typedef union Control {
    struct cmsghdr header;
    uint8_t space[CMSG_SPACE(sizeof(int))];
} Control;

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
}

void rdma_datagrams_destroy(RdmaSocket *socket)
{
    if (socket->joins_udp) {
        join_udp(socket->config.fd, false);
    }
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
    Control control = { .header = { .cmsg_len = CMSG_LEN(sizeof(uint16_t)),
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

    for (size_t i = 0; i < count; i++) {
        messages[i].msg_hdr = to_peer(&socket->config, &frames[i], 1);
    }
    sent = sendmmsg(socket->config.fd, messages, count, SEND_FLAGS);
    return queue_bytes(socket, sent < 0 ? errno != EAGAIN : sent);
}

size_t rdma_datagrams_send(RdmaSocket *socket)
{
    RDMA_UNINITIALIZED struct iovec frames[MOST_SEGMENTS];
    size_t count = find_frames(socket, frames, MOST_SEGMENTS), done;

    if (count > 1 && frames->iov_len <= socket->longest_segment) {
        count = count_segments(frames, count);
        if (count > 1 && send_segments(socket, frames, count, &done)) {
            return done;
        }
    }
    return send_singly(socket, frames, count);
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
static bool receive_some(RdmaSocket *socket, RdmaFrameHandler *handle,
                         void *opaque)
{
    RDMA_UNINITIALIZED struct mmsghdr messages[FRAMES_PER_CALL];
    RDMA_UNINITIALIZED struct iovec frames[FRAMES_PER_CALL];
    RDMA_UNINITIALIZED Control controls[FRAMES_PER_CALL];
    /* A joined datagram holds many frames. */
    int most = socket->joins_udp ? JOINED_PER_CALL : FRAMES_PER_CALL, count;

    for (int i = 0; i < most; i++) {
        frames[i] =
            (struct iovec){ socket->input + (size_t)i * RDMA_SOCKET_MAX_FRAME,
                            RDMA_SOCKET_MAX_FRAME };
        messages[i].msg_hdr = (struct msghdr){
            .msg_iov = &frames[i],
            .msg_iovlen = 1,
            .msg_control = &controls[i],
            /* With no room, the kernel discards a UNIX peer's descriptors. */
            .msg_controllen = socket->joins_udp ? sizeof(Control) : 0,
        };
    }
    count = recvmmsg(socket->config.fd, messages, most,
                     MSG_DONTWAIT | MSG_CMSG_CLOEXEC, NULL);
    for (int i = 0; i < count; i++) {
        handle_datagram(&messages[i], handle, opaque);
    }
    return count == most;
}

bool rdma_datagrams_receive(RdmaSocket *socket, RdmaFrameHandler *handle,
                            void *opaque)
{
    receive_some(socket, handle, opaque);
    return true;
}

void rdma_socket_drain(RdmaSocket *socket, RdmaFrameHandler *handle,
                       void *opaque)
{
    bool more = socket->joins_udp;

    for (int i = 0; more && i < MOST_CALLS_TO_DRAIN; i++) {
        more = receive_some(socket, handle, opaque);
    }
}
