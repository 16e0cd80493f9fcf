/*
 * Ethernet frames on a descriptor, many to a system call.
 *
 * On a datagram socket, most of the time goes to the kernel's work for each
 * datagram. So UDP passes the kernel batches of equal length, which it cuts and
 * joins (GSO and GRO).
 *
 * The soft backend and the server's switch call it. One thread at a time may
 * send, and one receive. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/mman.h>
#include <unistd.h>

#define PREFIX_BYTES sizeof(uint32_t)
#define FRAMES_PER_CALL 32
/* A stream that QEMU has accepted is a socket that blocks. */
#define SEND_FLAGS (MSG_NOSIGNAL | MSG_DONTWAIT)

#define SHORTEST_FRAME 60U
/* A guest's TCP can send this much in one go. Only what is used is resident. */
#define OUTPUT_BYTES (4U << 20)
#define INPUT_BYTES (FRAMES_PER_CALL * RDMA_SOCKET_MAX_FRAME)
#define READ_BYTES (128U * 1024)
#define LAST_SEND_US 100000

#define JOINED_PER_CALL 4
/* Covers all that a device can have sent, and bounds the time of a flood. */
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

static size_t length_at(const uint8_t *prefix)
{
    uint32_t len;

    memcpy(&len, prefix, sizeof(len));
    return GUINT32_FROM_BE(len);
}

static bool join_udp(int fd, bool joins)
{
    return !setsockopt(fd, SOL_UDP, UDP_GRO, &(int){ joins }, sizeof(int));
}

