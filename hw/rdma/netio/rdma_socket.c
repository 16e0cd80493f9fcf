/*
 * Ethernet frames on a descriptor, many to a system call.
 *
 * One thread at a time may send, and one receive. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_socket.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rdma_datagrams.h"
#include "rdma_frames.h"

#define SHORTEST_FRAME 60U
/* A guest's TCP can send this much in one go. Only what is used is resident. */
#define OUTPUT_BYTES (4U << 20)
#define INPUT_BYTES (FRAMES_PER_CALL * RDMA_SOCKET_MAX_FRAME)
#define READ_BYTES (128U * 1024)
#define LAST_SEND_US 100000

bool rdma_socket_init(RdmaSocket *socket, const RdmaSocketConfig *config)
{
    /* Once malloc has freed so large a block, it keeps twice that per arena. */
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
        rdma_datagrams_init(socket);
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
    rdma_datagrams_destroy(socket);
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

/* Each of these two returns the bytes that it is done with. */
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
        size_t done = socket->config.kind == RDMA_SOCKET_STREAM ?
                          send_stream(socket) :
                      socket->config.kind == RDMA_SOCKET_TAP ?
                          send_to_tap(socket) :
                          rdma_datagrams_send(socket);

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
    return (socket->config.kind == RDMA_SOCKET_STREAM ? receive_stream :
            socket->config.kind == RDMA_SOCKET_TAP    ? receive_from_tap :
                                                        rdma_datagrams_receive)(
        socket, handle, opaque);
}
