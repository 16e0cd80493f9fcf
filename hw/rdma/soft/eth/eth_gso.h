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

#include "eth_link.h"

/* From one sender, these have the same headers but for lengths. */
bool rdma_soft_may_be_segment(const RocePacket *pkt);
/* In place of rdma_soft_open_frame. Returns false if it cannot join. */
bool rdma_soft_open_segment(SoftEth *eth, SoftOutput *out);
/* Returns the bytes that it has added. */
size_t rdma_soft_finish_segment(SoftEth *eth, SoftOutput *out);
/* The frame, of this length, has just been queued. */
void rdma_soft_begin_gso_frame(SoftEth *eth, const SoftOutput *out, size_t len);
/* Before anything else is queued or sent. */
void rdma_soft_seal_gso_frame(SoftEth *eth);

#endif
