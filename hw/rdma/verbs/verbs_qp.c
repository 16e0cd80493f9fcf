/*
 * Host QPs and their states.
 *
 * A host QP stays in RTS while the guest's QP is in SQD or SQE: the device just
 * posts no more requests. QP1 has no host QP, as rdmacm-mux holds the host's
 * only QP1. Nor has a QP from saved state, as no adapter lets us choose a
 * number.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_qp.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_work.h"
#include "verbs_ah.h"
#include "verbs_cq.h"
#include "verbs_events.h"
#include "verbs_inline.h"
#include "verbs_limits.h"
#include "verbs_port.h"
#include "verbs_recv.h"
#include "verbs_request.h"
#include "verbs_retired.h"
#include "verbs_send.h"
#include "verbs_window.h"

static const struct {
    uint32_t ours;
    int host;
} attribute_bits[] = {
    { RDMA_ATTR_ACCESS, IBV_QP_ACCESS_FLAGS },
    { RDMA_ATTR_PKEY_INDEX, IBV_QP_PKEY_INDEX },
    { RDMA_ATTR_PORT, IBV_QP_PORT },
    { RDMA_ATTR_QKEY, IBV_QP_QKEY },
    { RDMA_ATTR_ROUTE, IBV_QP_AV },
    { RDMA_ATTR_MTU, IBV_QP_PATH_MTU },
    { RDMA_ATTR_TIMEOUT, IBV_QP_TIMEOUT },
    { RDMA_ATTR_RETRY_COUNT, IBV_QP_RETRY_CNT },
    { RDMA_ATTR_RNR_RETRY, IBV_QP_RNR_RETRY },
    { RDMA_ATTR_RQ_PSN, IBV_QP_RQ_PSN },
    { RDMA_ATTR_MAX_RD_ATOMIC, IBV_QP_MAX_QP_RD_ATOMIC },
    { RDMA_ATTR_MIN_RNR_TIMER, IBV_QP_MIN_RNR_TIMER },
    { RDMA_ATTR_SQ_PSN, IBV_QP_SQ_PSN },
    { RDMA_ATTR_MAX_DEST_RD_ATOMIC, IBV_QP_MAX_DEST_RD_ATOMIC },
    { RDMA_ATTR_DEST_QPN, IBV_QP_DEST_QPN },
};

typedef struct NewQp {
    VerbsQp *vqp;
    const RdmaQp *qp;
} NewQp;

static int create_host_qp(void *opaque, void **made)
{
    VerbsQp *vqp = ((NewQp *)opaque)->vqp;
    const RdmaQp *qp = ((NewQp *)opaque)->qp;
    const VerbsPd *vpd = qp->pd->backend;
    struct ibv_qp_init_attr init = {
        .qp_context = vqp,
        .send_cq = ((VerbsCq *)qp->send_cq->backend)->host,
        .recv_cq = ((VerbsCq *)qp->recv_cq->backend)->host,
        .srq = qp->srq ? ((VerbsSrq *)qp->srq->backend)->host : NULL,
        .cap.max_send_wr = qp->cap.max_send_wr,
        .cap.max_recv_wr = qp->cap.max_recv_wr,
        .cap.max_send_sge = MAX(qp->cap.max_send_sge, 1),
        .cap.max_recv_sge = qp->srq ? 0 : MAX(qp->cap.max_recv_sge, 1),
        .qp_type = qp->type == RDMA_QP_RC ? IBV_QPT_RC :
                   qp->type == RDMA_QP_UC ? IBV_QPT_UC :
                                            IBV_QPT_UD,
    };

    *made = VERBS_UNLOCKED(
        vqp->verbs,
        rdma_verbs_provider_create_qp(vqp->verbs->provider, vpd->host, init));
    return *made ? 0 : rdma_verbs_host_error(vqp->verbs, "create a QP", errno);
}

int rdma_verbs_create_qp(RdmaBackend *backend, RdmaQp *qp)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    VerbsQp *vqp;

    if (!qp->number && !rdma_verbs_allows_qps(verbs)) {
        return EPERM;
    }
    vqp = RDMA_NEW(backend->dev, VerbsQp, 1);
    if (!vqp) {
        return ENOMEM;
    }
    vqp->verbs = verbs;
    /* QP1 has its number already, and so has a QP from saved state. */
    if (!qp->number) {
        int error = rdma_verbs_create_unretired(verbs, VERBS_QP, create_host_qp,
                                                &(NewQp){ vqp, qp },
                                                (void **)&vqp->host);

        if (error) {
            g_free(vqp);
            return error;
        }
        qp->number = vqp->host->qp_num;
        rdma_verbs_cq_reserve(qp, 1);
    } else if (qp->type != RDMA_QP_GSI) {
        rdma_verbs_retire_qp(verbs, qp->number);
    }
    vqp->qp = qp;
    vqp->epoch = rdma_verbs_new_epoch(verbs);
    qp->backend = vqp;
    return 0;
}

