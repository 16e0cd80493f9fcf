/*
 * The causes of failures, in a programmer's words.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_causes.h"

#include <inttypes.h>

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_srq.h"
#include "rdma_failures.h"

/* Bounds the search for requests that use a region. */
#define MAX_SEARCH_STEPS 4096

static bool key_was_released(const RdmaDevice *dev, uint32_t key)
{
    for (size_t i = 0; key && i < RDMA_KEPT_KEYS; i++) {
        if (dev->failures->released_keys[i] == key) {
            return true;
        }
    }
    return false;
}

static bool explain_range(const RdmaMr *mr, RdmaSge range, char *text)
{
    uint64_t end = mr->iova + mr->length;
    bool early = range.addr < mr->iova;
    const RdmaContext *context = mr->pd->context;
    /* Only a request that misses the whole region looks like a lost iova. */
    bool may_be_iova = !context->extended && !rdma_context_is_kernel(context) &&
                       (range.addr < mr->iova / 2 || range.addr / 2 > end);

    if (mr->kind == RDMA_MR_DMA ||
        (!early && range.length <= mr->length &&
         range.addr - mr->iova <= mr->length - range.length)) {
        return false;
    }
    RDMA_SAY(text,
             "covers 0x%" PRIx64 " to 0x%" PRIx64
             ", and the request %s %" PRIu64 " bytes %s it%s",
             mr->iova, end, early ? "starts" : "ends",
             early ? mr->iova - range.addr : range.addr - end + range.length,
             early ? "before" : "past",
             may_be_iova ? "; only the extended provider passes on the iova of "
                           "ibv_reg_mr_iova" :
                           "");
    return true;
}

static bool explain_region(const RdmaMr *mr, RdmaSge range, uint32_t access,
                           char *text)
{
    if (mr->key != range.lkey) {
        RDMA_SAY(text, "is stale or mistyped: that region's key is 0x%x",
                 mr->key);
    } else if (!mr->valid) {
        RDMA_SAY(text, "has been invalidated, or its registration not posted");
    } else if (access & ~mr->access) {
        RDMA_SAY(text, "was registered without %s",
                 rdma_access_text(access & ~mr->access));
    } else {
        return explain_range(mr, range, text);
    }
    return true;
}

/* Whether the window works on the request's QP is not known here. */
static void explain_window(const RdmaMr *window, RdmaSge range, uint32_t access,
                           char *text)
{
    if (!(access & RDMA_ACCESS_REMOTE)) {
        RDMA_SAY(text, "is a window's, which only a peer can use");
    } else if (!window->valid) {
        RDMA_SAY(text, "is of a window that is not bound");
    } else if (window->key != range.lkey) {
        RDMA_SAY(text, "is stale or mistyped: that window's key is 0x%x",
                 window->key);
    } else if (access & ~window->access) {
        RDMA_SAY(text, "is of a window that was bound without %s",
                 rdma_access_text(access & ~window->access));
    } else if (explain_range(window, range, text)) {
        return;
    } else if (window->kind == RDMA_MR_WINDOW_2 &&
               rdma_mr_find(window->pd, window->window.region_key)) {
        RDMA_SAY(text, "is of a type 2 window, which works only on QP 0x%x",
                 window->window.qpn);
    } else {
        RDMA_SAY(text, "is of a window whose region has gone");
    }
}

bool rdma_explain_key(RdmaPd *pd, RdmaSge range, uint32_t access, char *text)
{
    const RdmaDevice *dev = pd->context->dev;
    RdmaMr *mr = rdma_mr_take(pd, range.lkey);
    char fault[RDMA_TEXT_BYTES];
    bool refused = true;

    if (mr && rdma_mr_is_window(mr)) {
        explain_window(mr, range, access, fault);
    } else if (mr) {
        refused = explain_region(mr, range, access, fault);
    }
    rdma_mr_put(mr);
    if (refused) {
        RDMA_SAY(text, "%s 0x%x %s",
                 access & ~RDMA_ACCESS_LOCAL_WRITE ? "rkey" : "lkey",
                 range.lkey,
                 mr ? fault :
                 range.lkey >> RDMA_KEY_INDEX_SHIFT &&
                         !rdma_mr_key_is_free(dev, range.lkey) ?
                      "is of another protection domain than the QP" :
                 key_was_released(dev, range.lkey) ?
                      "is stale: its region has been deregistered" :
                      "is no region's key");
    }
    return refused;
}

static void explain_list(RdmaPd *pd, const RdmaSgList *list, uint32_t access,
                         char *text)
{
    for (const RdmaSge *sge = list->sge; sge < list->sge + list->count; sge++) {
        if (sge->length && rdma_explain_key(pd, *sge, access, text)) {
            return;
        }
    }
    RDMA_SAY(text, "its keys are good, but the device cannot reach the memory");
}

