/*
 * The strict adapter's QPs and SRQs: their limits, states and queues.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <infiniband/mlx5dv.h>

#include "strict_internal.h"

#define FIRST_QPN 0x100
#define QPN_COUNT 0xff0000
/* In mlx5, a WQE's room for binding a window, and for a datagram's address. */
#define RC_WQE_BYTES 192
#define UD_WQE_BYTES 64
#define WQE_BLOCK_BYTES 64

static GHashTable *qps; /* by number */

__attribute__((constructor)) static void init_qps(void)
{
    qps = g_hash_table_new(NULL, NULL);
}

StrictQp *strict_find_qp(uint32_t number)
{
    return g_hash_table_lookup(qps, GUINT_TO_POINTER(number));
}

static bool fits(const StrictProfile *profile, enum ibv_qp_type type,
                 const struct ibv_qp_cap *cap)
{
    uint64_t wqe_bytes = (type == IBV_QPT_RC ? RC_WQE_BYTES : UD_WQE_BYTES) +
                         cap->max_send_sge * sizeof(struct ibv_sge);

    wqe_bytes = (wqe_bytes + WQE_BLOCK_BYTES - 1) & -WQE_BLOCK_BYTES;
    return MAX(cap->max_send_wr, cap->max_recv_wr) <=
               (uint32_t)profile->attr.max_qp_wr &&
           MAX(cap->max_send_sge, cap->max_recv_sge) <=
               (uint32_t)profile->attr.max_sge &&
           (!profile->send_queue_bytes ||
            cap->max_send_wr * wqe_bytes <= profile->send_queue_bytes);
}

static void count_users(const struct ibv_qp *qp, int change)
{
    ((StrictPd *)qp->pd)->users += change;
    ((StrictCq *)qp->send_cq)->users += change;
    ((StrictCq *)qp->recv_cq)->users += change;
    if (qp->srq) {
        ((StrictSrq *)qp->srq)->users += change;
    }
}

static struct ibv_qp *create_qp(struct ibv_pd *pd,
                                const struct ibv_qp_init_attr *init,
                                bool scatter_disabled)
{
    static uint32_t serial;
    STRICT_LOCK_GUARD();
    const StrictProfile *profile = strict_profile(pd->context);
    StrictQp *qp;

    /* The model has no UC. The tests of UC run on Soft-RoCE. */
    if (init->qp_type == IBV_QPT_UC) {
        return strict_refuse(EOPNOTSUPP);
    }
    if (!fits(profile, init->qp_type, &init->cap)) {
        return strict_refuse(EINVAL);
    }
    serial = strict_conditions.reuses_numbers ? 0 : serial;
    while (strict_find_qp(FIRST_QPN + serial % QPN_COUNT)) {
        serial++;
    }
    qp = STRICT_NEW(StrictQp);
    qp->base = (struct ibv_qp){ .context = pd->context,
                                .qp_context = init->qp_context,
                                .pd = pd,
                                .send_cq = init->send_cq,
                                .recv_cq = init->recv_cq,
                                .srq = init->srq,
                                .qp_num = FIRST_QPN + serial++ % QPN_COUNT,
                                .qp_type = init->qp_type };
    qp->cap = init->cap;
    qp->scatters =
        profile->scatter == STRICT_SCATTER_ALWAYS ||
        (profile->scatter == STRICT_SCATTER_WITH_SRQ && init->srq) ||
        (profile->scatter != STRICT_SCATTER_NEVER && !scatter_disabled);
    g_assert_false(init->sq_sig_all);
    count_users(&qp->base, 1);
    g_hash_table_insert(qps, GUINT_TO_POINTER(qp->base.qp_num), qp);
    return &qp->base;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd,
                             struct ibv_qp_init_attr *qp_init_attr)
{
    return create_qp(pd, qp_init_attr, false);
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
                                struct ibv_qp_init_attr_ex *qp_attr,
                                struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
    struct ibv_qp_init_attr init;

