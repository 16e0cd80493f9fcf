/*
 * The transport in saved state.
 *
 * As little as possible is saved, and the rest is worked out again, so that no
 * stream can break the rules between the parts.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_saved.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/soft/rc/rc_path.h"
#include "hw/rdma/util/rdma_state_stream.h"
#include "soft_route.h"

#define MAX_PACKETS (RDMA_MAX_MESSAGE_BYTES / RDMA_MIN_MTU)

/* Returns a sequence number with the same PSN. */
static uint64_t serialize_psn(RdmaStateStream *stream, uint64_t sequence)
{
    uint32_t psn = sequence & RDMA_PSN_MASK;

    RDMA_STATE_FIELD(stream, psn, RDMA_PSN_MASK);
    return stream->saved ? sequence : roce_first_sequence(psn);
}

/* A timer for a stalled netdev is not saved, since the stall is not. */
static void serialize_timer(RdmaDevice *dev, RdmaTimer *timer, bool in_flight,
                            RdmaStateStream *stream)
{
    int64_t now = dev->host_ops->now_ns(dev->host);
    int64_t ns_left = rdma_timer_is_running(timer) && in_flight ?
                          MAX(timer->deadline - now, 1) :
                          0;

    if (RDMA_STATE_FIELD(stream, ns_left, SOFT_LONGEST_TIMER_NS) &&
        !stream->saved) {
        rdma_timer_start(&dev->timers, timer, ns_left);
    }
}

/* Returns the sequence number after the last request that has started. */
static uint64_t serialize_sequences(const RdmaQp *qp, uint64_t first,
                                    RdmaStateStream *stream)
{
    bool may_start = true;

    for (RdmaSendWr *wr = qp->oldest_send; wr; wr = wr->next) {
        RdmaSequence *sequence = &wr->sequence;
        bool local = rdma_opcode_is_local(wr->opcode);
        bool numbered = sequence->count;

        may_start = RDMA_STATE_FIELD(stream, sequence->started, may_start);
        RDMA_STATE_FIELD(stream, numbered, sequence->started && !local);
        rdma_state_check(stream,
                         numbered ? wr->data.length <= RDMA_MAX_MESSAGE_BYTES :
                                    !sequence->started || local ||
                                        wr->status != RDMA_STATUS_OK,
                         "packet count");
        if (stream->version < 2) {
            sequence->per_request = SOFT_READ_PACKETS;
        } else if (numbered) {
            rdma_state_check(stream,
                             RDMA_STATE_FIELD(stream, sequence->per_request,
                                              SOFT_READ_PACKETS),
                             "request size");
        }
        if (rdma_state_is_loading(stream) && sequence->started) {
            sequence->first = first;
            sequence->count =
                numbered ? roce_packet_count(wr->data.length, qp->attr.mtu) : 0;
        }
        first += sequence->count;
    }
    return first;
}

/* The READ and atomic requests that have gone, and are not fully answered. */
static uint32_t count_pending_rd_atomic(const SoftQp *sqp)
{
    const SoftRequester *req = &sqp->requester;
    uint32_t awaited = 0;

    for (const RdmaSendWr *wr = sqp->qp->oldest_send; wr; wr = wr->next) {
        uint64_t first = wr->sequence.first;

        for (uint64_t at = MAX(first, req->unacked);
             rdma_soft_is_rd_atomic(wr) &&
             at < MIN(first + wr->sequence.count, req->unsent);
             at = first + rdma_soft_read_end(wr, at - first)) {
            awaited++;
        }
    }
    return awaited;
}

