/*
 * Multicast groups: which UD QPs are attached to which GIDs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_multicast.h"
#include "rdma_device.h"
#include "rdma_qp.h"

#include <errno.h>

static const RdmaMember *member_at(const RdmaDevice *dev, unsigned index)
{
    return &g_array_index(dev->members, RdmaMember, index);
}

/* The index of the first member that does not sort before this one. */
static unsigned place_of(const RdmaDevice *dev, const RdmaGid *group,
                         uint32_t qpn)
{
    unsigned low = 0, high = dev->members->len;

    while (low < high) {
        unsigned middle = (low + high) / 2;
        const RdmaMember *member = member_at(dev, middle);
        int order = memcmp(&member->group, group, sizeof(*group));

        if (order < 0 || (!order && member->qp->number < qpn)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

RdmaQp *rdma_multicast_next(const RdmaDevice *dev, const RdmaGid *group,
                            uint32_t after)
{
    unsigned place = place_of(dev, group, after + 1);

    return place < dev->members->len &&
                   rdma_gid_equal(&member_at(dev, place)->group, group) ?
               member_at(dev, place)->qp :
               NULL;
}

static bool is_member(const RdmaQp *qp, const RdmaGid *group)
{
    return rdma_multicast_next(qp->dev, group, qp->number - 1) == qp;
}

int rdma_multicast_attach(RdmaQp *qp, const RdmaGid *group)
{
    RdmaDevice *dev = qp->dev;
    RdmaMember member = { *group, qp };

    if (!dev->limits.multicast) {
        return EOPNOTSUPP;
    }
    if (qp->type != RDMA_QP_UD || !rdma_gid_is_multicast(group)) {
        return EINVAL;
    }
    if (is_member(qp, group)) {
        return 0;
    }
    if (dev->members->len == RDMA_MAX_MEMBERS ||
        place_of(dev, group, UINT32_MAX) - place_of(dev, group, 0) ==
            RDMA_MAX_GROUP_MEMBERS) {
        return ENOMEM;
    }
    g_array_insert_val(dev->members, place_of(dev, group, qp->number), member);
    qp->groups++;
    return 0;
}

int rdma_multicast_detach(RdmaQp *qp, const RdmaGid *group)
{
    if (!is_member(qp, group)) {
        return EINVAL;
    }
    g_array_remove_index(qp->dev->members,
                         place_of(qp->dev, group, qp->number));
    qp->groups--;
    return 0;
}

void rdma_multicast_detach_all(RdmaQp *qp)
{
    for (unsigned i = qp->dev->members->len; qp->groups && i--;) {
        if (member_at(qp->dev, i)->qp == qp) {
            g_array_remove_index(qp->dev->members, i);
            qp->groups--;
        }
    }
}