void rdma_verbs_destroy_qp(RdmaQp *qp)
{
    VerbsQp *vqp = qp->backend;
    int error = 0;

    vqp->qp = NULL;
    if (vqp->host) {
        error = VERBS_UNLOCKED(vqp->verbs, ibv_destroy_qp(vqp->host));
        rdma_verbs_cq_reserve(qp, -1);
        rdma_verbs_free_inline(vqp);
    }
    if (error) {
        /* The host QP's events can still name vqp, so vqp is not freed. */
        rdma_verbs_host_error(vqp->verbs, "destroy a QP", error);
    } else {
        g_free(vqp);
    }
}

static int modify_host(VerbsQp *vqp, enum ibv_qp_state state,
                       struct ibv_qp_attr attr, int mask)
{
    int error;

    attr.qp_state = state;
    error = VERBS_UNLOCKED(
        vqp->verbs, ibv_modify_qp(vqp->host, &attr, mask | IBV_QP_STATE));
    if (!error) {
        vqp->host_state = state;
    }
    return error;
}

static int move_host(VerbsQp *vqp, enum ibv_qp_state state)
{
    int error = modify_host(vqp, state, (struct ibv_qp_attr){ 0 }, 0);

    return error ?
               rdma_verbs_host_error(vqp->verbs, "change a QP's state", error) :
               0;
}

static struct ibv_qp_attr host_attributes(const VerbsQp *vqp,
                                          const RdmaQpAttr *attr)
{
    return (struct ibv_qp_attr){
        .qp_access_flags = rdma_verbs_host_access(
            vqp->qp->dev, attr->access & ~RDMA_ACCESS_LOCAL_WRITE),
        .port_num = vqp->verbs->port.number,
        .qkey = attr->qkey,
        .path_mtu = IBV_MTU_256 + g_bit_nth_lsf(attr->mtu / RDMA_MIN_MTU, -1),
        .timeout = attr->timeout,
        .retry_cnt = attr->retry_count,
        .rnr_retry = attr->rnr_retry,
        .rq_psn = attr->rq_psn,
        .sq_psn = attr->sq_psn,
        .max_rd_atomic = attr->max_rd_atomic,
        .max_dest_rd_atomic = attr->max_dest_rd_atomic,
        .min_rnr_timer = attr->min_rnr_timer,
        .dest_qp_num = attr->dest_qpn,
    };
}

static int host_mask_of(uint32_t mask)
{
    int host = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(attribute_bits); i++) {
        host |= mask & attribute_bits[i].ours ? attribute_bits[i].host : 0;
    }
    return host;
}

static bool mtu_fits(VerbsBackend *verbs, uint32_t mtu)
{
    if (mtu > verbs->port_mtu) {
        rdma_verbs_query_port(&verbs->base);
    }
    if (mtu > verbs->port_mtu) {
        rdma_verbs_warn(verbs, RDMA_STAT_verbs_errors,
                        "the guest wants an RDMA MTU of %u, and %s has %u: "
                        "give the guest's interface the MTU of %s",
                        mtu, verbs->port.name, verbs->port_mtu,
                        verbs->port.interface);
        return false;
    }
    return true;
}

/* Some attributes can change only while the host's queue is drained too. */
static int apply(VerbsQp *vqp, RdmaQpState state, struct ibv_qp_attr attr,
                 int mask)
{
    int error;

    if (state == RDMA_QP_INIT || state == RDMA_QP_RTR) {
        return modify_host(vqp,
                           state == RDMA_QP_INIT ? IBV_QPS_INIT : IBV_QPS_RTR,
                           attr, mask);
    }
    if (!mask) {
        return 0;
    }
    if (state == RDMA_QP_RTS) {
        return modify_host(vqp, IBV_QPS_RTS, attr, mask);
    }
    error = vqp->qp->draining ?
                EBUSY :
                modify_host(vqp, IBV_QPS_SQD,
                            (struct ibv_qp_attr){ .en_sqd_async_notify = true },
                            IBV_QP_EN_SQD_ASYNC_NOTIFY);
    if (!error) {
        VERBS_UNLOCKED(vqp->verbs,
                       rdma_verbs_wait_for_event(vqp, IBV_EVENT_SQ_DRAINED));
        error = modify_host(vqp, IBV_QPS_SQD, attr, mask);
        if (move_host(vqp, IBV_QPS_RTS)) {
            rdma_qp_fail(vqp->qp, RDMA_EVENT_QP_FATAL);
        }
    }
    return error;
}

static int report(VerbsBackend *verbs, const RdmaQpAttr *attr, uint32_t mask,
                  int error)
{
    g_autofree char *action = NULL;

    /* The host asks the network for the peer's MAC address itself. */
    if (mask & RDMA_ATTR_ROUTE) {
        action = g_strdup_printf("connect a QP to %s",
                                 rdma_gid_text(&attr->route.dgid).text);
    } else if (mask & RDMA_ATTR_QKEY && error == EPERM) {
        rdma_verbs_warn(verbs, RDMA_STAT_verbs_errors,
                        "a Q_Key with its top bit set needs CAP_NET_RAW");
        return error;
    }
    return rdma_verbs_host_error(verbs, action ?: "modify a QP", error);
}

