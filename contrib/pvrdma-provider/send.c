/*
 * Posting send requests. The ibv_wr_* builders write straight into the ring,
 * and ibv_post_send is made of the same steps.
 *
 * A step that fails sets qp->error, and the steps after it do nothing.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "provider.h"

#define KEY_TAG 0xffU
#define WQE_FLAGS (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED)

static const uint8_t wqe_opcodes[] = {
    [IBV_WR_RDMA_WRITE] = PVRDMA_WQE_RDMA_WRITE,
    [IBV_WR_RDMA_WRITE_WITH_IMM] = PVRDMA_WQE_RDMA_WRITE_WITH_IMM,
    [IBV_WR_SEND] = PVRDMA_WQE_SEND,
    [IBV_WR_SEND_WITH_IMM] = PVRDMA_WQE_SEND_WITH_IMM,
    [IBV_WR_RDMA_READ] = PVRDMA_WQE_RDMA_READ,
    [IBV_WR_ATOMIC_CMP_AND_SWP] = PVRDMA_WQE_ATOMIC_CMP_AND_SWP,
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = PVRDMA_WQE_ATOMIC_FETCH_AND_ADD,
    [IBV_WR_LOCAL_INV] = PVRDMA_WQE_LOCAL_INV,
    [IBV_WR_BIND_MW] = PVRDMA_WQE_BIND,
    [IBV_WR_SEND_WITH_INV] = PVRDMA_WQE_SEND_WITH_INV,
};

/* Returns whether the request is still good. */
static bool require(Qp *qp, bool condition, int error)
{
    if (!qp->error && !condition) {
        qp->error = error;
    }
    return !qp->error;
}

/* `ex` is the immediate data or the key. */
static bool begin(Qp *qp, uint64_t id, unsigned flags, unsigned opcode,
                  uint32_t ex)
{
    if (!require(qp,
                 qp->verbs.qp.state >= IBV_QPS_RTS &&
                     opcode < sizeof(wqe_opcodes) && qp->opcodes >> opcode & 1,
                 EINVAL)) {
        return false;
    }
    qp->wqe = ring_claim(&qp->send.ring);
    if (!require(qp, qp->wqe, ENOMEM)) {
        return false;
    }
    *qp->wqe = (PvrdmaSendWqe){ .wr_id = id,
                                .opcode = wqe_opcodes[opcode],
                                .send_flags = flags & WQE_FLAGS,
                                .ex = ex };
    return true;
}

static void set_remote(Qp *qp, uint32_t rkey, uint64_t address)
{
    qp->wqe->wr.rdma.remote_addr = address;
    qp->wqe->wr.rdma.rkey = rkey;
}

static void set_atomic(Qp *qp, uint32_t rkey, uint64_t address,
                       uint64_t compare_or_add, uint64_t swap)
{
    qp->wqe->wr.atomic.remote_addr = address;
    qp->wqe->wr.atomic.compare_add = compare_or_add;
    qp->wqe->wr.atomic.swap = swap;
    qp->wqe->wr.atomic.rkey = rkey;
}

/* The caller chooses only the new key's tag. */
static void set_bind(Qp *qp, const struct ibv_mw *window, enum ibv_mw_type type,
                     const struct ibv_mw_bind_info *info)
{
    PvrdmaBind bind = { info->addr, info->length, info->mr ? info->mr->lkey : 0,
                        info->mw_access_flags,
                        info->mw_access_flags & IBV_ACCESS_ZERO_BASED };

    require(qp, window->type == type, EINVAL);
    qp->wqe->ex = (window->rkey & ~KEY_TAG) | (qp->wqe->ex & KEY_TAG);
    memcpy(&qp->wqe->wr, &bind, sizeof(bind));
}

static void set_ud_addr(struct ibv_qp_ex *verbs, struct ibv_ah *ah,
                        uint32_t qpn, uint32_t qkey)
{
    Qp *qp = (Qp *)verbs;

    if (require(qp, qp->wqe && ah, EINVAL)) {
        qp->wqe->wr.ud.remote_qpn = qpn;
        qp->wqe->wr.ud.remote_qkey = qkey;
        qp->wqe->wr.ud.av = ((Ah *)ah)->vector;
    }
}

static void set_sge_list(struct ibv_qp_ex *verbs, size_t count,
                         const struct ibv_sge *sges)
{
    Qp *qp = (Qp *)verbs;

    if (require(qp, qp->wqe && count <= qp->send.max_sge, EINVAL)) {
        qp->wqe->num_sge = count;
        write_sges(qp->wqe + 1, sges, count);
    }
}

