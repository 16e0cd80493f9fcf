/*
 * What rules and hostile timing do to requests, completions and objects.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_injection.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_work.h"
#include "rdma_failures.h"
#include "rdma_fault_syntax.h"

/* With hostile timing, a request waits this long, unless its CQ is polled. */
#define REQUEST_DELAY_NS 1000000
#define LONGEST_COMPLETION_DELAY_NS 500000
/* No adapter gives a region this key. */
#define INVALID_RKEY 0

static const RdmaGid *peer_of(const RdmaQp *qp, const RdmaSendWr *wr)
{
    return rdma_qp_is_connected(qp) ? &qp->attr.route.dgid :
           wr                       ? &wr->ud.route.dgid :
                                      NULL;
}

static void note_fault(RdmaDevice *dev, uint32_t qpn, const RdmaFaultRule *rule)
{
    rdma_failures_note(dev, RDMA_FAILURE_OTHER, qpn,
                       rdma_fault_name(rule->fault), "injected by rule %u",
                       rule->number);
}

/* Fails the CQ's QPs, or with no CQ every QP but QP1. */
static void fail_qps(RdmaDevice *dev, const RdmaCq *cq)
{
    RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        if (qp->backend && (cq ? qp->send_cq == cq || qp->recv_cq == cq :
                                 qp->type != RDMA_QP_GSI)) {
            rdma_qp_fail_later(qp);
        }
    }
}

static void fail_state(RdmaDevice *dev, RdmaQp *qp, RdmaCq *cq,
                       const RdmaFaultRule *rule)
{
    note_fault(dev, qp ? qp->number : 0, rule);
    if (!qp || rule->fault == RDMA_FAULT_DEVICE_FATAL) {
        dev->guest_ops->raise_event(dev, RDMA_EVENT_DEVICE_FATAL,
                                    RDMA_PORT_NUMBER);
        fail_qps(dev, NULL);
    } else if (rule->fault == RDMA_FAULT_CQ_ERROR) {
        rdma_lock(&cq->lock);
        rdma_cq_fail(cq, NULL);
        rdma_unlock(&cq->lock);
        fail_qps(dev, cq);
    } else if (rule->fault == RDMA_FAULT_SRQ_ERROR) {
        rdma_lock(&qp->srq->lock);
        rdma_srq_fail(qp->srq);
        rdma_unlock(&qp->srq->lock);
    }
}

static uint32_t state_faults_of(const RdmaQp *qp)
{
    return RDMA_STATE_FAULTS & ~(qp->srq ? 0 : RDMA_BIT(RDMA_FAULT_SRQ_ERROR));
}

void rdma_injection_rule_added(RdmaDevice *dev, RdmaFaultRule *rule)
{
    bool hit = rule->fault == RDMA_FAULT_DEVICE_FATAL;
    RdmaQp *qp;

    if (!rule->at_once || !dev->active) {
        return;
    }
    if (hit) {
        fail_state(dev, NULL, NULL, rule);
    }
    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        if (rule->fault != RDMA_FAULT_DEVICE_FATAL && rdma_qp_can_receive(qp) &&
            state_faults_of(qp) & RDMA_BIT(rule->fault) &&
            rdma_fault_rule_covers(rule, qp, peer_of(qp, NULL))) {
            hit = true;
            /* Once for each CQ, as failing a CQ walks all the QPs. */
            if (rule->fault != RDMA_FAULT_CQ_ERROR || !qp->send_cq->failed) {
                fail_state(dev, qp, qp->send_cq, rule);
            }
            rdma_qp_fail_later(qp);
        }
    }
    rule->seen = rule->hits = hit;
    rdma_thread(dev)->stats[RDMA_STAT_faults_injected] += hit;
}

/* Returns the status that the request is to end with. */
static RdmaStatus apply_rule(RdmaQp *qp, RdmaCq *cq, const RdmaFaultRule *rule)
{
    if (rule->fault != RDMA_FAULT_COMPLETION_ERROR) {
        fail_state(qp->dev, qp, cq, rule);
        qp->injected_event = RDMA_EVENT_QP_FATAL;
        return RDMA_STATUS_FLUSHED;
    }
    if (rule->status == RDMA_STATUS_FLUSHED) {
        note_fault(qp->dev, qp->number, rule);
    }
    return rdma_qp_blame(qp, rule->status, "injected by rule %u", rule->number);
}

