/*
 * The link through the host's Ethernet netdev: one RoCEv2 frame for each
 * packet.
 *
 * The scheduler calls it to send, and the host to receive, with the device lock
 * alone. eth_socket.c builds and receives frames here with that lock shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ETH_NETDEV_H
#define ETH_NETDEV_H

#include "eth_link.h"

extern const SoftLinkOps rdma_soft_netdev_ops;
/* Points out->sink at the payload's place in a frame that starts here. */
void rdma_soft_open_frame(SoftEth *eth, SoftOutput *out, uint8_t *frame);
/* Puts the headers and ICRC around the payload. Returns the frame's start. */
uint8_t *rdma_soft_encode_frame(SoftOutput *out, size_t *len);
/* Encodes and counts the frame. Returns its length, or 0 if it is dropped. */
size_t rdma_soft_finish_frame(SoftEth *eth, SoftOutput *out);

typedef enum SoftFrameKind {
    SOFT_FRAME_GUESTS, /* for the guest's Ethernet driver */
    SOFT_FRAME_DROPPED,
    SOFT_FRAME_PAUSED, /* valid, but the device is paused */
    SOFT_FRAME_VALID,
    SOFT_FRAME_MULTICAST, /* valid, and for a group that has members here */
} SoftFrameKind;

/* Checks and counts a received frame. Fills in pkt if the frame is valid. */
SoftFrameKind rdma_soft_decode_frame(SoftEth *eth, const uint8_t *frame,
                                     size_t len, RocePacket *pkt);
/* Gives the guest's NIC a frame, which starts with any virtio-net header. */
void rdma_soft_pass_to_guest(void *opaque, uint8_t *frame, size_t len);

#endif
