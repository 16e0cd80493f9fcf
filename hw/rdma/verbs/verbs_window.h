/*
 * Fast registration, by memory windows.
 *
 * Jobs, posting and completions call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_WINDOW_H
#define VERBS_WINDOW_H

#include "verbs_request.h"

int rdma_verbs_window_create(VerbsBackend *verbs, RdmaMr *mr);
void rdma_verbs_window_destroy(VerbsBackend *verbs, RdmaMr *mr);
void rdma_verbs_free_windows(VerbsQp *vqp);
VerbsPin *rdma_verbs_window_pin(const RdmaMr *mr);
VerbsAction rdma_verbs_fast_register(VerbsQp *vqp, RdmaSendWr *wr,
                                     struct ibv_send_wr *host);
VerbsAction rdma_verbs_invalidate(VerbsQp *vqp, RdmaSendWr *wr,
                                  struct ibv_send_wr *host);
void rdma_verbs_invalidated_by_peer(RdmaPd *pd, uint32_t key);

#endif
