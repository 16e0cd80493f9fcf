/*
 * Carrying out the strict adapter's requests, with the statuses and events of
 * IBA 9.9. A request runs whole, in the thread that made it possible. The
 * model's own thread only ends those whose peer never answers.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <netinet/in.h>

#include "strict_internal.h"

#define GRH_BYTES 40
#define ATOMIC_BYTES 8
#define RETRY_FOREVER 7
#define TICK_US 5000
/* Not statuses: the request has to wait. */
#define NO_ANSWER (-1)
#define NOT_READY (-2)

static GQueue waiting; /* of StrictQp */
static GCond has_waiting;

static uint64_t length_of(const StrictSgList *list)
{
    uint64_t length = 0;

    for (int i = 0; i < list->count; i++) {
        length += list->sge[i].length;
    }
    return length;
}

/* Copies between the start of the list and `bytes`. With NULL, only checks. */
static bool copy(struct ibv_pd *pd, const StrictSgList *list, uint8_t *bytes,
                 uint64_t length, int access)
{
    for (const struct ibv_sge *sge = list->sge; length; sge++) {
        uint8_t *memory = strict_access(pd, NULL, *sge, access);
        uint32_t part = MIN(length, sge->length);

        if (!memory) {
            return false;
        }
        if (bytes) {
            memmove(access ? memory : bytes, access ? bytes : memory, part);
            bytes += part;
        }
        length -= part;
    }
    return true;
}

static bool place(const StrictQp *qp, struct ibv_pd *pd,
                  const StrictSgList *list, uint8_t *bytes, uint64_t length,
                  StrictCqe *cqe)
{
    if (!qp->scatters || length > sizeof(cqe->payload)) {
        return copy(pd, list, bytes, length, IBV_ACCESS_LOCAL_WRITE);
    }
    if (length) {
        memcpy(cqe->payload, bytes, length);
    }
    cqe->payload_bytes = length;
    cqe->list = *list;
    return true;
}

static GQueue *recvs_of(StrictQp *qp)
{
    return qp->base.srq ? &((StrictSrq *)qp->base.srq)->recvs : &qp->recvs;
}

/* Completes the oldest receive, of which cqe has all but the id and status. */
static enum ibv_wc_status receive(StrictQp *qp, const struct ibv_send_wr *wr,
                                  uint8_t *bytes, uint64_t length,
                                  StrictCqe *cqe)
{
    g_autofree StrictRecv *recv = g_queue_pop_head(recvs_of(qp));

    cqe->qp = qp;
    cqe->wc.wr_id = recv->id;
    cqe->wc.imm_data = wr->imm_data; /* or the key */
    if (length > length_of(&recv->list)) {
        cqe->wc.status = IBV_WC_LOC_LEN_ERR;
    } else if (!place(qp, qp->base.srq ? qp->base.srq->pd : qp->base.pd,
                      &recv->list, bytes, length, cqe)) {
        cqe->wc.status = IBV_WC_LOC_PROT_ERR;
    } else if (wr->opcode == IBV_WR_SEND_WITH_INV) {
        cqe->wc.wc_flags |= IBV_WC_WITH_INV;
        cqe->wc.status = strict_invalidate(qp, wr->invalidate_rkey) ?
                             IBV_WC_SUCCESS :
                             IBV_WC_LOC_ACCESS_ERR;
    } else if (wr->opcode != IBV_WR_SEND) {
        cqe->wc.wc_flags |= IBV_WC_WITH_IMM;
    }
    strict_cq_push(qp->base.recv_cq, cqe);
    return cqe->wc.status;
}

static void write_header(uint8_t *header, const StrictPath *path)
{
    const struct ibv_global_route *grh = &path->attr.grh;
    uint32_t first =
        GUINT32_TO_BE(6U << 28 | grh->traffic_class << 20 | grh->flow_label);

    if (rdma_gid_is_ipv4(&path->sgid)) {
        header[20] = 0x45;
        header[21] = grh->traffic_class;
        memcpy(header + 32, path->sgid.raw + RDMA_GID_IPV4_OFFSET, 4);
        memcpy(header + 36, grh->dgid.raw + RDMA_GID_IPV4_OFFSET, 4);
    } else {
        memcpy(header, &first, sizeof(first));
        header[6] = IPPROTO_UDP;
        header[7] = grh->hop_limit;
        memcpy(header + 8, &path->sgid, sizeof(path->sgid));
        memcpy(header + 24, &grh->dgid, sizeof(grh->dgid));
    }
}

static bool can_receive(const StrictQp *qp, enum ibv_qp_type type)
{
    return qp && qp->base.qp_type == type && qp->attr.qp_state >= IBV_QPS_RTR &&
           qp->attr.qp_state != IBV_QPS_ERR;
}

