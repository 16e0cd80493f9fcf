/*
 * The verbs backend's part of saved state.
 *
 * The core calls these operations with the device lock. Loading may drop it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_SAVED_H
#define VERBS_SAVED_H

#include "verbs_state.h"

void rdma_verbs_serialize(RdmaBackend *backend, RdmaStateStream *stream);
void rdma_verbs_serialize_gid(RdmaBackend *backend, const RdmaGid *gid,
                              RdmaStateStream *stream);
void rdma_verbs_serialize_srq(RdmaSrq *srq, RdmaStateStream *stream);
void rdma_verbs_serialize_qp(RdmaQp *qp, RdmaStateStream *stream);

#endif