static void explain_length(RdmaQp *qp, const RdmaSendWr *wr, char *text)
{
    bool connected = rdma_qp_is_connected(qp);

    if (rdma_opcode_is_atomic(wr->opcode)) {
        RDMA_SAY(text, "an atomic needs a buffer of 8 bytes, and has %" PRIu64,
                 wr->data.length);
    } else {
        RDMA_SAY(text, "it has %" PRIu64 " bytes, and %s is %u",
                 wr->data.length, connected ? "max_msg_sz" : "the port's MTU",
                 connected ? qp->dev->limits.max_message :
                             rdma_port_active_mtu(qp->dev));
    }
}

static void explain_operation(const RdmaQp *qp, const RdmaSendWr *wr,
                              char *text)
{
    bool atomic = rdma_opcode_is_atomic(wr->opcode);

    if (qp->type == RDMA_QP_UC) {
        RDMA_SAY(text, "a UC QP has no READ, atomics or SEND_WITH_INV");
    } else if (qp->type != RDMA_QP_RC &&
               (wr->opcode != RDMA_OP_SEND || wr->imm_inv == RDMA_WITH_INV)) {
        RDMA_SAY(text, "a datagram QP can only SEND");
    } else if (qp->type != RDMA_QP_RC) {
        RDMA_SAY(text,
                 "QP 0x%x at %s cannot be reached from GID index %u: see that "
                 "the index is bound, and of the same address family",
                 wr->ud.qpn, rdma_gid_text(&wr->ud.route.dgid).text,
                 wr->ud.route.sgid_index);
    } else if (atomic && !qp->dev->limits.atomics) {
        RDMA_SAY(text, "the device has no atomics");
    } else if ((atomic || wr->opcode == RDMA_OP_READ) &&
               !qp->attr.max_rd_atomic) {
        RDMA_SAY(text, "the QP has max_rd_atomic 0, so may have no READ or "
                       "atomic outstanding");
    }
}

void rdma_explain_path_mtu(const RdmaQp *qp, char *text)
{
    RDMA_SAY(text,
             "this QP has path_mtu %u, above its port's active_mtu of %u, so "
             "its long packets cannot leave",
             qp->attr.mtu, rdma_port_active_mtu(qp->dev));
}

static void explain_silence(const RdmaQp *qp, const RdmaSendWr *wr, char *text)
{
    const RdmaQpAttr *attr = &qp->attr;
    RdmaLinkState link = rdma_port_link(qp->dev);

    if (link.up && !rdma_port_has_gid(qp->dev, &attr->route.sgid)) {
        RDMA_SAY(text, RDMA_ADDRESS_REMOVED,
                 rdma_gid_text(&attr->route.sgid).text);
    } else if (link.up && wr->opcode <= RDMA_OP_WRITE &&
               MIN(wr->data.length, attr->mtu) + RDMA_HEADER_ALLOWANCE >
                   link.mtu) {
        rdma_explain_path_mtu(qp, text);
    } else {
        RDMA_SAY(text,
                 "QP 0x%x at %s did not acknowledge it in %u tries (timeout "
                 "%u, MTU %u)%s",
                 attr->dest_qpn, rdma_gid_text(&attr->route.dgid).text,
                 attr->retry_count + 1, attr->timeout, attr->mtu,
                 link.up ? "" : ": this port is down");
    }
}

void rdma_explain_request(RdmaQp *qp, const RdmaSendWr *wr, RdmaStatus status,
                          char *text)
{
    const RdmaQpAttr *attr = &qp->attr;
    RdmaGidText peer = rdma_gid_text(&attr->route.dgid);

    switch (status) {
    case RDMA_STATUS_LOCAL_LENGTH:
        explain_length(qp, wr, text);
        break;
    case RDMA_STATUS_LOCAL_QP_OP:
        explain_operation(qp, wr, text);
        break;
    case RDMA_STATUS_LOCAL_PROTECTION:
        explain_list(qp->pd, &wr->data,
                     wr->opcode >= RDMA_OP_READ ? RDMA_ACCESS_LOCAL_WRITE :
                                                  RDMA_ACCESS_LOCAL_READ,
                     text);
        break;
    case RDMA_STATUS_MEMORY_MANAGEMENT:
        RDMA_SAY(text, "key 0x%x %s",
                 wr->opcode == RDMA_OP_FAST_REG ? wr->fast_reg.key :
                                                  wr->imm_or_rkey,
                 wr->opcode == RDMA_OP_FAST_REG ?
                     "is still valid, is not for fast registration in this "
                     "PD, or has pages that do not cover its length" :
                 qp->pd->context->extended ?
                     "is stale, or is not of a type 2 window in this PD" :
                     "is stale, or is not for fast registration in this PD");
        break;
    case RDMA_STATUS_REMOTE_INVALID_REQUEST:
    case RDMA_STATUS_REMOTE_ACCESS:
    case RDMA_STATUS_REMOTE_OP:
        RDMA_SAY(text, "it had %" PRIu64 " bytes for QP 0x%x at %s",
                 wr->data.length, attr->dest_qpn, peer.text);
        if (wr->opcode != RDMA_OP_SEND) {
            g_snprintf(strchr(text, 0), RDMA_TEXT_BYTES - strlen(text),
                       ", address 0x%" PRIx64 ", rkey 0x%x", wr->remote.addr,
                       wr->remote.rkey);
        }
        break;
    case RDMA_STATUS_RETRY_EXCEEDED:
        explain_silence(qp, wr, text);
        break;
    case RDMA_STATUS_RNR_RETRY_EXCEEDED:
        RDMA_SAY(text, "QP 0x%x at %s had no receive, and rnr_retry is %u",
                 attr->dest_qpn, peer.text, attr->rnr_retry);
        break;
    default:
        break;
    }
}

