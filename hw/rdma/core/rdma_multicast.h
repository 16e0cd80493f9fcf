/*
 * Multicast groups: which UD QPs are attached to which GIDs.
 *
 * Jobs and loading change the members, with the device lock held exclusively.
 * The soft backend reads them with that lock shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_MULTICAST_H
#define RDMA_MULTICAST_H

#include "rdma_types.h"

#define RDMA_MAX_MEMBERS 8192
/* This bounds the copies that one datagram causes. */
#define RDMA_MAX_GROUP_MEMBERS 256

/* RdmaDevice.members has these, sorted by group and then by QP number. */
typedef struct RdmaMember {
    RdmaGid group;
    RdmaQp *qp;
} RdmaMember;

/* Attaching a QP that is a member already does nothing. */
int rdma_multicast_attach(RdmaQp *qp, const RdmaGid *group);
int rdma_multicast_detach(RdmaQp *qp, const RdmaGid *group);
void rdma_multicast_detach_all(RdmaQp *qp);

/* The member with the lowest number above `after`, or NULL. */
RdmaQp *rdma_multicast_next(const RdmaDevice *dev, const RdmaGid *group,
                            uint32_t after);

#endif