static void serialize_requester(SoftQp *sqp, RdmaStateStream *stream)
{
    SoftRequester *req = &sqp->requester;
    const RdmaSendWr *oldest = sqp->qp->oldest_send;
    bool started = oldest && oldest->sequence.started;
    uint64_t first =
        serialize_psn(stream, started ? oldest->sequence.first : req->unacked);
    uint64_t acknowledged = req->unacked - first;
    uint64_t in_flight = req->unsent - req->unacked;

    req->unassigned = serialize_sequences(sqp->qp, first, stream);
    RDMA_STATE_FIELD(stream, acknowledged,
                     oldest ? MAX(oldest->sequence.count, 1) - 1 : 0);
    req->unacked = first + acknowledged;
    RDMA_STATE_FIELD(stream, in_flight,
                     MIN(req->unassigned - req->unacked, SOFT_MAX_IN_FLIGHT));
    req->unsent = req->unacked + in_flight;
    RDMA_STATE_FIELD(stream, req->window, SOFT_MAX_WINDOW);
    RDMA_STATE_FIELD(stream, req->retries, UINT8_MAX);
    RDMA_STATE_FIELD(stream, req->rnr_retries, UINT8_MAX);
    RDMA_STATE_FIELD(stream, req->rnr_waiting, in_flight > 0);
    serialize_timer(sqp->qp->dev, &req->timer, in_flight, stream);
    rdma_state_check(stream,
                     req->window >= SOFT_MIN_WINDOW &&
                         (rdma_timer_is_running(&req->timer) ?
                              in_flight :
                              !req->rnr_waiting),
                     "window or timer");
    /* The packets that were in flight have been lost. */
    if (rdma_state_is_loading(stream)) {
        req->next = req->unacked;
        req->current = sqp->qp->oldest_send;
        req->pending_rd_atomic = count_pending_rd_atomic(sqp);
    }
}

static void serialize_reply(const SoftQp *sqp, SoftReply *reply,
                            RdmaStateStream *stream)
{
    int64_t behind = sqp->responder.expected - reply->first;

    /* Modulo 2^64: a failure can move `expected` back before a reply. */
    RDMA_STATE_FIELD(stream, behind, UINT64_MAX);
    reply->first = sqp->responder.expected - behind;
    RDMA_STATE_FIELD(stream, reply->atomic, true);
    RDMA_STATE_FIELD(stream, reply->count, reply->atomic ? 1 : MAX_PACKETS);
    RDMA_STATE_FIELD(stream, reply->end, reply->count);
    RDMA_STATE_FIELD(stream, reply->next, reply->end);
    RDMA_STATE_FIELD(stream, reply->from, reply->next);
    RDMA_STATE_FIELD(stream, reply->msn, UINT32_MAX);
    RDMA_STATE_FIELD(stream, reply->rkey, UINT32_MAX);
    RDMA_STATE_FIELD(stream, reply->length,
                     reply->atomic ? 0 : RDMA_MAX_MESSAGE_BYTES);
    RDMA_STATE_FIELD(stream, reply->answered, true);
    RDMA_STATE_FIELD(stream, reply->addr_or_original, UINT64_MAX);
    rdma_state_check(stream,
                     reply->end - reply->from ==
                         roce_packet_count(reply->length, sqp->qp->attr.mtu),
                     "saved reply");
}

static void serialize_replies(SoftQp *sqp, RdmaStateStream *stream)
{
    SoftResponder *resp = &sqp->responder;
    uint64_t kept = MIN(resp->reply_count, resp->reply_slots);
    uint64_t oldest = resp->reply_count - kept;
    uint64_t finished = resp->reply_cursor - oldest;

    RDMA_STATE_FIELD(stream, resp->reply_slots, UINT8_MAX);
    RDMA_STATE_FIELD(stream, kept, resp->reply_slots);
    RDMA_STATE_FIELD(stream, finished, kept);
    if (!resp->reply_slots) {
        return;
    }
    if (!stream->saved) {
        resp->replies = RDMA_NEW(sqp->qp->dev, SoftReply, resp->reply_slots);
        rdma_state_check_allocation(stream, resp->replies);
        resp->reply_count = kept;
        resp->reply_cursor = finished;
    }
    for (uint64_t i = oldest; i < oldest + kept && !stream->error; i++) {
        serialize_reply(sqp, &resp->replies[i % resp->reply_slots], stream);
    }
}

static bool responder_is_valid(const SoftQp *sqp)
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

