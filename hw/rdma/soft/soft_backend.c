/*
 * The soft backend, a RoCEv2 transport: its constructor and table of
 * operations.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_backend.h"

#include "hw/rdma/core/engine/rdma_engine.h"
#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/soft/eth/eth_netdev.h"
#include "hw/rdma/soft/eth/eth_socket.h"
#include "hw/rdma/soft/rc/rc_causes.h"
#include "hw/rdma/soft/rc/rc_congestion.h"
#include "hw/rdma/soft/rc/rc_path.h"
#include "hw/rdma/soft/rc/rc_probe.h"
#include "hw/rdma/soft/rc/rc_replies.h"
#include "hw/rdma/soft/rc/rc_retry.h"
#include "hw/rdma/soft/rc/rc_timeout.h"
#include "hw/rdma/soft/rc/rc_wake.h"
#include "hw/rdma/soft/shm/shm_peers.h"
#include "hw/rdma/soft/shm/shm_zero_copy.h"
#include "soft_datagram.h"
#include "soft_faults.h"
#include "soft_loopback.h"
#include "soft_pause.h"
#include "soft_receive.h"
#include "soft_route.h"
#include "soft_saved.h"
#include "soft_scheduler.h"
#include "soft_serve.h"

#define LOWEST_QPN 0x11

static SoftBackend *to_soft(RdmaBackend *backend)
{
    return (SoftBackend *)backend;
}

static void soft_start(RdmaBackend *backend)
{
    SoftBackend *soft = to_soft(backend);
    SoftLink *netdev = &soft->eth.link;

    soft->loopback.dev = netdev->dev = backend->dev;
    soft->eth.interfaces.dev = soft->shm.dev = backend->dev;
    rdma_timer_init(&netdev->stall.timer, NULL, rdma_soft_check_stall, netdev);
    if (soft->shm.fabric) {
        rdma_fabric_start(soft->shm.fabric,
                          rdma_engine_epoll(backend->dev->engine));
    }
}

static void soft_destroy(RdmaBackend *backend)
{
    SoftBackend *soft = to_soft(backend);

    rdma_fabric_free(soft->shm.fabric);
    g_hash_table_unref(soft->paths);
    g_free(soft);
}

/* Numbers count on through resets, so that old packets find no new QP. */
static uint32_t next_qpn(SoftBackend *soft)
{
    do {
        if (++soft->last_qpn == RDMA_MULTICAST_QPN) {
            soft->last_qpn = LOWEST_QPN;
        }
    } while (rdma_qp_find(soft->base.dev, soft->last_qpn));
    return soft->last_qpn;
}

static void init_transport(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;
    RdmaLock *lock = &sqp->qp->lock;

    req->sender.qp = sqp->responder.sender.qp = sqp->qp;
    req->sender.segment_loss = sqp->responder.sender.segment_loss =
        sqp->segment_loss;
    req->sender.sends =
        sqp->qp->type == RDMA_QP_RC ? SOFT_REQUESTS : SOFT_UNRELIABLE;
    sqp->responder.sender.sends = SOFT_REPLIES;
    rdma_timer_init(&req->timer, lock,
                    sqp->qp->type == RDMA_QP_RC ?
                        rdma_soft_retry_timer_expired :
                        rdma_soft_datagram_timer_expired,
                    sqp);
    rdma_timer_init(&req->resume, lock, rdma_soft_wake_requester, sqp);
    rdma_timer_init(&sqp->responder.delayed_ack, lock,
                    rdma_soft_send_delayed_ack, sqp);
    rdma_timer_init(&sqp->responder.repeat_nak, lock, rdma_soft_repeat_nak,
                    sqp);
    rdma_timer_init(&sqp->flight.probe, lock, rdma_soft_probe_timer_expired,
                    sqp);
    rdma_timer_init(&sqp->congestion.pause, lock, rdma_soft_end_pause, sqp);
    rdma_timer_init(&sqp->kept_timer, lock, rdma_soft_kept_timer_expired, sqp);
}

/* A sender that is still queued stays there, and will find nothing to send. */
static void reset_transport(SoftQp *sqp)
{
    sqp->link = &rdma_soft_of(sqp->qp->dev)->loopback;
    memset(&sqp->requester, 0, offsetof(SoftRequester, sender));
    memset(&sqp->responder, 0, offsetof(SoftResponder, sender));
    memset(&sqp->congestion, 0, offsetof(SoftCongestion, pause));
    sqp->requester.window = SOFT_MAX_WINDOW;
    sqp->responder.sender.acks_long_message = false;
    sqp->flight.has_turn = false;
    rdma_soft_forget_answers(sqp);
}

