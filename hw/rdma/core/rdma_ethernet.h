/*
 * The Ethernet port, which the device shares with the guest's NIC. All frames
 * between a host and a transport cross these two tables.
 *
 * Frames take one of two ways. At first the host moves each one, with `receive`
 * and `send`. After `attach`, the engine reads and writes the port's descriptor
 * itself, and gives the NIC's frames back with `pass_to_nic`.
 *
 * Every call has the device lock. A packet is a frame behind a virtio-net
 * header of `header_bytes`, which may be 0.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_ETHERNET_H
#define RDMA_ETHERNET_H

#include "hw/rdma/netio/rdma_socket.h"
#include "rdma_types.h"

/* The host says when this changes, with pvrdma_link_changed. */
typedef struct RdmaLinkState {
    bool up;
    bool full; /* frames that `send` has taken are waiting to leave */
    bool frames_only; /* the device may not use the same-host link */
    uint8_t mac[RDMA_MAC_BYTES];
    uint32_t mtu; /* Ethernet payload bytes */
} RdmaLinkState;

/* The host's side. */
typedef struct RdmaPortOps {
    void (*state)(void *host, RdmaLinkState *state);
    /*
     * False if this thread may not send; the host then runs one that may. Also
     * false once a migration may have started the guest elsewhere.
     */
    bool (*may_send)(void *host);
    /* Always takes the frame. While the VM is stopped, it may be lost. */
    void (*send)(void *host, const uint8_t *frame, size_t len);
    /* Returns false if the packet is dropped. NULL says the socket ended. */
    bool (*pass_to_nic)(void *host, const uint8_t *packet, size_t len);
} RdmaPortOps;

/* The transport's side. A host calls these through pvrdma.h. */
typedef struct RdmaPortHandlers {
    /* A packet has come. Returns false if the host is to give it to the NIC. */
    bool (*receive)(RdmaBackend *backend, const uint8_t *packet,
                    size_t header_bytes, size_t len);
    /*
     * The NIC is sending a packet, which shows the guest's VLANs and MACs.
     * Returns true if the transport has taken the packet, as an attached stream
     * can have only one writer. The lock may be shared.
     */
    bool (*transmit)(RdmaBackend *backend, const struct iovec *iov, int count,
                     size_t header_bytes);
    /* Returns false if the transport cannot use the descriptor. */
    bool (*attach)(RdmaBackend *backend, const RdmaSocketConfig *config);
    /*
     * Returns the part of a frame that the engine has read from a stream.
     * Without `force`, returns NULL and stays attached if RDMA has used the
     * socket since the last call.
     */
    GBytes *(*detach)(RdmaBackend *backend, bool force);
} RdmaPortHandlers;

#endif