static bool can_be_inline(const PvrdmaSendWqe *wqe)
{
    return wqe->opcode <= PVRDMA_WQE_SEND_WITH_IMM ||
           wqe->opcode == PVRDMA_WQE_SEND_WITH_INV;
}

/* Adds the bytes to those that the WQE has. */
static void add_inline(struct ibv_qp_ex *verbs, void *data, size_t length)
{
    Qp *qp = (Qp *)verbs;
    PvrdmaSendWqe *wqe = qp->wqe;

    if (require(qp, wqe && can_be_inline(wqe), EINVAL) &&
        require(qp, length <= qp->max_inline - wqe->total_len, ENOMEM) &&
        length) {
        memcpy((uint8_t *)(wqe + 1) + wqe->total_len, data, length);
        wqe->total_len += length;
        wqe->send_flags |= PVRDMA_WQE_FLAG_EMBEDDED;
    }
}

static void start(struct ibv_qp_ex *verbs)
{
    Qp *qp = (Qp *)verbs;

    pthread_spin_lock(&qp->send.lock);
    qp->wqe = NULL;
    qp->error = 0;
    qp->first_index = qp->send.ring.index;
    qp->must_ring = false;
}

/* Only a word that is set must be read again: ringing is always right. */
static bool may_stay_quiet(Qp *qp)
{
    const Ring *ring = &qp->send.ring;

    qp->quiet_sends += ring_wrap(ring, ring->index - qp->first_index);
    return !qp->must_ring && qp->quiet_sends < PVRDMA_QUIET_SENDS &&
           ring_load(ring, PVRDMA_QP_QUIET_SENDS_OFFSET) &&
           ring_fence_and_load(ring, PVRDMA_QP_QUIET_SENDS_OFFSET);
}

/* Sends what the ring's index covers. */
static int finish(Qp *qp)
{
    int error = qp->error;

    if (ring_publish(&qp->send.ring) && !may_stay_quiet(qp)) {
        qp->quiet_sends = 0;
        ring_doorbell(qp->verbs.qp.context, PVRDMA_DOORBELL_QP,
                      qp->handle | PVRDMA_DOORBELL_QP_SEND);
    }
    ring_at_next_poll(qp->verbs.qp.send_cq, qp->quiet_sends);
    ring_at_next_poll(qp->verbs.qp.recv_cq, qp->quiet_sends);
    pthread_spin_unlock(&qp->send.lock);
    return error;
}

/*
 * With the stock provider, IBV_SEND_INLINE works for a registered buffer of any
 * size, as the device copies it at the doorbell. So it does here too.
 */
static void set_payload(Qp *qp, const struct ibv_send_wr *wr)
{
    bool is_inline = wr->send_flags & IBV_SEND_INLINE && can_be_inline(qp->wqe);
    uint64_t length = 0;

    for (int i = 0; is_inline && i < wr->num_sge; i++) {
        length += wr->sg_list[i].length;
    }
    if (!is_inline || length > qp->max_inline) {
        qp->wqe->send_flags |= is_inline ? PVRDMA_WQE_FLAG_INLINE : 0;
        qp->must_ring |= is_inline;
        set_sge_list(&qp->verbs.qp_ex, wr->num_sge, wr->sg_list);
        return;
    }
    for (int i = 0; i < wr->num_sge; i++) {
        add_inline(&qp->verbs.qp_ex, (void *)(uintptr_t)wr->sg_list[i].addr,
                   wr->sg_list[i].length);
    }
}

static void write_request(Qp *qp, const struct ibv_send_wr *wr)
{
    if (!begin(qp, wr->wr_id, wr->send_flags, wr->opcode,
               wr->opcode == IBV_WR_BIND_MW ? wr->bind_mw.rkey :
                                              wr->invalidate_rkey)) {
        return;
    }
    switch (wr->opcode) {
    case IBV_WR_BIND_MW:
        set_bind(qp, wr->bind_mw.mw, IBV_MW_TYPE_2, &wr->bind_mw.bind_info);
        return;
    case IBV_WR_LOCAL_INV:
        return;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
    case IBV_WR_RDMA_READ:
        set_remote(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
        break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        set_atomic(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
                   wr->wr.atomic.compare_add, wr->wr.atomic.swap);
        break;
    default:
        if (qp->verbs.qp.qp_type == IBV_QPT_UD) {
            set_ud_addr(&qp->verbs.qp_ex, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
                        wr->wr.ud.remote_qkey);
        }
    }
    set_payload(qp, wr);
}

/* The requests before a bad one are sent. */
static int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr,
                     struct ibv_send_wr **bad)
{
    Qp *qp = (Qp *)verbs;

