/*
 * Modifying a QP: its state machine (IBA 10.3) and its attributes.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_qp_modify.h"

#include "rdma_cq.h"
#include "rdma_device.h"
#include "rdma_port.h"
#include "rdma_rewrites.h"
#include "rdma_work.h"

#define MAX_TIMER_CODE 31
#define MAX_RETRY_COUNT 7

typedef struct AttrRule {
    uint32_t required;
    uint32_t optional;
} AttrRule;

typedef struct Transition {
    RdmaQpState from;
    RdmaQpState to;
    AttrRule rc; /* also UC's, which the guest's kernel takes for RC */
    AttrRule ud;
} Transition;

#define RC_INIT (RDMA_ATTR_PKEY_INDEX | RDMA_ATTR_PORT | RDMA_ATTR_ACCESS)
#define UD_INIT (RDMA_ATTR_PKEY_INDEX | RDMA_ATTR_PORT | RDMA_ATTR_QKEY)
#define UD_KEYS (RDMA_ATTR_PKEY_INDEX | RDMA_ATTR_QKEY)
#define RC_RECEIVER \
    (RDMA_ATTR_ROUTE | RDMA_ATTR_MTU | RDMA_ATTR_DEST_QPN | RDMA_ATTR_RQ_PSN | \
     RDMA_ATTR_MAX_DEST_RD_ATOMIC | RDMA_ATTR_MIN_RNR_TIMER)
#define RC_SENDER \
    (RDMA_ATTR_TIMEOUT | RDMA_ATTR_RETRY_COUNT | RDMA_ATTR_RNR_RETRY | \
     RDMA_ATTR_MAX_RD_ATOMIC)
#define RC_ONLY \
    (RC_SENDER | RDMA_ATTR_MAX_DEST_RD_ATOMIC | RDMA_ATTR_MIN_RNR_TIMER)
#define RC_LIVE \
    (RDMA_ATTR_CURRENT_STATE | RDMA_ATTR_ACCESS | RDMA_ATTR_MIN_RNR_TIMER)
#define UD_LIVE (RDMA_ATTR_CURRENT_STATE | RDMA_ATTR_QKEY)
#define RC_DRAINED \
    (RC_INIT | RC_SENDER | RDMA_ATTR_ROUTE | RDMA_ATTR_MAX_DEST_RD_ATOMIC | \
     RDMA_ATTR_MIN_RNR_TIMER)

/* Besides these, any state may move to RESET or ERROR. */
static const Transition transitions[] = {
    { RDMA_QP_RESET, RDMA_QP_INIT, { RC_INIT, 0 }, { UD_INIT, 0 } },
    { RDMA_QP_INIT, RDMA_QP_INIT, { 0, RC_INIT }, { 0, UD_INIT } },
    { RDMA_QP_INIT,
      RDMA_QP_RTR,
      { RC_RECEIVER, RDMA_ATTR_ACCESS | RDMA_ATTR_PKEY_INDEX },
      { 0, UD_KEYS } },
    { RDMA_QP_RTR,
      RDMA_QP_RTS,
      { RC_SENDER | RDMA_ATTR_SQ_PSN, RC_LIVE },
      { RDMA_ATTR_SQ_PSN, UD_LIVE } },
    { RDMA_QP_RTS, RDMA_QP_RTS, { 0, RC_LIVE }, { 0, UD_LIVE } },
    { RDMA_QP_RTS,
      RDMA_QP_SQD,
      { 0, RDMA_ATTR_NOTIFY_DRAINED },
      { 0, RDMA_ATTR_NOTIFY_DRAINED } },
    { RDMA_QP_SQD, RDMA_QP_SQD, { 0, RC_DRAINED }, { 0, UD_KEYS } },
    { RDMA_QP_SQD, RDMA_QP_RTS, { 0, RC_LIVE }, { 0, UD_LIVE } },
    { RDMA_QP_SQE, RDMA_QP_RTS, { 0, RC_LIVE }, { 0, UD_LIVE } },
};