static int soft_create_qp(RdmaBackend *backend, RdmaQp *qp)
{
    SoftQp *sqp = RDMA_NEW(qp->dev, SoftQp, 1);

    if (!sqp) {
        return ENOMEM;
    }
    sqp->qp = qp;
    sqp->links = &to_soft(backend)->links;
    init_transport(sqp);
    reset_transport(sqp);
    qp->backend = sqp;
    if (!qp->number) {
        qp->number = next_qpn(to_soft(backend));
    }
    return 0;
}

static int soft_modify_qp(RdmaQp *qp, const RdmaQpAttr *attr, uint32_t mask)
{
    SoftBackend *soft = rdma_soft_of(qp->dev);
    SoftQp *sqp = qp->backend;
    SoftRequester *req = &sqp->requester;

    if (mask & RDMA_ATTR_ROUTE) {
        if (qp->type == RDMA_QP_RC &&
            !rdma_soft_join_path(soft->paths, sqp, &attr->route.dgid)) {
            return ENOMEM;
        }
        sqp->lost_address = false;
        rdma_soft_follow_port(&soft->shm);
        rdma_soft_set_link(sqp, rdma_soft_link_to(soft, &attr->route));
    } else if (!rdma_qp_is_connected(qp)) {
        /* The sender may still wait for a full link, from before a reset. */
        rdma_soft_set_link(sqp, &soft->loopback);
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

static void soft_stop_qp(RdmaQp *qp)
{
    RdmaTimerQueue *timers = &qp->dev->timers;
    SoftQp *sqp = qp->backend;

    rdma_soft_send_final_ack(sqp);
    rdma_soft_revoke_qp(sqp->link, sqp->qp);
    rdma_timer_remove(timers, &sqp->requester.timer);
    rdma_timer_remove(timers, &sqp->requester.resume);
    rdma_timer_remove(timers, &sqp->responder.delayed_ack);
    rdma_timer_remove(timers, &sqp->responder.repeat_nak);
    rdma_timer_remove(timers, &sqp->flight.probe);
    rdma_timer_remove(timers, &sqp->congestion.pause);
    rdma_soft_drop_kept(sqp);
    g_free(sqp->responder.replies);
    reset_transport(sqp);
}

static void soft_destroy_qp(RdmaQp *qp)
{
    SoftQp *sqp = qp->backend;

    rdma_soft_leave_path(rdma_soft_of(qp->dev)->paths, sqp);
    rdma_soft_dequeue(&sqp->requester.sender);
    rdma_soft_dequeue(&sqp->responder.sender);
    g_free(sqp);
}

static void soft_kicked(RdmaBackend *backend)
{
    SoftPollRound *round = rdma_soft_this_round(&to_soft(backend)->links);

    if (round->open) {
        rdma_soft_end_round(round);
    }
}

/* Serves the host's netdev, which is the one link that `serve` leaves out. */
static void soft_run(RdmaBackend *backend)
{
    SoftBackend *soft = to_soft(backend);

    if (!soft->eth.socket.attached && rdma_soft_has_senders(&soft->eth.link)) {
        SoftPollRound *round = rdma_soft_begin_round(&soft->links);

        rdma_soft_run_link(round, &soft->eth.link);
        rdma_soft_end_round(round);
        if (rdma_soft_has_senders(&soft->eth.link)) {
            soft->eth.link.ops->activate(&soft->eth.link);
        }
    }
}

/* A connection goes on if its address is back before its retries run out. */
static void follow_addresses(SoftBackend *soft)
{
    RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &soft->base.dev->qps) {
        ((SoftQp *)qp->backend)->lost_address =
            rdma_qp_is_connected(qp) && rdma_qp_can_receive(qp) &&
            !rdma_port_has_gid(qp->dev, &qp->attr.route.sgid);
    }
}

static void soft_state_changed(RdmaBackend *backend)
{
    SoftBackend *soft = to_soft(backend);

    rdma_soft_follow_port(&soft->shm);
    if (soft->was_paused && !backend->dev->paused) {
        follow_addresses(soft);
        rdma_soft_restart(soft);
        soft->eth.link.ops->activate(&soft->eth.link);
    } else if (!backend->dev->paused &&
               rdma_soft_has_senders(&soft->eth.link)) {
        /* The host's netdev may have room again. */
        soft->eth.link.ops->activate(&soft->eth.link);
    }
    soft->was_paused = backend->dev->paused;
}

static void soft_gids_changed(RdmaBackend *backend,
                              const RdmaGid *gid G_GNUC_UNUSED)
{
    follow_addresses(to_soft(backend));
    /* The guest binds a new link-local address when its MAC changes. */
    soft_state_changed(backend);
}

static void soft_release_key(const RdmaMr *mr)
{
    rdma_soft_revoke_key(&rdma_soft_of(mr->pd->context->dev)->shm, mr->key);
}

static void soft_ram_changed(RdmaBackend *backend)
{
    rdma_soft_follow_ram(&to_soft(backend)->shm);
}

static bool soft_transmit(RdmaBackend *backend, const struct iovec *iov,
                          int count, size_t header_bytes)
{
    SoftEth *eth = &to_soft(backend)->eth;

    rdma_soft_see_packet(&eth->interfaces, iov, count, header_bytes);
    if (!eth->socket.attached ||
        eth->socket.socket.config.kind != RDMA_SOCKET_STREAM) {
        return false;
    }
    rdma_soft_send_on_socket(eth, iov, count);
    return true;
}

static bool soft_attach(RdmaBackend *backend, const RdmaSocketConfig *config)
{
    return rdma_soft_attach_socket(&to_soft(backend)->eth, config);
}

static GBytes *soft_detach(RdmaBackend *backend, bool force)
{
    return rdma_soft_detach_socket(&to_soft(backend)->eth, force);
}

static RdmaQpTransportInfo soft_describe_qp(const RdmaQp *qp)
{
    const SoftQp *sqp = qp->backend;
    const SoftRequester *req = &sqp->requester;

    if (!rdma_qp_is_connected(qp) || !rdma_qp_can_receive(qp)) {
        return (RdmaQpTransportInfo){ 0 };
    }
    return (RdmaQpTransportInfo){
        .link = sqp->link->ops->lossy ? RDMA_LINK_NETDEV :
                sqp->link->bulk       ? RDMA_LINK_FABRIC :
                                        RDMA_LINK_LOOPBACK,
        .has_psns = qp->type == RDMA_QP_RC,
        .unacked_psn = req->unacked & RDMA_PSN_MASK,
        .send_psn = req->unsent & RDMA_PSN_MASK,
        .receive_psn = sqp->responder.expected & RDMA_PSN_MASK,
    };
}

static const RdmaBackendOps soft_ops = {
    .concurrent = true,
    .injects_faults = true,
    .start = soft_start,
    .destroy = soft_destroy,
    .bind_gid = soft_gids_changed,
    .unbind_gid = soft_gids_changed,
    .release_key = soft_release_key,
    .create_qp = soft_create_qp,
    .modify_qp = soft_modify_qp,
    .stop_qp = soft_stop_qp,
    .destroy_qp = soft_destroy_qp,
    .kick_send = rdma_soft_kick_send,
    .kicked = soft_kicked,
    .run = soft_run,
    .serve = rdma_soft_serve,
    .enable_notify = rdma_soft_enable_notify,
    .state_changed = soft_state_changed,
    .port = { rdma_soft_receive_packet, soft_transmit, soft_attach,
              soft_detach },
    .ram_changed = soft_ram_changed,
    .describe_qp = soft_describe_qp,
    .explain_wait = rdma_soft_explain_wait,
    .serialize = rdma_soft_serialize,
    .serialize_qp = rdma_soft_serialize_qp,
};

static const SoftShmOps shm_ops = {
    .peers_changed = rdma_soft_choose_links,
    .drain = rdma_soft_drain_peer,
};

RdmaBackend *rdma_soft_new(RdmaFabricConfig fabric, char **error)
{
    SoftBackend *soft = g_new0(SoftBackend, 1);

    soft->base.ops = &soft_ops;
    soft->last_qpn = LOWEST_QPN - 1;
    soft->eth.link.ops = &rdma_soft_netdev_ops;
    soft->loopback.ops = &rdma_soft_loopback_ops;
    soft->shm.ops = &shm_ops;
    soft->eth.link.links = soft->loopback.links = soft->shm.links =
        &soft->links;
    soft->shm.copies_once = fabric.copies_once || fabric.in_group;
    soft->shm.in_group = fabric.in_group;
    soft->paths = g_hash_table_new(rdma_gid_hash, rdma_gid_keys_equal);

    if ((fabric.directory || fabric.in_group) &&
        !(soft->shm.fabric = rdma_fabric_new(&fabric, &rdma_soft_fabric_ops,
                                             &soft->shm, error))) {
        soft_destroy(&soft->base);
        return NULL;
    }
    return &soft->base;
}
