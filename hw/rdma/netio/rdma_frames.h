/*
 * Frames that each follow their 32-bit length, as on QEMU's stream netdev.
 *
 * rdma_socket.c and rdma_datagrams.c use it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_FRAMES_H
#define RDMA_FRAMES_H

#include "rdma_socket.h"

#define PREFIX_BYTES sizeof(uint32_t)
#define FRAMES_PER_CALL 32
/* A stream that QEMU has accepted is a socket that blocks. */
#define SEND_FLAGS (MSG_NOSIGNAL | MSG_DONTWAIT)

static inline size_t length_at(const uint8_t *prefix)
{
    uint32_t len;

    memcpy(&len, prefix, sizeof(len));
    return GUINT32_FROM_BE(len);
}

#endif
