/*
 * Host CQs, and moving their completions to the guest's.
 *
 * Jobs, doorbells and the completion thread call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_CQ_H
#define VERBS_CQ_H

#include "verbs_state.h"

struct VerbsCq {
    RdmaCq *cq; /* NULL once the guest has destroyed it */
    VerbsBackend *verbs;
    struct ibv_cq *host;
    uint64_t demand; /* the most that its QPs can have outstanding */
    GHashTable *srq_users; /* how many of its QPs receive from each SRQ */
    bool armed;
    bool polled;
    bool resizing;
    RdmaTimer watchdog;
    GList polled_node; /* in the backend's queue while data is set */
};

int rdma_verbs_create_cq(RdmaBackend *backend, RdmaCq *cq);
void rdma_verbs_destroy_cq(RdmaCq *cq);
/* From a job. Reserves room for a QP's completions (1), or frees it (-1). */
void rdma_verbs_cq_reserve(const RdmaQp *qp, int sign);
void rdma_verbs_poll_cq(RdmaCq *cq);
/* Fills the other CQs that the guest polls, which spares the guest an exit. */
void rdma_verbs_poll_other_cqs(VerbsBackend *verbs);
void rdma_verbs_arm_cq(RdmaCq *cq);
/* Takes all that the host's CQ holds now. */
void rdma_verbs_cq_drain(VerbsCq *vcq);
RdmaJob rdma_verbs_resume;
gboolean rdma_verbs_channel_ready(int fd, GIOCondition condition, void *opaque);

#endif