/* The guest zeroes the rings' indices itself, and expects no completions. */
void rdma_qp_reset(RdmaQp *qp)
{
    RdmaDevice *dev = qp->dev;

    rdma_qp_set_state(qp, RDMA_QP_RESET);
    qp->stopping = false;
    dev->backend->ops->stop_qp(qp);
    rdma_qp_cancel_failure(qp);
    rdma_work_discard(qp);
    rdma_rewrites_purge(dev, qp);
    rdma_cq_purge(qp);
    qp->attr = (RdmaQpAttr){ .state = RDMA_QP_RESET };
    qp->established = false;
    qp->last_error = (RdmaQpError){ 0 };
}

static bool transition_is_valid(const RdmaQp *qp, RdmaQpState to, uint32_t mask)
{
    for (size_t i = 0; i < G_N_ELEMENTS(transitions); i++) {
        const Transition *step = &transitions[i];
        AttrRule rule = rdma_qp_is_connected(qp) ? step->rc : step->ud;

        if (step->from != qp->attr.state || step->to != to) {
            continue;
        }
        /* QP1 is tied to its port, so the guest need not name the port. */
        if (qp->type == RDMA_QP_GSI) {
            rule.required &= ~RDMA_ATTR_PORT;
        }
        return (mask & rule.required) == rule.required &&
               !(mask & ~(rule.required | rule.optional | RDMA_ATTR_STATE));
    }
    return false;
}

