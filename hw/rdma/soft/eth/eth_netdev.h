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

#include "hw/rdma/soft/soft_link.h"

extern const SoftLinkOps rdma_soft_netdev_ops;
/* Puts the payload where it will lie in a frame that starts here. */
void rdma_soft_open_frame(SoftBackend *soft, SoftOutput *out, uint8_t *frame);
/* Returns its start. */
uint8_t *rdma_soft_encode_frame(SoftOutput *out, size_t *len);
/* Does that, and counts it. Returns its length, or 0 if it is dropped. */
size_t rdma_soft_finish_frame(SoftBackend *soft, SoftOutput *out);
bool rdma_soft_receive_frame(SoftBackend *soft, const uint8_t *frame,
                             size_t len);

#endif