    g_assert_true(strict_profile(context)->is_mlx5);
    g_assert_cmphex(qp_attr->comp_mask, ==, IBV_QP_INIT_ATTR_PD);
    memcpy(&init, qp_attr, sizeof(init));
    return create_qp(qp_attr->pd, &init,
                     mlx5_qp_attr->comp_mask &
                             MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS &&
                         mlx5_qp_attr->create_flags &
                             MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE);
}

static void reset(StrictQp *qp)
{
    strict_stop_waiting(qp);
    g_queue_clear_full(&qp->sends, g_free);
    g_queue_clear_full(&qp->recvs, g_free);
    strict_cq_purge(qp->base.send_cq, qp);
    strict_cq_purge(qp->base.recv_cq, qp);
    qp->send_slots = qp->unsignalled = 0;
    qp->established = false;
    qp->attr = (struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET };
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    STRICT_LOCK_GUARD();

    if (strict_has_windows((StrictQp *)qp)) {
        return EBUSY;
    }
    reset((StrictQp *)qp);
    g_hash_table_remove(qps, GUINT_TO_POINTER(qp->qp_num));
    strict_events_forget(strict_events_of(qp->context), qp);
    count_users(qp, -1);
    return strict_free(qp);
}

static void flush(StrictQp *qp)
{
    while (qp->sends.head) {
        strict_complete_send(qp,
                             &(StrictCqe){ .wc.status = IBV_WC_WR_FLUSH_ERR });
    }
    while (qp->recvs.head) {
        g_autofree StrictRecv *recv = g_queue_pop_head(&qp->recvs);

        strict_cq_push(qp->base.recv_cq,
                       &(StrictCqe){ .wc.wr_id = recv->id,
                                     .wc.status = IBV_WC_WR_FLUSH_ERR,
                                     .qp = qp });
    }
}

void strict_fail_qp(StrictQp *qp)
{
    bool entering = qp->attr.qp_state != IBV_QPS_ERR;

    qp->attr.qp_state = IBV_QPS_ERR;
    flush(qp);
    if (entering && qp->base.srq) {
        strict_events_add(strict_events_of(qp->base.context),
                          IBV_EVENT_QP_LAST_WQE_REACHED, qp);
    }
}

/*
 * The attributes that a transition must have (IBA 11.2.4.2); -1: none will do.
 */