static void explain_completion(RdmaQp *qp, const RdmaCompletion *wc, char *text)
{
    if (wc->opcode < RDMA_OP_RECV) {
        rdma_explain_request(qp, qp->oldest_send, wc->status, text);
    } else if (wc->status == RDMA_STATUS_LOCAL_PROTECTION) {
        explain_list(rdma_qp_recv_pd(qp), &qp->recv.data,
                     RDMA_ACCESS_LOCAL_WRITE, text);
    } else if (wc->status == RDMA_STATUS_LOCAL_LENGTH) {
        RDMA_SAY(text, "the message is longer than its %" PRIu64 " bytes%s",
                 qp->recv.data.length,
                 rdma_qp_is_connected(qp) ? "" : ", of which the GRH takes 40");
    } else if (wc->status == RDMA_STATUS_LOCAL_QP_OP) {
        RDMA_SAY(text, "it has more SGEs than its queue was made for");
    } else if (wc->status == RDMA_STATUS_LOCAL_ACCESS) {
        RDMA_SAY(text, "the peer's request had a bad rkey");
    }
}

void rdma_explain_wait(RdmaQp *qp, char *text)
{
    uint32_t rule = qp->request_hold.rule ?: qp->completion_hold.rule;

    if (rule) {
        RDMA_SAY(text, "the end of rule %u's stall", rule);
    } else if (qp->backlog.length) {
        RDMA_SAY(text, "room in its CQ, with %u completions: poll it",
                 qp->backlog.length);
    } else if (qp->sends_seen && qp->attr.state != RDMA_QP_RTS) {
        RDMA_SAY(text, "the state RTS, as it is in %s",
                 rdma_qp_state_text(qp->attr.state));
    } else if (qp->oldest_send && qp->dev->backend->ops->explain_wait) {
        qp->dev->backend->ops->explain_wait(qp, text);
    } else if (qp->oldest_send) {
        RDMA_SAY(text, "the host's adapter, to complete %s wr_id %" PRIu64,
                 rdma_opcode_text(qp->oldest_send->opcode),
                 qp->oldest_send->id);
    }
}

static bool involves_peer(RdmaStatus status)
{
    return status >= RDMA_STATUS_REMOTE_INVALID_REQUEST;
}

RDMA_COLD void rdma_causes_completion_failed(RdmaQp *qp,
                                             const RdmaCompletion *wc)
{
    RdmaFailure failure = { .kind = RDMA_FAILURE_COMPLETION,
                            .qpn = qp->number };
    g_autofree char *blame = g_steal_pointer(&qp->blame);

    g_snprintf(failure.what, sizeof(failure.what), "%s wr_id %" PRIu64 ": %s",
               rdma_opcode_text(wc->opcode), wc->wr_id,
               rdma_status_text(wc->status));
    if (involves_peer(wc->status)) {
        failure.status = wc->status;
        failure.peer = qp->attr.route.dgid;
        failure.peer_qpn = qp->attr.dest_qpn;
    }
    if (blame && qp->blamed == wc->status) {
        g_strlcpy(failure.cause, blame, sizeof(failure.cause));
    } else {
        explain_completion(qp, wc, failure.cause);
    }
    rdma_failures_add(qp->dev, &failure);
}

static const RdmaSendWr *find_user(const RdmaQp *qp, uint32_t key, int *steps)
{
    for (const RdmaSendWr *wr = qp->oldest_send; wr && --*steps > 0;
         wr = wr->next) {
        for (uint32_t i = 0; i < wr->data.count; i++) {
            if (wr->data.sge[i].lkey == key && wr->data.sge[i].length) {
                return wr;
            }
        }
    }
    return NULL;
}

void rdma_causes_mr_destroyed(const RdmaMr *mr)
{
    RdmaDevice *dev = mr->pd->context->dev;
    RdmaFailures *log = dev->failures;
    int steps = MAX_SEARCH_STEPS;
    const RdmaSendWr *wr;
    const RdmaQp *qp;

    log->released_keys[log->releases++ % RDMA_KEPT_KEYS] = mr->key;
    if (mr->kind != RDMA_MR_USER || !dev->active) {
        return;
    }
    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        if (--steps < 0) {
            return;
        }
        if (qp->pd == mr->pd && (wr = find_user(qp, mr->key, &steps))) {
            rdma_failures_note(dev, RDMA_FAILURE_MISUSE, qp->number,
                               "a region was deregistered too early",
                               "%s wr_id %" PRIu64 " uses lkey 0x%x, and has "
                               "not completed",
                               rdma_opcode_text(wr->opcode), wr->id, mr->key);
            return;
        }
    }
}
