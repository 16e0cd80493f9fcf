/*
 * What the tests' guest programs share: the first device, and connections.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef CONNECT_H
#define CONNECT_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define GID_INDEX 1
#define ACCESS \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | \
     IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define RC_ONLY \
    (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER | IBV_QP_TIMEOUT | \
     IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)

static inline void check(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

#define EXPECT(condition) check((condition), #condition)

static inline struct ibv_pd *open_device(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context =
        devices && *devices ? ibv_open_device(*devices) : NULL;
    struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;

    check(pd, "opening an RDMA device");
    return pd;
}

/* It holds one request of each kind. NULL if the device has no more. */
static inline struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
    return ibv_create_qp(pd,
                         &(struct ibv_qp_init_attr){ .send_cq = cq,
                                                     .recv_cq = cq,
                                                     .cap = { 1, 1, 1, 1, 0 },
                                                     .qp_type = IBV_QPT_RC,
                                                     .sq_sig_all = 1 });
}

typedef struct Address {
    union ibv_gid gid;
    uint32_t qpn;
    enum ibv_mtu mtu;
} Address;

static inline Address address_of(struct ibv_qp *qp)
{
    Address address = { .qpn = qp->qp_num };
    struct ibv_port_attr port;

    check(!ibv_query_gid(qp->context, 1, GID_INDEX, &address.gid) &&
              !ibv_query_port(qp->context, 1, &port),
          "querying the port");
    address.mtu = port.active_mtu;
    return address;
}

/* The ACK timeout is a code, as in ibv_qp_attr. 0 is none. */
static inline void connect_qp(struct ibv_qp *qp, Address peer, uint8_t timeout)
{
    static const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                        IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                        IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
    };
    struct ibv_qp_attr attr = {
        .port_num = 1,
        .qp_access_flags = ACCESS,
        .path_mtu = peer.mtu,
        .dest_qp_num = peer.qpn,
        .max_rd_atomic = 16,
        .max_dest_rd_atomic = 16,
        .timeout = timeout,
        .retry_cnt = 7,
        .rnr_retry = 7,
        .ah_attr = { .is_global = 1,
                     .port_num = 1,
                     .grh = { .dgid = peer.gid,
                              .sgid_index = GID_INDEX,
                              .hop_limit = 64 } },
    };
    int unused = qp->qp_type == IBV_QPT_UC ? RC_ONLY : 0;

    while (attr.qp_state++ < IBV_QPS_RTS) {
        check(!ibv_modify_qp(qp, &attr,
                             IBV_QP_STATE | (masks[attr.qp_state] & ~unused)),
              "ibv_modify_qp");
    }
}

static inline void post_send(struct ibv_qp *qp, struct ibv_sge sge,
                             struct ibv_send_wr wr)
{
    struct ibv_send_wr *bad;

    wr.sg_list = &sge;
    wr.num_sge = 1;
    check(!ibv_post_send(qp, &wr, &bad), "ibv_post_send");
}

#endif