static void init_datagrams(RdmaSocket *socket)
{
    int fd = socket->config.fd, bytes;

    /* A kernel that can join datagrams can also cut them. */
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

/* Finds the next unsent frames, at most `most`. Returns how many. */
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

/* The bytes that the next `count` frames take in the queue. */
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

/* How many frames can go as one GSO send: of one length, but a shorter last. */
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

/* Returns false if the route cannot take the frames as segments. */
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

static size_t send_datagrams(RdmaSocket *socket)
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
static bool receive_datagrams(RdmaSocket *socket, RdmaFrameHandler *handle,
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

bool rdma_socket_init(RdmaSocket *socket, const RdmaSocketConfig *config)
{
    /* Not malloc: after freeing such a block, it keeps twice that per arena. */
    uint8_t *memory =
        mmap(NULL, OUTPUT_BYTES + INPUT_BYTES, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    *socket = (RdmaSocket){ .config = *config };
    if (memory == MAP_FAILED) {
        return false;
    }
    socket->output = memory;
    socket->input = memory + OUTPUT_BYTES;
    if (config->kind == RDMA_SOCKET_DATAGRAM) {
        init_datagrams(socket);
    }
    return true;
}

void rdma_socket_destroy(RdmaSocket *socket)
{
    int64_t deadline = g_get_monotonic_time() + LAST_SEND_US;
    struct pollfd room = { .fd = socket->config.fd, .events = POLLOUT };

    while (socket->config.kind == RDMA_SOCKET_STREAM && socket->queued) {
        if (g_get_monotonic_time() > deadline) {
            shutdown(room.fd, SHUT_RDWR);
            break;
        }
        poll(&room, 1, 1);
        rdma_socket_flush(socket);
    }
    if (socket->joins_udp) {
        join_udp(socket->config.fd, false);
    }
    if (socket->output) {
        munmap(g_steal_pointer(&socket->output), OUTPUT_BYTES + INPUT_BYTES);
    }
}

uint8_t *rdma_socket_next_frame(RdmaSocket *socket)
{
    size_t header = PREFIX_BYTES + socket->config.header_bytes;
    size_t unsent = rdma_socket_unsent(socket);

    if (socket->sent > unsent) {
        memmove(socket->output, socket->output + socket->sent, unsent);
        socket->sent = 0;
        socket->queued = unsent;
    }
    return socket->queued + header + RDMA_SOCKET_MAX_FRAME <= OUTPUT_BYTES ?
               socket->output + socket->queued + header :
               NULL;
}

void rdma_socket_queue(RdmaSocket *socket, size_t len)
{
    size_t header = socket->config.header_bytes;
    size_t padded = MAX(len, SHORTEST_FRAME);
    uint32_t prefix = GUINT32_TO_BE(header + padded);
    uint8_t *at =
        mempcpy(socket->output + socket->queued, &prefix, sizeof(prefix));

    memset(at, 0, header);
    memset(at + header + len, 0, padded - len);
    socket->last = socket->queued;
    socket->queued += PREFIX_BYTES + header + padded;
}

uint8_t *rdma_socket_last_frame(const RdmaSocket *socket, size_t *len)
{
    *len = socket->queued - socket->last - PREFIX_BYTES;
    return socket->output + socket->last + PREFIX_BYTES;
}

void rdma_socket_extend(RdmaSocket *socket, size_t more)
{
    uint8_t *at = socket->output + socket->last;
    uint32_t prefix = GUINT32_TO_BE(length_at(at) + more);

    memcpy(at, &prefix, sizeof(prefix));
    socket->queued += more;
}

/* These two return how many bytes of the queue are sent, or lost. */
static size_t send_stream(const RdmaSocket *socket)
{
    ssize_t sent = send(socket->config.fd, socket->output + socket->sent,
                        rdma_socket_unsent(socket), SEND_FLAGS);

    return sent >= 0       ? (size_t)sent :
           errno == EAGAIN ? 0 :
                             rdma_socket_unsent(socket);
}

static size_t send_to_tap(const RdmaSocket *socket)
{
    const uint8_t *at = socket->output + socket->sent;

    return write(socket->config.fd, at + PREFIX_BYTES, length_at(at)) < 0 &&
                   errno == EAGAIN ?
               0 :
               PREFIX_BYTES + length_at(at);
}

void rdma_socket_flush(RdmaSocket *socket)
{
    while (rdma_socket_unsent(socket)) {
        size_t done =
            socket->config.kind == RDMA_SOCKET_STREAM ? send_stream(socket) :
            socket->config.kind == RDMA_SOCKET_TAP    ? send_to_tap(socket) :
                                                        send_datagrams(socket);

        if (!done) {
            break;
        }
        socket->sent += done;
    }
    if (!rdma_socket_unsent(socket)) {
        socket->sent = socket->queued = 0;
    }
}

/* Returns the start of any incomplete frame, or NULL if one is too long. */
static uint8_t *handle_frames(uint8_t *at, const uint8_t *end,
                              RdmaFrameHandler *handle, void *opaque)
{
    for (size_t len; at + PREFIX_BYTES <= end; at += PREFIX_BYTES + len) {
        len = length_at(at);
        if (len > RDMA_SOCKET_MAX_FRAME) {
            return NULL;
        }
        if (at + PREFIX_BYTES + len > end) {
            break;
        }
        handle(opaque, at + PREFIX_BYTES, len);
    }
    return at;
}

static bool receive_stream(RdmaSocket *socket, RdmaFrameHandler *handle,
                           void *opaque)
{
    ssize_t got = recv(socket->config.fd, socket->input + socket->unread,
                       READ_BYTES, MSG_DONTWAIT);
    uint8_t *at, *end;

    if (got <= 0) {
        return got < 0 && errno == EAGAIN;
    }
    end = socket->input + socket->unread + got;
    at = handle_frames(socket->input, end, handle, opaque);
    if (!at) {
        shutdown(socket->config.fd, SHUT_RDWR);
        socket->unread = 0;
        return false;
    }
    socket->unread = end - at;
    memmove(socket->input, at, socket->unread);
    return true;
}

static bool receive_from_tap(RdmaSocket *socket, RdmaFrameHandler *handle,
                             void *opaque)
{
    for (size_t i = 0, bytes = 0; i < FRAMES_PER_CALL && bytes < READ_BYTES;
         i++) {
        ssize_t got =
            read(socket->config.fd, socket->input, RDMA_SOCKET_MAX_FRAME);

        if (got <= 0) {
            return got < 0 && errno == EAGAIN;
        }
        handle(opaque, socket->input, got);
        bytes += got;
    }
    return true;
}

bool rdma_socket_receive(RdmaSocket *socket, RdmaFrameHandler *handle,
                         void *opaque)
{
    if (socket->config.kind == RDMA_SOCKET_DATAGRAM) {
        /* An error is about some earlier datagram, and ends nothing. */
        receive_datagrams(socket, handle, opaque);
        return true;
    }
    return (socket->config.kind == RDMA_SOCKET_STREAM ?
                receive_stream :
                receive_from_tap)(socket, handle, opaque);
}

void rdma_socket_drain(RdmaSocket *socket, RdmaFrameHandler *handle,
                       void *opaque)
{
    bool more = socket->joins_udp;

    for (int i = 0; more && i < MOST_CALLS_TO_DRAIN; i++) {
        more = receive_datagrams(socket, handle, opaque);
    }
}