static int send_datagram(StrictQp *qp, const StrictSend *send)
{
    StrictQp *peer = strict_find_qp(send->wr.wr.ud.remote_qpn);
    uint64_t length = length_of(&send->list);
    g_autofree uint8_t *bytes = g_malloc0(GRH_BYTES + length);

    write_header(bytes, &send->path);
    copy(qp->base.pd, &send->list, bytes + GRH_BYTES, length, 0);
    if (strict_path_arrives(&send->path) && can_receive(peer, IBV_QPT_UD) &&
        peer->attr.qkey == send->wr.wr.ud.remote_qkey && recvs_of(peer)->head &&
        receive(peer, &send->wr, bytes, GRH_BYTES + length,
                &(StrictCqe){ .wc = { .opcode = IBV_WC_RECV,
                                      .byte_len = GRH_BYTES + length,
                                      .src_qp = qp->base.qp_num,
                                      .wc_flags = IBV_WC_GRH } })) {
        strict_fail_qp(peer);
    }
    return IBV_WC_SUCCESS;
}

static int send_message(StrictQp *qp, StrictQp *peer, const StrictSend *send)
{
    static const enum ibv_wc_status answers[] = {
        [IBV_WC_LOC_LEN_ERR] = IBV_WC_REM_INV_REQ_ERR,
        [IBV_WC_LOC_PROT_ERR] = IBV_WC_REM_OP_ERR,
        [IBV_WC_LOC_ACCESS_ERR] = IBV_WC_REM_ACCESS_ERR,
    };
    uint64_t length = length_of(&send->list);
    g_autofree uint8_t *bytes = g_malloc(length);

    copy(qp->base.pd, &send->list, bytes, length, 0);
    return answers[receive(
        peer, &send->wr, bytes, length,
        &(StrictCqe){ .wc = { .opcode = IBV_WC_RECV, .byte_len = length } })];
}

static bool is_atomic(const struct ibv_send_wr *wr)
{
    return wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
           wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static void do_atomic(StrictQp *qp, const StrictSend *send, uint8_t *memory,
                      StrictCqe *cqe)
{
    const struct ibv_send_wr *wr = &send->wr;
    StrictSgList list = { 1, { send->list.sge[0] } };
    uint64_t *word = (uint64_t *)memory, original = *word;

    if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        *word += wr->wr.atomic.compare_add;
    } else if (original == wr->wr.atomic.compare_add) {
        *word = wr->wr.atomic.swap;
    }
    /* Providers give the first SGE eight bytes, whatever its length. */
    list.sge[0].length = ATOMIC_BYTES;
    place(qp, qp->base.pd, &list, (uint8_t *)&original, ATOMIC_BYTES, cqe);
}

static int access_remote(StrictQp *qp, StrictQp *peer, const StrictSend *send,
                         StrictCqe *cqe)
{
    const struct ibv_send_wr *wr = &send->wr;
    int access = is_atomic(wr)                  ? IBV_ACCESS_REMOTE_ATOMIC :
                 wr->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ :
                                                  IBV_ACCESS_REMOTE_WRITE;
    struct ibv_sge range = {
        wr->wr.rdma.remote_addr,
        is_atomic(wr) ? ATOMIC_BYTES : length_of(&send->list),
        is_atomic(wr) ? wr->wr.atomic.rkey : wr->wr.rdma.rkey
    };
    uint8_t *memory = strict_access(peer->base.pd, peer, range, access);
    StrictEvents *events = strict_events_of(peer->base.context);

    if (!(peer->attr.qp_access_flags & access) ||
        (is_atomic(wr) && range.addr % ATOMIC_BYTES)) {
        strict_events_add(events, IBV_EVENT_QP_REQ_ERR, peer);
        return IBV_WC_REM_INV_REQ_ERR;
    }
    if (!memory && range.length) {
        strict_events_add(events, IBV_EVENT_QP_ACCESS_ERR, peer);
        return IBV_WC_REM_ACCESS_ERR;
    }
    if (is_atomic(wr)) {
        do_atomic(qp, send, memory, cqe);
    } else if (wr->opcode == IBV_WR_RDMA_READ) {
        place(qp, qp->base.pd, &send->list, memory, range.length, cqe);
    } else {
        copy(qp->base.pd, &send->list, memory, range.length, 0);
    }
    if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
        receive(peer, wr, NULL, 0,
                &(StrictCqe){ .wc = { .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
                                      .byte_len = range.length } });
    }
    return IBV_WC_SUCCESS;
}

