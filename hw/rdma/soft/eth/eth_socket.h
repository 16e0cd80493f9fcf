/*
 * The netdev's link while the host has lent us its descriptor.
 *
 * The scheduler and soft_serve.c call it with the device lock, which may be
 * shared. The host lends and reclaims with that lock alone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ETH_SOCKET_H
#define ETH_SOCKET_H

#include "eth_gso.h"
#include "hw/rdma/netio/rdma_socket.h"
#include "hw/rdma/util/rdma_epoll.h"

typedef struct SoftSocket {
    bool attached;
    RdmaWatch watch;
    RdmaSocket socket;
    RdmaLock receiving;
    RdmaLock sending;
    size_t own_bytes; /* RDMA's share of what is unsent */
    SoftGsoFrame gso_frame;

    /* Atomic. */
    bool active; /* not parked */
    bool backed_up; /* it would not take all that was queued */
    bool ended;
    bool moved; /* since it was last considered for parking */
    bool used; /* by RDMA, since the host last asked for it */
} SoftSocket;

/* As the operations of RdmaBackendOps. */
bool rdma_soft_attach_socket(RdmaBackend *backend,
                             const RdmaSocketConfig *config);
GBytes *rdma_soft_detach_socket(RdmaBackend *backend, bool force);
bool rdma_soft_send_ethernet(RdmaBackend *backend, const struct iovec *iov,
                             int count);

void rdma_soft_serve_socket(SoftBackend *soft, SoftPollRound *round);
bool rdma_soft_socket_enable_notify(SoftBackend *soft, bool even_if_busy);

#endif
