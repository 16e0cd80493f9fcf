/*
 * Ethernet frames on a descriptor, many to a system call: a tap, or a socket as
 * QEMU's stream and dgram netdevs use one.
 *
 * One thread at a time may send, and one receive. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_SOCKET_H
#define RDMA_SOCKET_H

#include <poll.h>
#include <sys/socket.h>

#include "hw/rdma/util/rdma_bytes.h"

/* QEMU's own limit, with any virtio-net header. */
#define RDMA_SOCKET_MAX_FRAME (4096U + 65536U)

typedef struct RdmaSocketConfig {
    enum {
        RDMA_SOCKET_TAP,
        RDMA_SOCKET_STREAM, /* each frame follows its 32-bit length */
        RDMA_SOCKET_DATAGRAM,
    } kind;
    int fd; /* the owner closes it. A tap's must not block */
    uint32_t header_bytes; /* of a tap's virtio-net header */
    bool takes_gso; /* a tap with UDP segmentation offload */
    struct sockaddr_storage peer;
    socklen_t peer_len; /* 0: the socket is connected */
} RdmaSocketConfig;

typedef struct RdmaSocket {
    RdmaSocketConfig config;

    /* For datagrams. */
    bool joins_udp;
    uint32_t longest_segment; /* that the kernel will cut from one send */

    /* Frames as on a stream, whatever the kind. */
    uint8_t *output;
    size_t sent;
    size_t queued;
    size_t last; /* where the newest frame starts */

    uint8_t *input;
    size_t unread; /* the start of a stream's next frame */
} RdmaSocket;

/* Returns false for lack of memory. */
bool rdma_socket_init(RdmaSocket *socket, const RdmaSocketConfig *config);
/* Leaves a stream between two frames, or else shuts it down. */
void rdma_socket_destroy(RdmaSocket *socket);

static inline size_t rdma_socket_unsent(const RdmaSocket *socket)
{
    return socket->queued - socket->sent;
}

/* Room for the next frame of any length, or NULL if too much is unsent. */
uint8_t *rdma_socket_next_frame(RdmaSocket *socket);
void rdma_socket_queue(RdmaSocket *socket, size_t len);
/* The newest frame, with its virtio-net header, until the next flush. */
uint8_t *rdma_socket_last_frame(const RdmaSocket *socket, size_t *len);
void rdma_socket_extend(RdmaSocket *socket, size_t more);
/* Sends what the descriptor will take. An error loses frames, as on a wire. */
void rdma_socket_flush(RdmaSocket *socket);

/* The frame starts with any virtio-net header, and may be overwritten. */
typedef void RdmaFrameHandler(void *opaque, uint8_t *frame, size_t len);

/* Handles some of what has come. Returns false once the other end has gone. */
bool rdma_socket_receive(RdmaSocket *socket, RdmaFrameHandler *handle,
                         void *opaque);
/*
 * Call before destroying the socket. Handles the joined UDP datagrams that
 * wait, which the descriptor's owner could not split.
 */
void rdma_socket_drain(RdmaSocket *socket, RdmaFrameHandler *handle,
                       void *opaque);

#endif