static void serialize_responder(SoftQp *sqp, RdmaStateStream *stream)
{
    SoftResponder *resp = &sqp->responder;
    bool ack_due = resp->ack_due || resp->ack_delayed;

    resp->expected = serialize_psn(stream, resp->expected);
    RDMA_STATE_FIELD(stream, resp->ack_psn, RDMA_PSN_MASK);
    RDMA_STATE_FIELD(stream, resp->msn, UINT32_MAX);
    RDMA_STATE_FIELD(stream, resp->in_message, true);
    RDMA_STATE_FIELD(stream, resp->kind, ROCE_FETCH_ADD);
    RDMA_STATE_FIELD(stream, resp->received,
                     resp->in_message ? RDMA_MAX_MESSAGE_BYTES : 0);
    RDMA_STATE_FIELD(stream, resp->write_addr, UINT64_MAX);
    RDMA_STATE_FIELD(stream, resp->write_rkey, UINT32_MAX);
    RDMA_STATE_FIELD(stream, resp->write_length, UINT32_MAX);
    serialize_replies(sqp, stream);
    if (RDMA_STATE_FIELD(stream, ack_due, true) && !stream->saved) {
        resp->ack_due = true;
    }
    RDMA_STATE_FIELD(stream, resp->nak_due, ROCE_NAK_OPERATION);
    RDMA_STATE_FIELD(stream, resp->nak_sent, true);
    RDMA_STATE_FIELD(stream, resp->failing, true);
    RDMA_STATE_FIELD(stream, resp->failure_status, RDMA_STATUS_LOCAL_ACCESS);
    rdma_state_check(stream, responder_is_valid(sqp), "responder state");
}

/* The only fetched request is one that waits for its link. */
static void serialize_unreliable(SoftQp *sqp, RdmaStateStream *stream)
{
    SoftRequester *req = &sqp->requester;
    RdmaSendWr *oldest = sqp->qp->oldest_send;

    req->next = serialize_psn(stream, req->next);
    if (rdma_state_check(stream, !oldest || !oldest->next, "datagrams")) {
        req->current = oldest;
    }
    if (stream->version >= 4) {
        RDMA_STATE_FIELD(stream, req->progress,
                         !oldest ? 0 :
                         sqp->qp->type == RDMA_QP_UC ?
                                   MAX(oldest->data.length, 1) - 1 :
                                   RDMA_QPN_MASK);
    }
}

static void serialize_uc_message(SoftQp *sqp, RdmaStateStream *stream)
{
    SoftResponder *resp = &sqp->responder;
    bool is_write = resp->kind == ROCE_UC_WRITE;

    if (!RDMA_STATE_FIELD(stream, resp->in_message, true)) {
        return;
    }
    resp->expected = serialize_psn(stream, resp->expected);
    resp->kind =
        RDMA_STATE_FIELD(stream, is_write, true) ? ROCE_UC_WRITE : ROCE_UC_SEND;
    RDMA_STATE_FIELD(stream, resp->write_addr, UINT64_MAX);
    RDMA_STATE_FIELD(stream, resp->write_rkey, UINT32_MAX);
    RDMA_STATE_FIELD(stream, resp->write_length, UINT32_MAX);
    RDMA_STATE_FIELD(stream, resp->received,
                     is_write ? resp->write_length : RDMA_MAX_MESSAGE_BYTES);
}

void rdma_soft_serialize_qp(RdmaQp *qp, RdmaStateStream *stream)
{
    SoftQp *sqp = qp->backend;

    if (qp->type == RDMA_QP_UC) {
        serialize_uc_message(sqp, stream);
    }
    if (qp->type != RDMA_QP_RC) {
        serialize_unreliable(sqp, stream);
        return;
    }
    if (rdma_state_is_loading(stream) &&
        !rdma_state_check_allocation(
            stream, rdma_soft_join_path(rdma_soft_of(qp->dev)->paths, sqp,
                                        &qp->attr.route.dgid))) {
        return;
    }
    serialize_requester(sqp, stream);
    serialize_responder(sqp, stream);
    /* The peer would take new data for duplicates, and acknowledge it. */
    if (stream->rolling_back && !stream->error &&
        !rdma_soft_is_loopback(rdma_soft_of(qp->dev), &qp->attr.route)) {
        rdma_qp_abort(qp);
    }
}

void rdma_soft_serialize(RdmaBackend *backend, RdmaStateStream *stream)
{
    SoftBackend *soft = (SoftBackend *)backend;
    uint32_t last_qpn = soft->last_qpn;

    RDMA_STATE_FIELD(stream, last_qpn, RDMA_QPN_MASK - 1);
    /* Numbers count on after a rollback, so old packets find no new QP. */
    soft->last_qpn = MAX(last_qpn, soft->last_qpn);
    rdma_soft_serialize_interfaces(&soft->eth.interfaces, stream);
}
