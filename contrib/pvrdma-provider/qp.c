/*
 * Creating, changing and querying queue pairs.
 *
 * The kernel driver has no UC, so it takes a UC QP for RC.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "provider.h"

#define BIT(opcode) (1U << IBV_WR_##opcode)
#define RC_RECEIVER (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RC_SENDER \
    (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
     IBV_QP_MAX_QP_RD_ATOMIC)

/*
 * 0 for a type that the device lacks. ibv_qp_create_send_ops_flags has the same
 * bits.
 */
static uint32_t opcodes_of(enum ibv_qp_type type, uint32_t features)
{
    uint32_t datagram = BIT(SEND) | BIT(SEND_WITH_IMM);
    uint32_t connected =
        datagram | BIT(RDMA_WRITE) | BIT(RDMA_WRITE_WITH_IMM) |
        (features & PVRDMA_OFFERS_WINDOWS ? BIT(BIND_MW) | BIT(LOCAL_INV) : 0);

    switch (type) {
    case IBV_QPT_UD:
        return datagram;
    case IBV_QPT_UC:
        return features & PVRDMA_OFFERS_UC ? connected : 0;
    case IBV_QPT_RC:
        return connected | BIT(RDMA_READ) | BIT(ATOMIC_CMP_AND_SWP) |
               BIT(ATOMIC_FETCH_AND_ADD) |
               (features & PVRDMA_OFFERS_SEND_WITH_INV ? BIT(SEND_WITH_INV) :
                                                         0);
    default:
        return 0;
    }
}

static bool fits(const Context *context, const struct ibv_qp_init_attr *init)
{
    uint32_t max_wr = context->limits.max_qp_wr,
             max_sge = context->limits.max_sge;
    const struct ibv_qp_cap *cap = &init->cap;

    return init->send_cq && init->recv_cq && cap->max_send_wr <= max_wr &&
           cap->max_send_sge <= max_sge &&
           cap->max_inline_data <= context->offer.max_inline &&
           (init->srq ||
            (cap->max_recv_wr <= max_wr && cap->max_recv_sge <= max_sge));
}

static struct ibv_qp_cap cap_of(const Qp *qp)
{
    return (struct ibv_qp_cap){ qp->send.ring.depth, qp->recv.ring.depth,
                                qp->send.max_sge, qp->recv.max_sge,
                                qp->max_inline };
}

/*
 * One buffer holds a page of states and options, then the send queue, then any
 * receive queue.
 */
static int allocate_rings(Qp *qp, const struct ibv_qp_init_attr *init)
{
    Ring *send = &qp->send.ring, *recv = &qp->recv.ring;
    uint32_t room = (init->cap.max_send_sge ?: 1) * sizeof(PvrdmaSge);
    uint8_t *start;
    int error;

    qp->send.max_sge = room / sizeof(PvrdmaSge);
    room = room > init->cap.max_inline_data ? room : init->cap.max_inline_data;
    *send = ring_shape(init->cap.max_send_wr, sizeof(PvrdmaSendWqe) + room);
    qp->max_inline = send->stride - sizeof(PvrdmaSendWqe);
    pthread_spin_init(&qp->send.lock, PTHREAD_PROCESS_PRIVATE);
    if (!init->srq) {
        recv_init_queue(&qp->recv, init->cap.max_recv_wr,
                        init->cap.max_recv_sge);
    }
    error = buffer_allocate(&qp->buffer,
                            PAGE_BYTES + ring_bytes(send) + ring_bytes(recv));
    if (error) {
        return error;
    }
    start = qp->buffer.start;
    send->state = qp->buffer.start;
    recv->state = send->state + 1;
    send->slots = start + PAGE_BYTES;
    recv->slots = send->slots + ring_bytes(send);
    *(PvrdmaQpOptions *)(start + PVRDMA_QP_OPTIONS_OFFSET) =
        (PvrdmaQpOptions){ init->qp_type == IBV_QPT_UC, qp->max_inline };
    return 0;
}

static int create_in_kernel(Qp *qp, struct ibv_pd *pd,
                            struct ibv_qp_init_attr init)
{
    size_t recv_bytes = ring_bytes(&qp->recv.ring);
    WITH_DRIVER(ibv_create_qp, KernelQpBuffers)
    command = { .driver = { .rbuf_addr = (uintptr_t)qp->recv.ring.slots,
                            .rbuf_size = recv_bytes,
                            .sbuf_addr = (uintptr_t)qp->buffer.start,
                            .sbuf_size = qp->buffer.bytes - recv_bytes } };
    WITH_DRIVER(ib_uverbs_create_qp_resp, KernelQpHandle) response = { 0 };
    int error;
    BLOCK_SIGNALS();

    init.cap = cap_of(qp);
    init.qp_type = init.qp_type == IBV_QPT_UC ? IBV_QPT_RC : init.qp_type;
    error =
        ibv_cmd_create_qp(pd, &qp->verbs.qp, &init, &command.core,
                          sizeof(command), &response.core, sizeof(response));
    /* Before Linux 5.5, a QP's number is its handle. */
    qp->handle = response.driver.qp_handle ?: qp->verbs.qp.qp_num;
    return error;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd,
                                struct ibv_qp_init_attr *init)
{
    const Context *context = context_of(pd->context);
    uint32_t opcodes = opcodes_of(init->qp_type, context->offer.features);
    int error;
    Qp *qp;

