/*
 * Ethernet frames on a descriptor, many to a system call.
 *
 * One thread at a time may send, and one receive. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_socket.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define PREFIX_BYTES sizeof(uint32_t)
#define SHORTEST_FRAME 60U
#define FRAMES_PER_CALL 32
/* A guest's TCP can send this much in one go. Only what is used is resident. */
#define OUTPUT_BYTES (4U << 20)
#define INPUT_BYTES (FRAMES_PER_CALL * RDMA_SOCKET_MAX_FRAME)
#define READ_BYTES (128U * 1024)
#define LAST_SEND_US 100000
/* A stream that QEMU has accepted is a socket that blocks. */
#define SEND_FLAGS (MSG_NOSIGNAL | MSG_DONTWAIT)

bool rdma_socket_init(RdmaSocket *socket, const RdmaSocketConfig *config)
{
    uint8_t *memory = g_try_malloc0(OUTPUT_BYTES + INPUT_BYTES);

    *socket = (RdmaSocket){ .config = *config,
                            .output = memory,
                            .input = memory ? memory + OUTPUT_BYTES : NULL };
    return memory;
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
    g_clear_pointer(&socket->output, g_free);
}

static size_t length_at(const uint8_t *prefix)
{
    uint32_t len;

    memcpy(&len, prefix, sizeof(len));
    return GUINT32_FROM_BE(len);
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

/* Each of these three returns the bytes that it is done with. */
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

static size_t send_datagrams(RdmaSocket *socket)
{
    RDMA_UNINITIALIZED struct mmsghdr messages[FRAMES_PER_CALL];
    RDMA_UNINITIALIZED struct iovec frames[FRAMES_PER_CALL];
    RdmaSocketConfig *config = &socket->config;
    size_t at = socket->sent, done = 0;
    int count = 0;

    do {
        frames[count] = (struct iovec){ socket->output + at + PREFIX_BYTES,
                                        length_at(socket->output + at) };
        messages[count].msg_hdr = (struct msghdr){
            .msg_name = config->peer_len ? &config->peer : NULL,
            .msg_namelen = config->peer_len,
            .msg_iov = &frames[count],
            .msg_iovlen = 1,
        };
        at += PREFIX_BYTES + frames[count++].iov_len;
    } while (at < socket->queued && count < FRAMES_PER_CALL);
    count = sendmmsg(config->fd, messages, count, SEND_FLAGS);
    for (int i = 0; i < (count < 0 ? errno != EAGAIN : count); i++) {
        done += PREFIX_BYTES + length_at(socket->output + socket->sent + done);
    }
    return done;
}

void rdma_socket_flush(RdmaSocket *socket)
{
    while (rdma_socket_unsent(socket)) {
        size_t done =
            socket->config.kind == RDMA_SOCKET_STREAM ? send_stream(socket) :
            socket->config.kind == RDMA_SOCKET_TAP    ? send_to_tap(socket) :
                                                        send_datagrams(socket);

        if (!done) {
            return;
        }
        socket->sent += done;
    }
    socket->sent = socket->queued = 0;
}

static bool receive_stream(RdmaSocket *socket, RdmaFrameHandler *handle,
                           void *opaque)
{
    ssize_t got = recv(socket->config.fd, socket->input + socket->unread,
                       READ_BYTES, MSG_DONTWAIT);
    uint8_t *at = socket->input, *end;

    if (got <= 0) {
        return got < 0 && errno == EAGAIN;
    }
    end = at + socket->unread + got;
    for (size_t len; at + PREFIX_BYTES <= end; at += PREFIX_BYTES + len) {
        len = length_at(at);
        if (len > RDMA_SOCKET_MAX_FRAME) {
            shutdown(socket->config.fd, SHUT_RDWR);
            socket->unread = 0;
            return false;
        }
        if (at + PREFIX_BYTES + len > end) {
            break;
        }
        handle(opaque, at + PREFIX_BYTES, len);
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

/* An error here is about some earlier datagram, and ends nothing. */
static bool receive_datagrams(RdmaSocket *socket, RdmaFrameHandler *handle,
                              void *opaque)
{
    RDMA_UNINITIALIZED struct mmsghdr messages[FRAMES_PER_CALL];
    RDMA_UNINITIALIZED struct iovec frames[FRAMES_PER_CALL];
    int count;

    for (size_t i = 0; i < FRAMES_PER_CALL; i++) {
        frames[i] = (struct iovec){ socket->input + i * RDMA_SOCKET_MAX_FRAME,
                                    RDMA_SOCKET_MAX_FRAME };
        messages[i].msg_hdr =
            (struct msghdr){ .msg_iov = &frames[i], .msg_iovlen = 1 };
    }
    count = recvmmsg(socket->config.fd, messages, FRAMES_PER_CALL, MSG_DONTWAIT,
                     NULL);
    for (int i = 0; i < count; i++) {
        handle(opaque, frames[i].iov_base, messages[i].msg_len);
    }
    return true;
}

bool rdma_socket_receive(RdmaSocket *socket, RdmaFrameHandler *handle,
                         void *opaque)
{
    return (socket->config.kind == RDMA_SOCKET_STREAM ? receive_stream :
            socket->config.kind == RDMA_SOCKET_TAP    ? receive_from_tap :
                                                        receive_datagrams)(
        socket, handle, opaque);
}