static int refuse_old_qp(RdmaQp *qp)
{
    qp->dev->diag_ops->note(qp->dev, RDMA_FAILURE_OTHER, qp->number,
                            "it cannot be used again",
                            "its number is from before a migration or loadvm: "
                            "destroy it, and create another");
    rdma_qp_raise_event(qp, RDMA_EVENT_QP_FATAL);
    return ENODEV;
}

int rdma_verbs_modify_qp(RdmaQp *qp, const RdmaQpAttr *attr, uint32_t mask)
{
    VerbsQp *vqp = qp->backend;
    VerbsBackend *verbs = vqp->verbs;
    struct ibv_qp_attr host = host_attributes(vqp, attr);
    const VerbsGid *source = NULL;
    int error;

    if (!vqp->host) {
        return qp->type == RDMA_QP_GSI ? 0 : refuse_old_qp(qp);
    }
    if (mask & RDMA_ATTR_MTU && !mtu_fits(verbs, attr->mtu)) {
        return EINVAL;
    }
    if (mask & RDMA_ATTR_ROUTE) {
        rdma_verbs_refresh_gids(verbs);
        source = rdma_verbs_source(verbs, &attr->route.sgid);
        if (!source) {
            return EADDRNOTAVAIL;
        }
        host.ah_attr =
            rdma_verbs_address(verbs, &attr->route, source->host_index);
    }
    error = apply(vqp, attr->state, host, host_mask_of(mask));
    if (error) {
        return report(verbs, attr, mask, error);
    }
    if (source &&
        !VERBS_UNLOCKED(verbs, rdma_verbs_index_holds(verbs, source->host_index,
                                                      &source->gid))) {
        rdma_qp_fail(qp, RDMA_EVENT_QP_FATAL);
    }
    return 0;
}

/* A responder's error may leave neither a completion nor an event. */
void rdma_verbs_query_qp(RdmaQp *qp)
{
    VerbsQp *vqp = qp->backend;
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;
    int error;

    if (!vqp->host || !rdma_qp_can_receive(qp)) {
        return;
    }
    error = VERBS_UNLOCKED(vqp->verbs,
                           ibv_query_qp(vqp->host, &attr, IBV_QP_STATE, &init));
    if (error) {
        rdma_verbs_host_error(vqp->verbs, "query a QP", error);
    }
    if (error || attr.qp_state == IBV_QPS_ERR) {
        rdma_qp_fail(qp, RDMA_EVENT_NONE);
    }
}

/* The guest gets what the host completed before the stop, except in a reset. */
void rdma_verbs_stop_qp(RdmaQp *qp)
{
    VerbsQp *vqp = qp->backend;
    bool resetting = qp->attr.state == RDMA_QP_RESET;

    if (resetting) {
        vqp->epoch = rdma_verbs_new_epoch(vqp->verbs);
    }
    /* A reset would lose the SRQ's buffers that the QP has taken. */
    if ((!resetting || qp->srq) && vqp->host_state != IBV_QPS_RESET &&
        vqp->host_state != IBV_QPS_ERR) {
        if (!move_host(vqp, IBV_QPS_ERR) && qp->srq) {
            VERBS_UNLOCKED(vqp->verbs, rdma_verbs_wait_for_event(
                                           vqp, IBV_EVENT_QP_LAST_WQE_REACHED));
        }
        rdma_verbs_cq_drain(qp->send_cq->backend);
        rdma_verbs_cq_drain(qp->recv_cq->backend);
    }
    if (resetting && vqp->host_state != IBV_QPS_RESET) {
        move_host(vqp, IBV_QPS_RESET);
    }
    vqp->epoch = rdma_verbs_new_epoch(vqp->verbs);
    rdma_verbs_free_windows(vqp);
    rdma_verbs_cancel_recvs(vqp);
    rdma_verbs_cancel_sends(vqp);
}

/* An adapter cannot pause, so the QPs fail. The guest hears when it resumes. */
void rdma_verbs_suspend(RdmaDevice *dev, void *data G_GNUC_UNUSED)
{
    RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        if (qp->type != RDMA_QP_GSI && qp->attr.state != RDMA_QP_RESET &&
            (qp->attr.state != RDMA_QP_ERROR || qp->stopping)) {
            rdma_qp_abort(qp);
        }
    }
}

/* In the error state an adapter may still finish a write. In RESET it has. */
bool rdma_verbs_reset_host_qps(RdmaDevice *dev)
{
    bool stopped = true;
    RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        VerbsQp *vqp = qp->backend;

        stopped &=
            vqp->host_state == IBV_QPS_RESET || !move_host(vqp, IBV_QPS_RESET);
    }
    return stopped;
}