static void merge_attributes(RdmaQpAttr *to, const RdmaQpAttr *from,
                             uint32_t mask)
{
#define MERGE(bit, field) (to->field = mask & (bit) ? from->field : to->field)
    MERGE(RDMA_ATTR_NOTIFY_DRAINED, notify_drained);
    MERGE(RDMA_ATTR_ACCESS, access);
    MERGE(RDMA_ATTR_PKEY_INDEX, pkey_index);
    MERGE(RDMA_ATTR_PORT, port);
    MERGE(RDMA_ATTR_QKEY, qkey);
    MERGE(RDMA_ATTR_ROUTE, route);
    MERGE(RDMA_ATTR_MTU, mtu);
    MERGE(RDMA_ATTR_TIMEOUT, timeout);
    MERGE(RDMA_ATTR_RETRY_COUNT, retry_count);
    MERGE(RDMA_ATTR_RNR_RETRY, rnr_retry);
    MERGE(RDMA_ATTR_RQ_PSN, rq_psn);
    MERGE(RDMA_ATTR_MAX_RD_ATOMIC, max_rd_atomic);
    MERGE(RDMA_ATTR_MIN_RNR_TIMER, min_rnr_timer);
    MERGE(RDMA_ATTR_SQ_PSN, sq_psn);
    MERGE(RDMA_ATTR_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    MERGE(RDMA_ATTR_DEST_QPN, dest_qpn);
#undef MERGE
    /* Programs pass random 32-bit numbers, and adapters let them. */
    to->rq_psn &= RDMA_PSN_MASK;
    to->sq_psn &= RDMA_PSN_MASK;
}

static bool are_in_range(const RdmaDevice *dev, const RdmaQpAttr *attr)
{
    return attr->pkey_index == 0 && attr->dest_qpn <= RDMA_QPN_MASK &&
           attr->timeout <= MAX_TIMER_CODE &&
           attr->min_rnr_timer <= MAX_TIMER_CODE &&
           attr->retry_count <= MAX_RETRY_COUNT &&
           attr->rnr_retry <= MAX_RETRY_COUNT &&
           attr->max_rd_atomic <= dev->limits.max_rd_atomic &&
           attr->max_dest_rd_atomic <= dev->limits.max_dest_rd_atomic;
}

static bool attributes_are_valid(const RdmaDevice *dev, RdmaQpAttr *attr,
                                 uint32_t mask)
{
    if (mask & RDMA_ATTR_ROUTE && !rdma_port_resolve_route(dev, &attr->route)) {
        return false;
    }
    return (!(mask & RDMA_ATTR_PORT) || attr->port == RDMA_PORT_NUMBER) &&
           (!(mask & RDMA_ATTR_MTU) || attr->mtu) && are_in_range(dev, attr);
}

bool rdma_qp_is_valid(const RdmaQp *qp)
{
    const RdmaQpAttr *attr = &qp->attr;
    bool connected = rdma_qp_is_connected(qp);

    return are_in_range(qp->dev, attr) &&
           !(qp->type == RDMA_QP_RC && attr->state == RDMA_QP_SQE) &&
           rdma_route_is_of_one_family(&attr->route) &&
           (attr->mtu ? connected && attr->mtu >= RDMA_MIN_MTU &&
                            !(attr->mtu & (attr->mtu - 1)) :
                        !connected || !rdma_qp_can_receive(qp));
}

static void explain_refusal(const RdmaQp *qp, RdmaQpState to,
                            const RdmaQpAttr *attr, uint32_t mask)
{
    const RdmaLimits *limits = &qp->dev->limits;
    g_autofree char *what = g_strdup_printf("no change from %s to %s",
                                            rdma_qp_state_text(qp->attr.state),
                                            rdma_qp_state_text(to));
    char cause[RDMA_TEXT_BYTES] = "an attribute is out of range";

    if (!transition_is_valid(qp, to, mask)) {
        RDMA_SAY(cause, "there is no such step, or it takes other attributes");
    } else if (attr->max_rd_atomic > limits->max_rd_atomic ||
               attr->max_dest_rd_atomic > limits->max_dest_rd_atomic) {
        RDMA_SAY(cause,
                 "max_rd_atomic is %u and max_dest_rd_atomic %u, and their "
                 "limits are %u and %u",
                 attr->max_rd_atomic, attr->max_dest_rd_atomic,
                 limits->max_rd_atomic, limits->max_dest_rd_atomic);
    } else if (mask & RDMA_ATTR_ROUTE && are_in_range(qp->dev, attr) &&
               attr->mtu) {
        RDMA_SAY(cause, "GID index %u is not bound, or cannot reach %s",
                 attr->route.sgid_index, rdma_gid_text(&attr->route.dgid).text);
    }
    qp->dev->diag_ops->note(qp->dev, RDMA_FAILURE_OTHER, qp->number, what, "%s",
                            cause);
}

/* The guest's cur_qp_state is ignored: the QP may have failed unnoticed. */
int rdma_qp_modify(RdmaQp *qp, const RdmaQpAttr *attr, uint32_t mask)
{
    RdmaQpState to = mask & RDMA_ATTR_STATE ? attr->state : qp->attr.state;
    RdmaQpState from = qp->attr.state;
    uint32_t used = qp->type == RDMA_QP_UC ? mask & ~RC_ONLY : mask;
    RdmaQpAttr merged = qp->attr;
    int error;

    if (to == RDMA_QP_RESET || to == RDMA_QP_ERROR) {
        if (!(mask & RDMA_ATTR_STATE)) {
            return EINVAL;
        }
        (to == RDMA_QP_RESET ? rdma_qp_reset : rdma_qp_enter_error)(qp);
        return 0;
    }
    if (to != RDMA_QP_SQD) {
        merged.notify_drained = false;
    }
    merge_attributes(&merged, attr, used);
    if (!transition_is_valid(qp, to, mask) ||
        !attributes_are_valid(qp->dev, &merged, mask)) {
        explain_refusal(qp, to, &merged, mask);
        return EINVAL;
    }

    merged.state = to;
    error = qp->dev->backend->ops->modify_qp(qp, &merged, used);
    /* The QP may have failed while the backend waited without the lock. */
    if (error || qp->attr.state != from) {
        return error ?: EINVAL;
    }
    rdma_qp_set_state(qp, to);
    qp->attr = merged;
    rdma_work_check_drained(qp);
    if (to == RDMA_QP_RTS) {
        rdma_qp_send_posted(qp);
    }
    return 0;
}