    start(&qp->verbs.qp_ex);
    for (; wr && !qp->error; wr = wr->next) {
        uint32_t index = qp->send.ring.index;

        write_request(qp, wr);
        if (qp->error) {
            qp->send.ring.index = index;
            *bad = wr;
        }
    }
    return finish(qp);
}

/* A batch with an error sends nothing. */
static int complete(struct ibv_qp_ex *verbs)
{
    Qp *qp = (Qp *)verbs;

    if (qp->error) {
        ring_retract(&qp->send.ring);
    }
    return finish(qp);
}

static void abort_batch(struct ibv_qp_ex *verbs)
{
    ((Qp *)verbs)->error = ECANCELED;
    complete(verbs);
}

static int bind_type_1(struct ibv_qp *verbs, struct ibv_mw *window,
                       struct ibv_mw_bind *bind)
{
    uint32_t key = ibv_inc_rkey(window->rkey);
    Qp *qp = (Qp *)verbs;
    int error;

    start(&qp->verbs.qp_ex);
    if (begin(qp, bind->wr_id, bind->send_flags, IBV_WR_BIND_MW, key)) {
        set_bind(qp, window, IBV_MW_TYPE_1, &bind->bind_info);
    }
    require(qp, !(bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED),
            EINVAL);
    error = complete(&qp->verbs.qp_ex);
    window->rkey = error ? window->rkey : key;
    return error;
}

void send_add_verbs(struct verbs_context_ops *ops)
{
    ops->post_send = post_send;
    ops->bind_mw = bind_type_1;
}

static bool build(struct ibv_qp_ex *qp, unsigned opcode, uint32_t ex)
{
    return begin((Qp *)qp, qp->wr_id, qp->wr_flags, opcode, ex);
}

static void wr_send(struct ibv_qp_ex *qp)
{
    build(qp, IBV_WR_SEND, 0);
}

static void wr_send_imm(struct ibv_qp_ex *qp, uint32_t data)
{
    build(qp, IBV_WR_SEND_WITH_IMM, data);
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
    build(qp, IBV_WR_SEND_WITH_INV, rkey);
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
    build(qp, IBV_WR_LOCAL_INV, rkey);
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    if (build(qp, IBV_WR_RDMA_WRITE, 0)) {
        set_remote((Qp *)qp, rkey, address);
    }
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey,
                              uint64_t address, uint32_t data)
{
    if (build(qp, IBV_WR_RDMA_WRITE_WITH_IMM, data)) {
        set_remote((Qp *)qp, rkey, address);
    }
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    if (build(qp, IBV_WR_RDMA_READ, 0)) {
        set_remote((Qp *)qp, rkey, address);
    }
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey,
                              uint64_t address, uint64_t compare, uint64_t swap)
{
    if (build(qp, IBV_WR_ATOMIC_CMP_AND_SWP, 0)) {
        set_atomic((Qp *)qp, rkey, address, compare, swap);
    }
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey,
                                uint64_t address, uint64_t add)
{
    if (build(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, 0)) {
        set_atomic((Qp *)qp, rkey, address, add, 0);
    }
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *window,
                       uint32_t rkey, const struct ibv_mw_bind_info *info)
{
    if (build(qp, IBV_WR_BIND_MW, rkey)) {
        set_bind((Qp *)qp, window, IBV_MW_TYPE_2, info);
    }
}

static void set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address,
                    uint32_t length)
{
    set_sge_list(qp, 1, &(struct ibv_sge){ address, length, lkey });
}

static void set_inline_data_list(struct ibv_qp_ex *qp, size_t count,
                                 const struct ibv_data_buf *buffers)
{
    for (size_t i = 0; i < count; i++) {
        add_inline(qp, buffers[i].addr, buffers[i].length);
    }
}

void send_init_builders(struct ibv_qp_ex *qp)
{
    qp->wr_start = start;
    qp->wr_complete = complete;
    qp->wr_abort = abort_batch;
    qp->wr_send = wr_send;
    qp->wr_send_imm = wr_send_imm;
    qp->wr_send_inv = wr_send_inv;
    qp->wr_local_inv = wr_local_inv;
    qp->wr_rdma_write = wr_rdma_write;
    qp->wr_rdma_write_imm = wr_rdma_write_imm;
    qp->wr_rdma_read = wr_rdma_read;
    qp->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
    qp->wr_atomic_fetch_add = wr_atomic_fetch_add;
    qp->wr_bind_mw = wr_bind_mw;
    qp->wr_set_ud_addr = set_ud_addr;
    qp->wr_set_sge = set_sge;
    qp->wr_set_sge_list = set_sge_list;
    qp->wr_set_inline_data = add_inline;
    qp->wr_set_inline_data_list = set_inline_data_list;
}
