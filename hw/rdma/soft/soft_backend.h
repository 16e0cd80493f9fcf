/*
 * The soft backend: a RoCEv2 transport on the host's Ethernet link.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_BACKEND_H
#define SOFT_BACKEND_H

#include "hw/rdma/rdma_backend.h"

RdmaBackend *rdma_soft_new(void);

#endif
