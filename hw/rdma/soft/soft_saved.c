/*
 * The transport in saved state. As little as possible is saved, and the rest is
 * worked out again, so that no stream can break the rules between the parts.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/rdma_archive.h"
#include "soft_internal.h"

#define MAX_PACKETS (RDMA_MAX_MESSAGE_BYTES / RDMA_MIN_MTU)

/* Returns a sequence number with the same PSN. */
static uint64_t archive_psn(RdmaArchive *ar, uint64_t sequence)
{
    uint32_t psn = sequence & RDMA_PSN_MASK;

    RDMA_ARCHIVE(ar, psn, RDMA_PSN_MASK);
    return ar->saved ? sequence : roce_first_sequence(psn);
}

static void archive_timer(RdmaDevice *dev, RdmaTimer *timer, RdmaArchive *ar)
{
    int64_t now = dev->host_ops->now_ns(dev->host);
    int64_t ns_left =
        rdma_timer_is_running(timer) ? MAX(timer->deadline - now, 1) : 0;

    if (RDMA_ARCHIVE(ar, ns_left, SOFT_LONGEST_TIMER_NS) && !ar->saved) {
        rdma_timer_start(dev, timer, ns_left);
    }
}

/* Returns the sequence number after the last request that has started. */
static uint64_t archive_sequences(const RdmaQp *qp, uint64_t first,
                                  RdmaArchive *ar)
{
    bool may_start = true;

    for (RdmaSendWr *wr = qp->oldest_send; wr; wr = wr->next) {
        RdmaSequence *sequence = &wr->sequence;
        bool local = wr->opcode >= RDMA_OP_FAST_REG;
        bool numbered = sequence->count;

        may_start = RDMA_ARCHIVE(ar, sequence->started, may_start);
        RDMA_ARCHIVE(ar, numbered, sequence->started && !local);
        rdma_archive_check(ar,
                           numbered ?
                               wr->data.length <= RDMA_MAX_MESSAGE_BYTES :
                               !sequence->started || local ||
                                   wr->status != RDMA_STATUS_OK,
                           "packet count");
        if (rdma_archive_is_loading(ar) && sequence->started) {
            sequence->first = first;
            sequence->count =
                numbered ? roce_packet_count(wr->data.length, qp->attr.mtu) : 0;
        }
        first += sequence->count;
    }
    return first;
}

/* The READ and atomic requests that have gone, and are not fully answered. */
static uint32_t count_awaited(const SoftQp *sqp)
{
    const SoftRequester *req = &sqp->requester;
    uint32_t awaited = 0;

    for (const RdmaSendWr *wr = sqp->qp->oldest_send; wr; wr = wr->next) {
        uint64_t first = wr->sequence.first;

        for (uint64_t at = MAX(first, req->unacked);
             rdma_soft_awaits_reply(wr) &&
             at < MIN(first + wr->sequence.count, req->unsent);
             at = first + rdma_soft_read_end(wr, at - first)) {
            awaited++;
        }
    }
    return awaited;
}

static void archive_requester(SoftQp *sqp, RdmaArchive *ar)
{
    SoftRequester *req = &sqp->requester;
    const RdmaSendWr *oldest = sqp->qp->oldest_send;
    bool started = oldest && oldest->sequence.started;
    uint64_t first =
        archive_psn(ar, started ? oldest->sequence.first : req->unacked);
    uint64_t acknowledged = req->unacked - first;
    uint64_t in_flight = req->unsent - req->unacked;

    req->unassigned = archive_sequences(sqp->qp, first, ar);
    RDMA_ARCHIVE(ar, acknowledged,
                 oldest ? MAX(oldest->sequence.count, 1) - 1 : 0);
    req->unacked = first + acknowledged;
    RDMA_ARCHIVE(ar, in_flight,
                 MIN(req->unassigned - req->unacked, SOFT_MAX_IN_FLIGHT));
    req->unsent = req->unacked + in_flight;
    RDMA_ARCHIVE(ar, req->window, SOFT_MAX_WINDOW);
    RDMA_ARCHIVE(ar, req->retries, UINT8_MAX);
    RDMA_ARCHIVE(ar, req->rnr_retries, UINT8_MAX);
    RDMA_ARCHIVE(ar, req->rnr_waiting, in_flight > 0);
    archive_timer(sqp->qp->dev, &req->timer, ar);
    rdma_archive_check(ar,
                       req->window >= SOFT_MIN_WINDOW &&
                           (rdma_timer_is_running(&req->timer) ?
                                in_flight :
                                !req->rnr_waiting),
                       "window or timer");
    /* Whatever was on its way has been lost. */
    if (rdma_archive_is_loading(ar)) {
        req->next = req->unacked;
        req->current = sqp->qp->oldest_send;
        req->awaited_replies = count_awaited(sqp);
    }
}

static void archive_reply(const SoftQp *sqp, SoftReply *reply, RdmaArchive *ar)
{
    int64_t behind = sqp->responder.expected - reply->first;

    /* Modulo 2^64: a failure can move `expected` back before a reply. */
    RDMA_ARCHIVE(ar, behind, UINT64_MAX);
    reply->first = sqp->responder.expected - behind;
    RDMA_ARCHIVE(ar, reply->atomic, true);
    RDMA_ARCHIVE(ar, reply->count, reply->atomic ? 1 : MAX_PACKETS);
    RDMA_ARCHIVE(ar, reply->end, reply->count);
    RDMA_ARCHIVE(ar, reply->next, reply->end);
    RDMA_ARCHIVE(ar, reply->from, reply->next);
    RDMA_ARCHIVE(ar, reply->msn, UINT32_MAX);
    RDMA_ARCHIVE(ar, reply->rkey, UINT32_MAX);
    RDMA_ARCHIVE(ar, reply->length, reply->atomic ? 0 : RDMA_MAX_MESSAGE_BYTES);
    RDMA_ARCHIVE(ar, reply->answered, true);
    RDMA_ARCHIVE(ar, reply->addr_or_original, UINT64_MAX);
    rdma_archive_check(ar,
                       reply->end - reply->from ==
                           roce_packet_count(reply->length, sqp->qp->attr.mtu),
                       "saved reply");
}

