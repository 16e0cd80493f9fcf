/*
 * The soft backend, a RoCEv2 transport: its constructor and table of
 * operations.
 *
 * A host calls the constructor without a lock, and the core calls the
 * operations with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_backend.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/fabric/fabric.h"
#include "soft_completer.h"
#include "soft_congestion.h"
#include "soft_datagram.h"
#include "soft_loopback.h"
#include "soft_netdev.h"
#include "soft_pause.h"
#include "soft_peers.h"
#include "soft_qp.h"
#include "soft_replies.h"
#include "soft_requester.h"
#include "soft_saved.h"
#include "soft_scheduler.h"
#include "soft_state.h"

#define LOWEST_QPN 0x11
#define MULTICAST_QPN RDMA_QPN_MASK

static SoftBackend *to_soft(RdmaBackend *backend)
{
    return (SoftBackend *)backend;
}

static void soft_start(RdmaBackend *backend)
{
    rdma_fabric_start(to_soft(backend)->fabric);
}

static void soft_destroy(RdmaBackend *backend)
{
    SoftBackend *soft = to_soft(backend);

    rdma_fabric_free(soft->fabric);
    g_ptr_array_unref(soft->peers);
    g_free(soft);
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
    sqp->link = &sqp->soft->loopback;
    sqp->requester = (SoftRequester){
        .sender.sqp = sqp,
        .sender.next_packet = sqp->qp->type == RDMA_QP_RC ?
                                  rdma_soft_next_request :
                                  rdma_soft_next_datagram,
        .window = SOFT_MAX_WINDOW,
    };
    rdma_timer_init(&sqp->requester.timer, rdma_soft_retry_timer_expired, sqp);
    rdma_timer_init(&sqp->requester.resume, rdma_soft_wake_requester, sqp);
    sqp->responder = (SoftResponder){
        .sender.sqp = sqp,
        .sender.next_packet = rdma_soft_next_reply,
    };
    rdma_timer_init(&sqp->responder.delayed_ack, rdma_soft_send_delayed_ack,
                    sqp);
    sqp->congestion = (SoftCongestion){ 0 };
    rdma_timer_init(&sqp->congestion.pause, rdma_soft_end_pause, sqp);
}

static int soft_create_qp(RdmaBackend *backend, RdmaQp *qp)
{
    SoftQp *sqp = RDMA_NEW(qp->dev, SoftQp, 1);

    if (!sqp) {
        return ENOMEM;
    }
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
        rdma_soft_follow_port(sqp->soft);
        rdma_soft_set_link(sqp, rdma_soft_link_to(sqp->soft, &attr->route));
    }
    if (mask & RDMA_ATTR_RQ_PSN) {
        sqp->responder.expected = roce_first_sequence(attr->rq_psn);
        sqp->responder.ack_psn = (attr->rq_psn - 1) & RDMA_PSN_MASK;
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
static void send_final_ack(SoftQp *sqp)
{
    SoftResponder *resp = &sqp->responder;

    resp->ack_due |= resp->ack_delayed;
    if (sqp->qp->dev->active && resp->ack_due) {
        resp->reply_cursor = resp->reply_count;
        resp->nak_due = 0;
        resp->failing = sqp->congestion.cnp_due = false;
        rdma_soft_send_final_ack(&resp->sender);
    }
}

static void soft_stop_qp(RdmaQp *qp)
{
    SoftQp *sqp = qp->backend;

    send_final_ack(sqp);
    rdma_soft_dequeue(&sqp->requester.sender);
    rdma_soft_dequeue(&sqp->responder.sender);
    rdma_timer_destroy(&sqp->requester.timer);
    rdma_timer_destroy(&sqp->requester.resume);
    rdma_timer_destroy(&sqp->responder.delayed_ack);
    rdma_timer_destroy(&sqp->congestion.pause);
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

    rdma_soft_begin_pass(sqp->soft);
    /* Its next datagram may be for a link that has room. */
    if (qp->type != RDMA_QP_RC && sqp->link->full) {
        rdma_soft_set_link(sqp, &sqp->soft->loopback);
    }
    rdma_soft_enqueue(&sqp->requester.sender, &sqp->link->data_senders);
    rdma_soft_end_pass(sqp->soft, true);
}

