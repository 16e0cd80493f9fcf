/*
 * Super-packets on a tap: joining a QP's packets, and cutting what arrives.
 *
 * eth_socket.c calls it, with the device lock and the lock for that direction.
 * The host calls it to receive, with the device lock alone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ETH_GSO_H
#define ETH_GSO_H

#include "hw/rdma/core/rdma_backend.h"
#include "hw/rdma/roce/roce_icrc.h"
#include "hw/rdma/soft/soft_link.h"

/* The newest frame of the lent socket, while more may join it. */
typedef struct SoftGsoFrame {
    const SoftSender *sender; /* NULL: none may */
    uint32_t segments;
    uint32_t segment_bytes;
    size_t frame_header_bytes; /* up to the BTH */
    RoceMaskedHeaders headers;
} SoftGsoFrame;

/* From one sender, these have the same headers but for lengths. */
bool rdma_soft_may_be_segment(const RocePacket *pkt);
/* In place of rdma_soft_open_frame. Returns false if it cannot join. */
bool rdma_soft_open_segment(SoftBackend *soft, SoftOutput *out);
/* Returns the bytes that it has added. */
size_t rdma_soft_finish_segment(SoftBackend *soft, SoftOutput *out);
/* The frame, of this length, has just been queued. */
void rdma_soft_begin_gso_frame(SoftBackend *soft, const SoftOutput *out,
                               size_t len);
/* Before anything else is queued or sent. */
void rdma_soft_seal_gso_frame(SoftBackend *soft);

/* As the operation of RdmaBackendOps. Returns whether any of it was RDMA's. */
bool rdma_soft_receive_packet(RdmaBackend *backend, uint8_t *packet,
                              size_t header_bytes, size_t len);

#endif