static int required_mask(const StrictQp *qp, enum ibv_qp_state to)
{
    bool rc = qp->base.qp_type == IBV_QPT_RC;
    enum ibv_qp_state from = qp->attr.qp_state;

    if (from == IBV_QPS_RESET && to == IBV_QPS_INIT) {
        return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
               (rc ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
    }
    if (from == IBV_QPS_INIT && to == IBV_QPS_RTR) {
        return rc ? IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                        IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                        IBV_QP_MIN_RNR_TIMER :
                    0;
    }
    if (from == IBV_QPS_RTR && to == IBV_QPS_RTS) {
        return IBV_QP_SQ_PSN |
               (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                         IBV_QP_MAX_QP_RD_ATOMIC :
                     0);
    }
    return to == IBV_QPS_RESET ||
                   (to == IBV_QPS_ERR && from != IBV_QPS_RESET) ||
                   (to == IBV_QPS_INIT && from == to) ||
                   ((from == IBV_QPS_RTS || from == IBV_QPS_SQD) &&
                    (to == IBV_QPS_RTS || to == IBV_QPS_SQD)) ?
               0 :
               -1;
}

static bool is_valid(const StrictQp *qp, const struct ibv_qp_attr *attr,
                     int mask)
{
    const struct ibv_device_attr *most =
        &strict_profile(qp->base.context)->attr;
    int required = required_mask(qp, attr->qp_state);

    return mask & IBV_QP_STATE && (mask & required) == required &&
           (!(mask & IBV_QP_MAX_QP_RD_ATOMIC) ||
            attr->max_rd_atomic <= most->max_qp_init_rd_atom) &&
           (!(mask & IBV_QP_MAX_DEST_RD_ATOMIC) ||
            attr->max_dest_rd_atomic <= most->max_qp_rd_atom);
}

static void merge(struct ibv_qp_attr *to, const struct ibv_qp_attr *from,
                  int mask)
{
#define MERGE(bit, field) (to->field = mask & (bit) ? from->field : to->field)
    MERGE(IBV_QP_STATE, qp_state);
    MERGE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
    MERGE(IBV_QP_QKEY, qkey);
    MERGE(IBV_QP_DEST_QPN, dest_qp_num);
    MERGE(IBV_QP_RQ_PSN, rq_psn);
    MERGE(IBV_QP_SQ_PSN, sq_psn);
    MERGE(IBV_QP_TIMEOUT, timeout);
    MERGE(IBV_QP_RETRY_CNT, retry_cnt);
    MERGE(IBV_QP_RNR_RETRY, rnr_retry);
#undef MERGE
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    STRICT_LOCK_GUARD();
    StrictQp *sqp = (StrictQp *)qp;
    int error = attr_mask & IBV_QP_AV ?
                    strict_resolve(qp->context, &attr->ah_attr, &sqp->path) :
                    0;

    if (error || !is_valid(sqp, attr, attr_mask)) {
        return error ?: EINVAL;
    }
    if (attr->qp_state == IBV_QPS_RESET) {
        reset(sqp);
    } else if (attr->qp_state == IBV_QPS_ERR) {
        strict_fail_qp(sqp);
    } else {
        merge(&sqp->attr, attr, attr_mask);
    }
    if (attr_mask & IBV_QP_EN_SQD_ASYNC_NOTIFY && !sqp->sends.head) {
        strict_events_add(strict_events_of(qp->context), IBV_EVENT_SQ_DRAINED,
                          qp);
    }
    strict_run_waiting();
    return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr,
                 int attr_mask G_GNUC_UNUSED,
                 struct ibv_qp_init_attr *init_attr G_GNUC_UNUSED)
{
    STRICT_LOCK_GUARD();

    *attr = ((StrictQp *)qp)->attr;
    return 0;
}

/* A length of 0 means 2 GiB to mlx5. */
static StrictSgList copy_list(const struct ibv_sge *sges, int count)
{
    StrictSgList list = { .count = count };

    for (int i = 0; i < count; i++) {
        list.sge[i] = sges[i];
        list.sge[i].length = sges[i].length ?: 1U << 31;
    }
    return list;
}

static bool may_send(const StrictQp *qp, const struct ibv_send_wr *wr)
{
    const StrictProfile *profile = strict_profile(qp->base.context);
    bool solicited = wr->send_flags & IBV_SEND_SOLICITED;

    /* A provider would read the payload at the SGE's raw address. */
    g_assert_false(wr->send_flags & IBV_SEND_INLINE);
    if (wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM) {
        return true;
    }
    if (qp->base.qp_type != IBV_QPT_RC) {
        return false;
    }
    switch (wr->opcode) {
    case IBV_WR_SEND_WITH_INV:
        return profile->sends_with_invalidate;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        return true;
    /* Where that flag has no meaning, ionic refuses it. */
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_READ:
        return !solicited;
    case IBV_WR_BIND_MW:
    case IBV_WR_LOCAL_INV:
        return !solicited && profile->allocates_windows;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        return !solicited && profile->attr.atomic_cap;
    default:
        return false;
    }
}

static void queue_send(StrictQp *qp, const struct ibv_send_wr *wr)
{
    StrictSend send = { *wr, copy_list(wr->sg_list, wr->num_sge), qp->path, 0,
                        0 };

    if (qp->base.qp_type == IBV_QPT_UD) {
        g_assert_true(wr->wr.ud.ah->pd == qp->base.pd);
        send.path = ((StrictAh *)wr->wr.ud.ah)->path;
    } else if (wr->opcode == IBV_WR_BIND_MW) {
        send.window_key = wr->bind_mw.mw->rkey;
        send.region_key = wr->bind_mw.bind_info.mr->lkey;
    }
    qp->send_slots++;
    g_queue_push_tail(&qp->sends, g_memdup2(&send, sizeof(send)));
}

int strict_post_send(struct ibv_qp *base, struct ibv_send_wr *wr,
                     struct ibv_send_wr **bad)
{
    STRICT_LOCK_GUARD();
    StrictQp *qp = (StrictQp *)base;
    int error = 0;

    for (; wr && !error; wr = wr->next) {
        *bad = wr;
        if (qp->attr.qp_state < IBV_QPS_RTS || !may_send(qp, wr) ||
            (uint32_t)wr->num_sge > qp->cap.max_send_sge) {
            error = EINVAL;
        } else if (qp->send_slots == qp->cap.max_send_wr) {
            error = ENOMEM;
        } else {
            queue_send(qp, wr);
        }
    }
    (qp->attr.qp_state == IBV_QPS_ERR ? flush : strict_run)(qp);
    return error;
}

static int queue_recvs(GQueue *queue, uint32_t depth, uint32_t max_sge,
                       struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    for (; wr; wr = wr->next) {
        StrictRecv recv = { .id = wr->wr_id };

        *bad = wr;
        if (queue->length == depth || (uint32_t)wr->num_sge > max_sge) {
            return queue->length == depth ? ENOMEM : EINVAL;
        }
        recv.list = copy_list(wr->sg_list, wr->num_sge);
        g_queue_push_tail(queue, g_memdup2(&recv, sizeof(recv)));
    }
    strict_run_waiting();
    return 0;
}

int strict_post_recv(struct ibv_qp *base, struct ibv_recv_wr *wr,
                     struct ibv_recv_wr **bad)
{
    STRICT_LOCK_GUARD();
    StrictQp *qp = (StrictQp *)base;
    int error = base->srq || qp->attr.qp_state == IBV_QPS_RESET ?
                    EINVAL :
                    queue_recvs(&qp->recvs, qp->cap.max_recv_wr,
                                qp->cap.max_recv_sge, wr, bad);

    if (qp->attr.qp_state == IBV_QPS_ERR) {
        flush(qp);
    }
    return error;
}

int strict_post_srq_recv(struct ibv_srq *base, struct ibv_recv_wr *wr,
                         struct ibv_recv_wr **bad)
{
    STRICT_LOCK_GUARD();
    StrictSrq *srq = (StrictSrq *)base;

    return queue_recvs(&srq->recvs, srq->attr.max_wr, srq->attr.max_sge, wr,
                       bad);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd,
                               struct ibv_srq_init_attr *srq_init_attr)
{
    STRICT_LOCK_GUARD();
    const struct ibv_device_attr *most = &strict_profile(pd->context)->attr;
    StrictSrq *srq;

    if (srq_init_attr->attr.max_wr > (uint32_t)most->max_srq_wr ||
        srq_init_attr->attr.max_sge > (uint32_t)most->max_srq_sge) {
        return strict_refuse(most->max_srq ? EINVAL : EOPNOTSUPP);
    }
    srq = STRICT_NEW(StrictSrq);
    srq->base = (struct ibv_srq){ .context = pd->context,
                                  .srq_context = srq_init_attr->srq_context,
                                  .pd = pd };
    srq->attr = srq_init_attr->attr;
    ((StrictPd *)pd)->users++;
    return &srq->base;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    STRICT_LOCK_GUARD();

    if (((StrictSrq *)srq)->users) {
        return EBUSY;
    }
    g_queue_clear_full(&((StrictSrq *)srq)->recvs, g_free);
    ((StrictPd *)srq->pd)->users--;
    return strict_free(srq);
}
