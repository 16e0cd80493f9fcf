/*
 * The soft backend's links and peers.
 *
 * The files of this folder use it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_STATE_H
#define SOFT_STATE_H

#include "hw/rdma/core/rdma_device.h"
#include "soft_link.h"

typedef struct Fabric Fabric;

struct SoftBackend {
    RdmaBackend base;
    SoftLink netdev;
    SoftLink loopback;
    GPtrArray *peers; /* of SoftPeer */
    Fabric *fabric;
    bool peers_usable;
    bool was_paused;
    bool in_pass;
    uint32_t ethernet_mtu;
    uint32_t last_qpn;
    uint8_t frame[ROCE_HEADROOM + RDMA_MAX_MTU + ROCE_TAILROOM];
};

#endif
