/*
 * The soft backend: its links, and what its QPs share.
 *
 * The files of this folder use it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_STATE_H
#define SOFT_STATE_H

#include "hw/rdma/soft/eth/eth_link.h"
#include "hw/rdma/soft/shm/shm_link.h"

typedef struct SoftBackend {
    RdmaBackend base;
    bool was_paused;
    uint32_t last_qpn;
    GHashTable *paths; /* by the far end's GID */
    SoftShm shm;
    uint32_t kept_packets; /* atomic: that fault rules hold back */
    SoftLink loopback;
    SoftEth eth;
    SoftLinks links;
} SoftBackend;

static inline SoftBackend *rdma_soft_of(const RdmaDevice *dev)
{
    return (SoftBackend *)dev->backend;
}

#endif
