/*
 * The soft backend's objects: keys, QP numbers and each QP's transport state.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_backend.h"

#include "soft_internal.h"

#define LOWEST_QPN 0x11
#define MULTICAST_QPN RDMA_QPN_MASK

static SoftBackend *to_soft(RdmaBackend *backend)
{
    return (SoftBackend *)backend;
}

static void soft_destroy(RdmaBackend *backend)
{
    g_free(to_soft(backend));
}

/* Counts on through resets, so that old packets find no new QP. */
static uint32_t next_qpn(SoftBackend *soft)
{
    do {
        if (++soft->last_qpn == MULTICAST_QPN) {
            soft->last_qpn = LOWEST_QPN;
        }
    } while (rdma_qp_find(soft->base.dev, soft->last_qpn));
    return soft->last_qpn;
}

static void init_transport(SoftQp *sqp)
{
    sqp->lane = &sqp->soft->link;
    sqp->requester = (SoftRequester){
        .sender.sqp = sqp,
        .sender.next_packet = sqp->qp->type == RDMA_QP_RC ?
                                  rdma_soft_next_request :
                                  rdma_soft_next_datagram,
        .window = SOFT_MAX_WINDOW,
    };
    rdma_timer_init(&sqp->requester.timer, rdma_soft_timer_expired, sqp);
    rdma_timer_init(&sqp->requester.resume, rdma_soft_resume, sqp);
    sqp->responder = (SoftResponder){
        .sender.sqp = sqp,
        .sender.next_packet = rdma_soft_next_reply,
    };
}

static int soft_create_qp(RdmaBackend *backend, RdmaQp *qp)
{
    SoftQp *sqp = g_new(SoftQp, 1);

    sqp->qp = qp;
    sqp->soft = to_soft(backend);
    init_transport(sqp);
    qp->backend = sqp;
    if (!qp->number) {
        qp->number = next_qpn(sqp->soft);
    }
    return 0;
}

static int soft_modify_qp(RdmaQp *qp, const RdmaQpAttr *attr, uint32_t mask)
{
    SoftQp *sqp = qp->backend;
    SoftRequester *req = &sqp->requester;

    if (mask & RDMA_ATTR_ROUTE) {
        sqp->lane = rdma_soft_is_loopback(qp->dev, &attr->route) ?
                        &sqp->soft->loopback :
                        &sqp->soft->link;
    }
    if (mask & RDMA_ATTR_RQ_PSN) {
        sqp->responder.expected = roce_first_sequence(attr->rq_psn);
    }
    if (mask & RDMA_ATTR_SQ_PSN) {
        req->unacked = req->next = req->unsent = req->unassigned =
            roce_first_sequence(attr->sq_psn);
    }
    return 0;
}

/*
 * A program may close its QP the moment that it sees the last receive. The ACK
 * for that must still go, or the peer's send would fail.
 */
static void send_parting_ack(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;

    if (sqp->qp->dev->active && resp->ack_due) {
        resp->reply_cursor = resp->reply_count;
        resp->nak_due = 0;
        resp->failing = false;
        rdma_soft_send_next(&resp->sender);
    }
}

static void soft_stop_qp(RdmaQp *qp)
{
    SoftQp *sqp = qp->backend;

    send_parting_ack(sqp);
    rdma_soft_dequeue(&sqp->requester.sender);
    rdma_soft_dequeue(&sqp->responder.sender);
    rdma_timer_destroy(&sqp->requester.timer);
    rdma_timer_destroy(&sqp->requester.resume);
    g_free(sqp->responder.replies);
    init_transport(sqp);
}

static void soft_destroy_qp(RdmaQp *qp)
{
    g_free(qp->backend);
}

/* The posting vCPU sends the first packets itself: no thread has to wake. */
static void soft_kick_send(RdmaQp *qp)
{
    SoftQp *sqp = qp->backend;

    rdma_soft_enqueue(&sqp->requester.sender, &sqp->lane->turns);
    rdma_soft_take_turns(sqp->soft);
}

static void soft_run(RdmaBackend *backend)
{
    rdma_soft_take_turns(to_soft(backend));
}

static bool soft_receive_frame(RdmaBackend *backend, const uint8_t *frame,
                               size_t len)
{
    return rdma_soft_receive_frame(to_soft(backend), frame, len);
}

static void soft_link_ready(RdmaBackend *backend)
{
    to_soft(backend)->link.full = false;
    rdma_device_schedule(backend->dev);
}

static const RdmaBackendOps soft_ops = {
    .destroy = soft_destroy,
    .create_qp = soft_create_qp,
    .modify_qp = soft_modify_qp,
    .stop_qp = soft_stop_qp,
    .destroy_qp = soft_destroy_qp,
    .kick_send = soft_kick_send,
    .run = soft_run,
    .receive_frame = soft_receive_frame,
    .link_ready = soft_link_ready,
};

RdmaBackend *rdma_soft_new(void)
{
    SoftBackend *soft = g_new0(SoftBackend, 1);

    soft->base.ops = &soft_ops;
    soft->last_qpn = LOWEST_QPN - 1;
    return &soft->base;
}
