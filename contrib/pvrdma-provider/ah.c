/*
 * Address handles, which only the provider keeps, and multicast groups.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <netinet/in.h>

#include "provider.h"

#define PORT_SHIFT 24
#define IPV4_OFFSET 12

/* The device works out a group's MAC itself. */
static bool is_group(const uint8_t *gid)
{
    struct in6_addr address;

    memcpy(&address, gid, sizeof(address));
    return IN6_IS_ADDR_MULTICAST(&address) ||
           (IN6_IS_ADDR_V4MAPPED(&address) && gid[IPV4_OFFSET] >> 4 == 0xe);
}

static int resolve(struct ibv_context *context, struct ibv_ah_attr *attr,
                   uint8_t *mac)
{
    struct ibv_gid_entry source;
    BLOCK_SIGNALS();

    if (!attr->is_global ||
        ibv_query_gid_ex(context, attr->port_num, attr->grh.sgid_index, &source,
                         0)) {
        return EINVAL;
    }
    return is_group(attr->grh.dgid.raw) ||
                   !ibv_resolve_eth_l2_from_gid(context, attr, mac, NULL) ?
               0 :
               EHOSTUNREACH;
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    PvrdmaAddressVector vector = {
        .port_pd = ((Pd *)pd)->handle | PORT_NUMBER << PORT_SHIFT,
        .sl_tclass_flowlabel = (uint32_t)attr->sl << PVRDMA_AV_LEVEL_SHIFT |
                               attr->grh.traffic_class
                                   << PVRDMA_AV_CLASS_SHIFT |
                               (attr->grh.flow_label & IB_GRH_FLOWLABEL_MASK),
        .gid_index = attr->grh.sgid_index,
        .hop_limit = attr->grh.hop_limit,
    };
    int error = resolve(pd->context, attr, vector.dmac);
    Ah *ah = error ? NULL : calloc(1, sizeof(*ah));

    if (!ah) {
        return fail(error ?: ENOMEM);
    }
    memcpy(vector.dgid, &attr->grh.dgid, sizeof(vector.dgid));
    ah->vector = vector;
    ((Pd *)pd)->users++;
    return &ah->verbs;
}

static int destroy_ah(struct ibv_ah *ah)
{
    ((Pd *)ah->pd)->users--;
    free(ah);
    return 0;
}

static int change_membership(struct ibv_qp *verbs, const union ibv_gid *group,
                             uint32_t opcode)
{
    Qp *qp = (Qp *)verbs;
    PvrdmaCall call = { .opcode = opcode, .object = qp->handle };
    int error;

    memcpy(call.group, group, sizeof(call.group));
    pthread_mutex_lock(&verbs->mutex);
    error = call_device(verbs->context, &call);
    qp->groups = error ? qp->groups : call.result.groups;
    pthread_mutex_unlock(&verbs->mutex);
    return error;
}

static int attach_mcast(struct ibv_qp *qp, const union ibv_gid *group,
                        __attribute__((unused)) uint16_t lid)
{
    return change_membership(qp, group, PVRDMA_CALL_ATTACH);
}

static int detach_mcast(struct ibv_qp *qp, const union ibv_gid *group,
                        __attribute__((unused)) uint16_t lid)
{
    return change_membership(qp, group, PVRDMA_CALL_DETACH);
}

void ah_add_verbs(struct verbs_context_ops *ops)
{
    ops->create_ah = create_ah;
    ops->destroy_ah = destroy_ah;
    ops->attach_mcast = attach_mcast;
    ops->detach_mcast = detach_mcast;
}