RDMA_COLD void rdma_injection_send(RdmaQp *qp, RdmaSendWr *wr)
{
    const RdmaFaultRule *rule = rdma_faults_fire(
        qp->dev,
        &(RdmaOccasion){
            RDMA_BIT(RDMA_FAULT_COMPLETION_ERROR) | state_faults_of(qp), qp,
            peer_of(qp, wr), wr->opcode, wr->data.length,
            .statuses = rdma_fault_statuses(wr->opcode, qp->type == RDMA_QP_RC,
                                            wr->opcode == RDMA_OP_SEND ||
                                                wr->imm_inv) });

    if (!rule) {
        return;
    }
    wr->status = apply_rule(qp, qp->send_cq, rule);
    /* A bad key makes the peer refuse the request, so its QP fails too. */
    if (wr->status == RDMA_STATUS_REMOTE_ACCESS && wr->data.length) {
        wr->status = RDMA_STATUS_OK;
        wr->remote.rkey = INVALID_RKEY;
    }
}

RDMA_COLD void rdma_injection_receive(RdmaQp *qp, RdmaOpcode opcode,
                                      const RdmaGid *peer, uint64_t size)
{
    const RdmaFaultRule *rule = rdma_faults_fire(
        qp->dev,
        &(RdmaOccasion){ RDMA_BIT(RDMA_FAULT_COMPLETION_ERROR) |
                             state_faults_of(qp),
                         qp, peer, opcode, size,
                         .statuses = rdma_fault_statuses(opcode, true, true) });

    if (rule) {
        qp->recv.status = apply_rule(qp, qp->recv_cq, rule);
    }
}

static void schedule_release(RdmaQp *qp)
{
    RdmaRules *rules = qp->dev->rules;
    int64_t until = MIN(qp->request_hold.until ?: RDMA_NEVER,
                        qp->completion_hold.until ?: RDMA_NEVER);

    rdma_lock(&rules->lock);
    if (!qp->holding.data) {
        qp->holding.data = qp;
        g_queue_push_tail_link(&rules->holding, &qp->holding);
    }
    if (until < rules->timer.deadline) {
        rdma_timer_start_at(&qp->dev->timers, &rules->timer, until);
    }
    rdma_unlock(&rules->lock);
}

static void hold(RdmaQp *qp, RdmaHold *which, uint32_t rule, int64_t ns)
{
    *which =
        (RdmaHold){ ns ? rdma_timer_now(&qp->dev->timers) + ns : RDMA_NEVER,
                    rule };
    schedule_release(qp);
}

void rdma_injection_stall(RdmaQp *qp, uint32_t rule, int64_t ns)
{
    hold(qp, &qp->request_hold, rule, ns);
}

static bool has_hostile_timing(const RdmaQp *qp)
{
    return qp->dev->faults.hostile_timing && qp->type != RDMA_QP_GSI;
}

RDMA_COLD void rdma_injection_posted(RdmaQp *qp)
{
    if (has_hostile_timing(qp) && !qp->request_hold.until) {
        hold(qp, &qp->request_hold, 0, REQUEST_DELAY_NS);
    }
}

RDMA_COLD bool rdma_injection_holds_requests(RdmaQp *qp)
{
    const RdmaFaultRule *rule;
    RdmaSendWr wr;

    if (qp->request_hold.until) {
        return true;
    }
    if (qp->has_stalled ||
        !(qp->dev->faults.wanted & RDMA_BIT(RDMA_FAULT_STALL)) ||
        !rdma_work_peek_send(qp, 0, &wr, &(uint32_t){ 0 })) {
        qp->has_stalled = false;
        return false;
    }
    rule = rdma_faults_fire(
        qp->dev, &(RdmaOccasion){ RDMA_BIT(RDMA_FAULT_STALL), qp,
                                  peer_of(qp, &wr), wr.opcode, wr.data.length,
                                  .direction = RDMA_OUTGOING });
    if (rule) {
        qp->has_stalled = true;
        hold(qp, &qp->request_hold, rule->number, rule->ns);
    }
    return rule;
}

static void release_completions(RdmaQp *qp)
{
    RdmaCompletion *wc;

    qp->completion_hold = (RdmaHold){ 0 };
    while ((wc = g_queue_pop_head(&qp->held_completions))) {
        RdmaCq *cq = wc->opcode >= RDMA_OP_RECV ? qp->recv_cq : qp->send_cq;

        /* A device without bus mastering may not write the ring. */
        if (!qp->dev->paused) {
            rdma_work_publish(qp, cq, wc);
        } else if (cq->failed || !rdma_cq_backlog_has_room(cq) ||
                   !rdma_cq_add_to_backlog(cq, qp, wc)) {
            rdma_qp_fail_later(qp);
        }
        g_free(wc);
    }
}

