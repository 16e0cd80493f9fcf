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

int rdma_verbs_create_qp(RdmaBackend *backend, RdmaQp *qp);
int rdma_verbs_modify_qp(RdmaQp *qp, const RdmaQpAttr *attr, uint32_t mask);
void rdma_verbs_query_qp(RdmaQp *qp);
void rdma_verbs_stop_qp(RdmaQp *qp);
void rdma_verbs_destroy_qp(RdmaQp *qp);
RdmaJob rdma_verbs_suspend;
/* After that job. Returns false if the adapter refuses. */
bool rdma_verbs_reset_host_qps(RdmaDevice *dev);

#endif