static void archive_replies(SoftQp *sqp, RdmaArchive *ar)
{
    SoftResponder *resp = &sqp->responder;
    uint64_t kept = MIN(resp->reply_count, resp->reply_slots);
    uint64_t oldest = resp->reply_count - kept;
    uint64_t finished = resp->reply_cursor - oldest;

    RDMA_ARCHIVE(ar, resp->reply_slots, UINT8_MAX);
    RDMA_ARCHIVE(ar, kept, resp->reply_slots);
    RDMA_ARCHIVE(ar, finished, kept);
    if (!resp->reply_slots) {
        return;
    }
    if (!ar->saved) {
        resp->replies = RDMA_NEW(sqp->qp->dev, SoftReply, resp->reply_slots);
        rdma_archive_got_memory(ar, resp->replies);
        resp->reply_count = kept;
        resp->reply_cursor = finished;
    }
    for (uint64_t i = oldest; i < oldest + kept && !ar->error; i++) {
        archive_reply(sqp, &resp->replies[i % resp->reply_slots], ar);
    }
}

static bool responder_is_possible(const SoftQp *sqp)
{
    const SoftResponder *resp = &sqp->responder;
    uint8_t type = resp->nak_due & ROCE_SYNDROME_TYPE;

    if (resp->in_message && resp->kind != ROCE_SEND &&
        (resp->kind != ROCE_WRITE || resp->received >= resp->write_length)) {
        return false;
    }
    if (resp->failing) {
        return resp->nak_due > ROCE_NAK_SEQUENCE &&
               (resp->failure_status == RDMA_STATUS_OK || sqp->qp->has_recv);
    }
    return !resp->nak_due || type == ROCE_TYPE_RNR ||
           resp->nak_due == ROCE_NAK_SEQUENCE;
}

static void archive_responder(SoftQp *sqp, RdmaArchive *ar)
{
    SoftResponder *resp = &sqp->responder;
    bool ack_due = resp->ack_due || resp->ack_owed;

    resp->expected = archive_psn(ar, resp->expected);
    RDMA_ARCHIVE(ar, resp->ack_psn, RDMA_PSN_MASK);
    RDMA_ARCHIVE(ar, resp->msn, UINT32_MAX);
    RDMA_ARCHIVE(ar, resp->in_message, true);
    RDMA_ARCHIVE(ar, resp->kind, ROCE_FETCH_ADD);
    RDMA_ARCHIVE(ar, resp->received,
                 resp->in_message ? RDMA_MAX_MESSAGE_BYTES : 0);
    RDMA_ARCHIVE(ar, resp->write_addr, UINT64_MAX);
    RDMA_ARCHIVE(ar, resp->write_rkey, UINT32_MAX);
    RDMA_ARCHIVE(ar, resp->write_length, UINT32_MAX);
    archive_replies(sqp, ar);
    if (RDMA_ARCHIVE(ar, ack_due, true) && !ar->saved) {
        resp->ack_due = true;
    }
    RDMA_ARCHIVE(ar, resp->nak_due, ROCE_NAK_OPERATION);
    RDMA_ARCHIVE(ar, resp->nak_sent, true);
    RDMA_ARCHIVE(ar, resp->failing, true);
    RDMA_ARCHIVE(ar, resp->failure_status, RDMA_STATUS_LOCAL_ACCESS);
    rdma_archive_check(ar, responder_is_possible(sqp), "responder state");
}

/* The only fetched datagram is one that waits for its lane. */
static void archive_datagrams(SoftQp *sqp, RdmaArchive *ar)
{
    SoftRequester *req = &sqp->requester;
    RdmaSendWr *oldest = sqp->qp->oldest_send;

    req->next = archive_psn(ar, req->next);
    if (rdma_archive_check(ar, !oldest || !oldest->next, "datagrams")) {
        req->current = oldest;
    }
}

void rdma_soft_archive_qp(RdmaQp *qp, RdmaArchive *ar)
{
    SoftQp *sqp = qp->backend;

    if (qp->type != RDMA_QP_RC) {
        archive_datagrams(sqp, ar);
        return;
    }
    archive_requester(sqp, ar);
    archive_responder(sqp, ar);
    /* The peer would take new data for duplicates, and acknowledge it. */
    if (ar->rolling_back && !ar->error &&
        !rdma_soft_is_loopback(qp->dev, &qp->attr.route)) {
        rdma_qp_cut_off(qp);
    }
}

void rdma_soft_archive(RdmaBackend *backend, RdmaArchive *ar)
{
    SoftBackend *soft = (SoftBackend *)backend;
    uint32_t last_qpn = soft->last_qpn;

    RDMA_ARCHIVE(ar, last_qpn, RDMA_QPN_MASK - 1);
    /* Going back in time, it counts on, so that old packets find no new QP. */
    soft->last_qpn = MAX(last_qpn, soft->last_qpn);
}
