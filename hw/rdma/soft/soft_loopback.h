/*
 * The link to the guest's own addresses. Committing a packet delivers it, so
 * this link stands above the protocol, unlike the others.
 *
 * The scheduler calls it, with the device lock and, if that is shared, the
 * sending QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_LOOPBACK_H
#define SOFT_LOOPBACK_H

#include "hw/rdma/soft/link/link.h"

extern const SoftLinkOps rdma_soft_loopback_ops;

#endif