/* Returns a status, or why it has to wait. *peer: the QP that answered. */
static int execute(StrictQp *qp, const StrictSend *send, StrictQp **peer,
                   StrictCqe *cqe)
{
    enum ibv_wr_opcode opcode = send->wr.opcode;
    bool fetches = opcode == IBV_WR_RDMA_READ || is_atomic(&send->wr);
    bool message = !fetches && opcode != IBV_WR_RDMA_WRITE &&
                   opcode != IBV_WR_RDMA_WRITE_WITH_IMM;
    StrictQp *other = strict_find_qp(qp->attr.dest_qp_num);

    if (opcode == IBV_WR_BIND_MW || opcode == IBV_WR_LOCAL_INV) {
        return (opcode == IBV_WR_BIND_MW ?
                    strict_bind(qp, send) :
                    strict_invalidate(qp, send->wr.invalidate_rkey)) ?
                   IBV_WC_SUCCESS :
                   IBV_WC_MW_BIND_ERR;
    }
    if (!copy(qp->base.pd, &send->list, NULL, length_of(&send->list),
              fetches ? IBV_ACCESS_LOCAL_WRITE : 0)) {
        return IBV_WC_LOC_PROT_ERR;
    }
    strict_totals.service_level = send->path.attr.sl;
    if (qp->base.qp_type == IBV_QPT_UD) {
        return send_datagram(qp, send);
    }
    if (!strict_path_arrives(&qp->path) || !can_receive(other, IBV_QPT_RC) ||
        other->attr.dest_qp_num != qp->base.qp_num) {
        return NO_ANSWER;
    }
    if (other->attr.qp_state == IBV_QPS_RTR && !other->established) {
        other->established = true;
        strict_events_add(strict_events_of(other->base.context),
                          IBV_EVENT_COMM_EST, other);
    }
    if ((message || opcode == IBV_WR_RDMA_WRITE_WITH_IMM) &&
        !recvs_of(other)->head) {
        return NOT_READY;
    }
    *peer = other;
    return message ? send_message(qp, other, send) :
                     access_remote(qp, other, send, cqe);
}

void strict_stop_waiting(StrictQp *qp)
{
    if (qp->give_up_us) {
        g_queue_remove(&waiting, qp);
        qp->give_up_us = 0;
    }
}

void strict_complete_send(StrictQp *qp, StrictCqe *cqe)
{
    g_autofree StrictSend *send = g_queue_pop_head(&qp->sends);

    strict_stop_waiting(qp);
    qp->unsignalled++;
    if (cqe->wc.status || cqe->payload_bytes ||
        send->wr.send_flags & IBV_SEND_SIGNALED) {
        cqe->wc.wr_id = send->wr.wr_id;
        cqe->qp = qp;
        cqe->sends = qp->unsignalled;
        qp->unsignalled = 0;
        strict_cq_push(qp->base.send_cq, cqe);
    }
}

static void *tick(void *unused G_GNUC_UNUSED)
{
    g_mutex_lock(&strict_lock);
    for (;;) {
        while (!waiting.head) {
            g_cond_wait(&has_waiting, &strict_lock);
        }
        g_mutex_unlock(&strict_lock);
        g_usleep(TICK_US);
        g_mutex_lock(&strict_lock);
        strict_run_waiting();
    }
    return NULL;
}

/* Returns false once the QP's retries would have run out. */
static bool keep_waiting(StrictQp *qp, int reason)
{
    static GThread *ticker;
    int64_t now = g_get_monotonic_time();

    if (!qp->give_up_us) {
        qp->give_up_us =
            now + (4LL << qp->attr.timeout) * (qp->attr.retry_cnt + 1);
        g_queue_push_tail(&waiting, qp);
        ticker = ticker ?: g_thread_new("strict-adapter", tick, NULL);
        g_cond_signal(&has_waiting);
    }
    if (reason == NOT_READY) {
        return qp->attr.rnr_retry == RETRY_FOREVER ||
               (qp->attr.rnr_retry && now < qp->give_up_us);
    }
    return !qp->attr.timeout || now < qp->give_up_us;
}

void strict_run(StrictQp *qp)
{
    while (qp->sends.head) {
        StrictCqe cqe = { 0 };
        StrictQp *peer = NULL;
        int status = execute(qp, qp->sends.head->data, &peer, &cqe);

        if (status < 0 && keep_waiting(qp, status)) {
            return;
        }
        cqe.wc.status = status == NO_ANSWER ? IBV_WC_RETRY_EXC_ERR :
                        status == NOT_READY ? IBV_WC_RNR_RETRY_EXC_ERR :
                                              status;
        strict_complete_send(qp, &cqe);
        if (status) {
            strict_fail_qp(qp);
        }
        if (status && peer) {
            strict_fail_qp(peer);
        }
    }
}

void strict_run_waiting(void)
{
    g_autoptr(GList) all = g_list_copy(waiting.head);

    for (GList *each = all; each; each = each->next) {
        strict_run(each->data);
    }
}
