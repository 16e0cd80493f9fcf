/*
 * The Ethernet link while the host has attached the netdev's descriptor. Frames
 * are built in the send buffer, and leave in batches.
 *
 * The scheduler and soft_serve.c call it with the device lock, which may be
 * shared. The host attaches and detaches with that lock alone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ETH_SOCKET_H
#define ETH_SOCKET_H

#include "eth_link.h"

/* As the operations of RdmaPortHandlers. */
bool rdma_soft_attach_socket(SoftEth *eth, const RdmaSocketConfig *config);
GBytes *rdma_soft_detach_socket(SoftEth *eth, bool force);
/* Sends a whole frame, or drops it and returns false if there is no room. */
bool rdma_soft_send_on_socket(SoftEth *eth, const struct iovec *iov, int count);

/* Hands over the frames that have come, and sends what was left unsent. */
void rdma_soft_poll_socket(SoftEth *eth, RdmaFrameHandler *handle,
                           void *opaque);
bool rdma_soft_socket_enable_notify(SoftEth *eth, bool even_if_busy);

#endif
