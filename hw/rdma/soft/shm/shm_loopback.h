/*
 * The link to the guest's own addresses.
 *
 * The scheduler calls it, with the device lock and, if that is shared, the
 * sending QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SHM_LOOPBACK_H
#define SHM_LOOPBACK_H

#include "hw/rdma/soft/soft_link.h"

extern const SoftLinkOps rdma_soft_loopback_ops;

#endif