RDMA_COLD bool rdma_injection_holds_completion(RdmaQp *qp,
                                               const RdmaCompletion *wc)
{
    RdmaHold *held = &qp->completion_hold;
    RdmaCompletion *copy;
    const RdmaFaultRule *rule =
        held->rule ?
            NULL :
            rdma_faults_fire(qp->dev,
                             &(RdmaOccasion){ RDMA_BIT(RDMA_FAULT_STALL), qp,
                                              peer_of(qp, NULL), wc->opcode,
                                              wc->length,
                                              .direction = RDMA_INCOMING });

    if (rule) {
        hold(qp, held, rule->number, rule->ns);
    } else if (!held->until && has_hostile_timing(qp)) {
        hold(qp, held, 0,
             1 + (int64_t)(rdma_faults_random(qp->dev) *
                           LONGEST_COMPLETION_DELAY_NS));
    }
    if (!held->until) {
        return false;
    }
    /* Only a guest that posts without waiting for completions exceeds this. */
    copy = qp->held_completions.length <
                   qp->cap.max_send_wr +
                       (qp->srq ? qp->srq->max_wr : qp->cap.max_recv_wr) ?
               RDMA_NEW(qp->dev, RdmaCompletion, 1) :
               NULL;
    if (copy) {
        *copy = *wc;
        g_queue_push_tail(&qp->held_completions, copy);
    } else {
        release_completions(qp);
    }
    return copy;
}

static void release_due(RdmaQp *qp, const RdmaCq *polled, int64_t now)
{
    const RdmaHold *requests = &qp->request_hold;
    bool resumes;

    rdma_lock(&qp->lock);
    resumes = requests->until && (requests->until <= now ||
                                  (!requests->rule && qp->send_cq == polled));
    if (resumes) {
        qp->request_hold = (RdmaHold){ 0 };
    }
    if (qp->completion_hold.until <= now) {
        release_completions(qp);
    }
    if (requests->until || qp->completion_hold.until) {
        schedule_release(qp);
    }
    if (resumes) {
        rdma_work_kick_and_unlock(qp);
    } else {
        rdma_unlock(&qp->lock);
    }
}

/* Takes the next QP off the list. NULL once each QP has had its turn. */
static RdmaQp *next_holding(RdmaRules *rules, uint32_t *left)
{
    GList *link;
    RdmaQp *qp;

    rdma_lock(&rules->lock);
    *left = MIN(*left, rules->holding.length);
    link = *left ? g_queue_pop_head_link(&rules->holding) : NULL;
    qp = link ? g_steal_pointer(&link->data) : NULL;
    rdma_unlock(&rules->lock);
    *left -= !!qp;
    return qp;
}

RDMA_COLD void rdma_injection_release(RdmaDevice *dev, const RdmaCq *polled)
{
    int64_t now = rdma_timer_now(&dev->timers);
    uint32_t left = UINT32_MAX;
    RdmaQp *qp;

    while (dev->active && (qp = next_holding(dev->rules, &left))) {
        release_due(qp, polled, now);
    }
}

void rdma_injection_rule_cleared(RdmaDevice *dev, uint32_t number)
{
    for (GList *link = dev->rules->holding.head; link; link = link->next) {
        RdmaQp *qp = link->data;
        RdmaHold *holds[] = { &qp->request_hold, &qp->completion_hold };

        for (size_t i = 0; i < G_N_ELEMENTS(holds); i++) {
            if (holds[i]->rule && (!number || holds[i]->rule == number)) {
                holds[i]->until = rdma_timer_now(&dev->timers) ?: -1;
                qp->has_stalled = false;
            }
        }
    }
    RDMA_STORE(dev->rules->holds_due, true);
    rdma_device_schedule(dev);
}

void rdma_injection_settle(RdmaDevice *dev)
{
    for (GList *link = dev->rules->holding.head; link && dev->active;
         link = link->next) {
        release_completions(link->data);
    }
}

void rdma_injection_forget(RdmaQp *qp)
{
    if (g_steal_pointer(&qp->holding.data)) {
        g_queue_unlink(&qp->dev->rules->holding, &qp->holding);
    }
    g_queue_clear_full(&qp->held_completions, g_free);
    qp->request_hold = qp->completion_hold = (RdmaHold){ 0 };
    qp->has_stalled = false;
    qp->injected_event = RDMA_EVENT_NONE;
}
