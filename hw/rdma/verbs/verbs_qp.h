/*
 * Host QPs and their states.
 *
 * Jobs call it with the device lock, which it drops around the host's calls.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_QP_H
#define VERBS_QP_H

#include "verbs_state.h"

struct VerbsQp {
    RdmaQp *qp; /* NULL once the guest has destroyed it */
    VerbsBackend *verbs;
    struct ibv_qp *host; /* NULL for QP1 */
    enum ibv_qp_state host_state; /* as last set */
    uint32_t epoch; /* changes when its requests are taken back */
    uint32_t events_received; /* events to wait for; guarded by control.lock */

    uint32_t sends_posted;
    uint32_t sends_completed;
    RdmaSendWr *unposted; /* the newest, if the host does not have it */
    bool unposted_is_done; /* it only waits for its turn to complete */
    bool may_invalidate;
    uint32_t recvs_posted; /* they stay in the guest's ring until they end */

    enum {
        VERBS_INLINE_NONE,
        VERBS_INLINE_WANTED,
        VERBS_INLINE_TRIED,
    } inline_state;
    struct ibv_mr *inline_room;
    uint32_t inline_used;

    GQueue recv_pins; /* a list for each of those, in the kernel's QPs */
    GSList *next_recv_pins;
    bool recv_waits;
    GQueue windows;
    GList link;
    GQueue *waits_in;
};

int rdma_verbs_create_qp(RdmaBackend *backend, RdmaQp *qp);
int rdma_verbs_modify_qp(RdmaQp *qp, const RdmaQpAttr *attr, uint32_t mask);
void rdma_verbs_query_qp(RdmaQp *qp);
void rdma_verbs_stop_qp(RdmaQp *qp);
void rdma_verbs_destroy_qp(RdmaQp *qp);
RdmaJob rdma_verbs_suspend;

#endif
