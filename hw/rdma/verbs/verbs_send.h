/*
 * Passing send requests to the host, and completing them in order.
 *
 * Doorbells, the device's run and verbs_cq.c call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_SEND_H
#define VERBS_SEND_H

#include "verbs_state.h"

void rdma_verbs_post_sends(VerbsQp *vqp);
void rdma_verbs_send_completed(VerbsQp *vqp, uint32_t index, RdmaStatus status);
void rdma_verbs_cancel_sends(VerbsQp *vqp);

#endif
