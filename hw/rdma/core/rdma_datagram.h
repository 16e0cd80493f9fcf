/*
 * Placing a datagram in a receive buffer, behind its GRH.
 *
 * The soft backend calls it for UD and QP1, and the verbs backend for QP1, with
 * the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_DATAGRAM_H
#define RDMA_DATAGRAM_H

#include "rdma_qp.h"

/*
 * wc has the payload's length, the network, and what the sender supplied. A
 * datagram that finds no receive buffer is dropped and counted.
 */
void rdma_datagram_receive(RdmaQp *qp, const uint8_t *ip_header,
                           RdmaReader payload, RdmaCompletion wc);

#endif