    if (!opcodes || !fits(context, init)) {
        return fail(opcodes ? EINVAL : EOPNOTSUPP);
    }
    qp = calloc(1, sizeof(*qp));
    if (!qp) {
        return NULL;
    }
    error = allocate_rings(qp, init) ?: create_in_kernel(qp, pd, *init);
    if (error) {
        buffer_free(&qp->buffer);
        free(qp);
        return fail(error);
    }
    qp->verbs.qp.qp_type = init->qp_type;
    qp->opcodes = opcodes;
    qp->signals_all = init->sq_sig_all;
    init->cap = cap_of(qp);
    return &qp->verbs.qp;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context,
                                   struct ibv_qp_init_attr_ex *init)
{
    uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
                     IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    bool has_builders = init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    uint64_t opcodes =
        opcodes_of(init->qp_type, context_of(context)->offer.features);
    Qp *qp;

    if (init->comp_mask & ~known || !opcodes ||
        (init->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS &&
         init->create_flags) ||
        (has_builders && init->send_ops_flags & ~opcodes)) {
        return fail(EOPNOTSUPP);
    }
    if (!(init->comp_mask & IBV_QP_INIT_ATTR_PD)) {
        return fail(EINVAL);
    }
    /* The extended attributes start with the plain ones. */
    qp = (Qp *)create_qp(init->pd, (struct ibv_qp_init_attr *)init);
    if (qp && has_builders) {
        qp->verbs.comp_mask |= VERBS_QP_EX;
        send_init_builders(&qp->verbs.qp_ex);
    }
    return (struct ibv_qp *)qp;
}

static void purge_completions(Qp *qp, bool keep_successes)
{
    poll_purge(qp->verbs.qp.send_cq, qp->verbs.qp.qp_num, keep_successes);
    poll_purge(qp->verbs.qp.recv_cq, qp->verbs.qp.qp_num, keep_successes);
}

/*
 * Adds the attributes that the kernel demands of RC. The device ignores them.
 */
static int disguise_as_rc(struct ibv_qp_attr *attr, int *mask)
{
    if (*mask & (RC_RECEIVER | RC_SENDER)) {
        return errno = EINVAL;
    }
    *mask |= (*mask & IBV_QP_RQ_PSN ? RC_RECEIVER : 0) |
             (*mask & IBV_QP_SQ_PSN ? RC_SENDER : 0);
    attr->max_rd_atomic = attr->max_dest_rd_atomic = attr->min_rnr_timer = 0;
    attr->timeout = attr->retry_cnt = attr->rnr_retry = 0;
    return 0;
}

static int modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *wanted, int mask)
{
    struct ibv_qp_attr attr = *wanted;
    struct ibv_modify_qp command;
    Qp *qp = (Qp *)verbs;
    BLOCK_SIGNALS();
    int error = verbs->qp_type == IBV_QPT_UC ? disguise_as_rc(&attr, &mask) : 0;

    error = error    ?:
                mask ? ibv_cmd_modify_qp(verbs, &attr, mask, &command,
                                         sizeof(command)) :
                       0;
    if (!error && mask & IBV_QP_AV) {
        qp->address = attr.ah_attr;
    }
    if (!error && mask & IBV_QP_STATE && attr.qp_state == IBV_QPS_RESET) {
        purge_completions(qp, false);
        ring_rewind(&qp->send.ring);
        ring_rewind(&qp->recv.ring);
        *ring_word(&qp->recv.ring, PVRDMA_QP_FLUSHING_OFFSET) = false;
        qp->address = (struct ibv_ah_attr){ 0 };
    }
    return error;
}

static int query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask,
                    struct ibv_qp_init_attr *init)
{
    const Qp *qp = (Qp *)verbs;
    struct ibv_query_qp command;
    BLOCK_SIGNALS();
    int error =
        ibv_cmd_query_qp(verbs, attr, mask, init, &command, sizeof(command));

    if (!error) {
        attr->cap = init->cap = cap_of(qp);
        attr->ah_attr = qp->address;
        init->sq_sig_all = qp->signals_all;
    }
    return error;
}

static int destroy_qp(struct ibv_qp *verbs)
{
    Qp *qp = (Qp *)verbs;
    int error = qp->groups ? errno = EBUSY : ibv_cmd_destroy_qp(verbs);

    if (!error) {
        /*
         * libfabric polls for a QP's last completions after it has destroyed
         * the QP. Without them it loses messages that the peer saw delivered.
         */
        purge_completions(qp, true);
        buffer_free(&qp->buffer);
        free(qp);
    }
    return error;
}

void qp_add_verbs(struct verbs_context_ops *ops)
{
    ops->create_qp = create_qp;
    ops->create_qp_ex = create_qp_ex;
    ops->modify_qp = modify_qp;
    ops->query_qp = query_qp;
    ops->destroy_qp = destroy_qp;
}
