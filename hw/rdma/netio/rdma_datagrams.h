/*
 * The datagram kind of RdmaSocket.
 *
 * rdma_socket.c calls it, under the same rules. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_DATAGRAMS_H
#define RDMA_DATAGRAMS_H

#include "rdma_socket.h"

void rdma_datagrams_init(RdmaSocket *socket);
/* Any kind of socket may be given. */
void rdma_datagrams_destroy(RdmaSocket *socket);
/* Returns the bytes of the queue that it is done with. */
size_t rdma_datagrams_send(RdmaSocket *socket);
/* Returns true, as an error is about some earlier datagram and ends nothing. */
bool rdma_datagrams_receive(RdmaSocket *socket, RdmaFrameHandler *handle,
                            void *opaque);

#endif
