/*
 * QP1, whose connection manager messages (MADs) go through rdmacm-mux.
 *
 * verbs_send.c and jobs call it with the device lock. The MAD thread takes that
 * lock for each record that arrives.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_MAD_H
#define VERBS_MAD_H

#include "verbs_state.h"

/* The backend shuts the socket down to ask the host for a new connection. */
void rdma_verbs_set_mux(RdmaBackend *backend, int fd);
RdmaStatus rdma_verbs_send_mad(VerbsQp *vqp, const RdmaSendWr *wr);

#endif