static void soft_poll_cq(RdmaCq *cq)
{
    SoftBackend *soft = to_soft(cq->context->dev->backend);

    rdma_soft_serve(soft);
    rdma_fabric_guest_polled(soft->fabric);
}

static void soft_arm_cq(RdmaCq *cq)
{
    rdma_fabric_guest_armed(to_soft(cq->context->dev->backend)->fabric);
}

static void soft_run(RdmaBackend *backend)
{
    rdma_fabric_run(to_soft(backend)->fabric);
    rdma_soft_begin_pass(to_soft(backend));
    rdma_soft_end_pass(to_soft(backend), true);
}

static void soft_state_changed(RdmaBackend *backend)
{
    SoftBackend *soft = to_soft(backend);

    rdma_soft_follow_port(soft);
    if (soft->was_paused && !backend->dev->paused) {
        rdma_soft_restart(soft);
    }
    soft->was_paused = backend->dev->paused;
}

/* The guest binds a new link-local address when its MAC changes. */
static void soft_bind_gid(RdmaBackend *backend,
                          const RdmaGid *gid G_GNUC_UNUSED)
{
    soft_state_changed(backend);
}

static bool soft_receive_frame(RdmaBackend *backend, const uint8_t *frame,
                               size_t len)
{
    return rdma_soft_receive_frame(to_soft(backend), frame, len);
}

static void soft_link_ready(RdmaBackend *backend)
{
    to_soft(backend)->netdev.full = false;
    rdma_device_schedule(backend->dev);
}

static RdmaQpTransportInfo soft_describe_qp(const RdmaQp *qp)
{
    const SoftQp *sqp = qp->backend;
    const SoftRequester *req = &sqp->requester;

    if (qp->type != RDMA_QP_RC || !rdma_qp_can_receive(qp)) {
        return (RdmaQpTransportInfo){ 0 };
    }
    return (RdmaQpTransportInfo){
        .link = sqp->link == &sqp->soft->netdev   ? RDMA_LINK_NETDEV :
                sqp->link == &sqp->soft->loopback ? RDMA_LINK_LOOPBACK :
                                                    RDMA_LINK_FABRIC,
        .has_psns = true,
        .unacked_psn = req->unacked & RDMA_PSN_MASK,
        .send_psn = req->unsent & RDMA_PSN_MASK,
        .receive_psn = sqp->responder.expected & RDMA_PSN_MASK,
    };
}

static const RdmaBackendOps soft_ops = {
    .start = soft_start,
    .destroy = soft_destroy,
    .bind_gid = soft_bind_gid,
    .create_qp = soft_create_qp,
    .modify_qp = soft_modify_qp,
    .stop_qp = soft_stop_qp,
    .destroy_qp = soft_destroy_qp,
    .kick_send = soft_kick_send,
    .poll_cq = soft_poll_cq,
    .arm_cq = soft_arm_cq,
    .run = soft_run,
    .state_changed = soft_state_changed,
    .receive_frame = soft_receive_frame,
    .link_ready = soft_link_ready,
    .describe_qp = soft_describe_qp,
    .serialize = rdma_soft_serialize,
    .serialize_qp = rdma_soft_serialize_qp,
};

RdmaBackend *rdma_soft_new(const char *fabric, char **error)
{
    SoftBackend *soft = g_new0(SoftBackend, 1);

    soft->base.ops = &soft_ops;
    soft->last_qpn = LOWEST_QPN - 1;
    soft->netdev = (SoftLink){ .ops = &rdma_soft_netdev_ops, .soft = soft };
    soft->loopback = (SoftLink){ .ops = &rdma_soft_loopback_ops, .soft = soft };
    soft->peers = g_ptr_array_new();
    if (fabric && !(soft->fabric = rdma_fabric_new(
                        fabric, &rdma_soft_fabric_ops, soft, error))) {
        soft_destroy(&soft->base);
        return NULL;
    }
    return &soft->base;
}
