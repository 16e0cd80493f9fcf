/*
 * The one way up from every link: takes a link's packets, and delivers each
 * with its QP's lock.
 *
 * soft_serve.c, loopback and the host call it, with the device lock, which may
 * be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_RECEIVE_H
#define SOFT_RECEIVE_H

#include "soft_state.h"

/*
 * With the lock of the QP, which is NULL if there is none. Uses pkt up. Returns
 * whether the QP's batch is still open.
 */
bool rdma_soft_deliver_to(RdmaDevice *dev, RdmaQp *qp, RocePacket *pkt,
                          const RdmaRoute *route);
/* Receives within the round's budget, unless another thread is doing so. */
void rdma_soft_receive_ring(SoftRing *ring, SoftPollRound *round);
/*
 * The handler for the attached socket. It takes the SoftBackend, and leaves the
 * last batch for the caller to end.
 */
RdmaFrameHandler rdma_soft_receive_from_socket;
/* As RdmaPortHandlers.receive. */
bool rdma_soft_receive_packet(RdmaBackend *backend, const uint8_t *packet,
                              size_t header_bytes, size_t len);

#endif
