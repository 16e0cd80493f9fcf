/*
 * Sending again: retries, ACK timeouts and RNR waits (IBA 9.7.6 and 9.9.2).
 *
 * The completer, timers and the backend call it, with the device lock and, if
 * that is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_RETRY_H
#define RC_RETRY_H

#include "rc_qp.h"

void rdma_soft_retry_timer_expired(void *opaque);
/* Sends again all that is unacknowledged, without counting a retry. */
void rdma_soft_retransmit(SoftQp *sqp);
/* After a sign of loss. `is_news` unless the sign may be of a known loss. */
void rdma_soft_recover(SoftQp *sqp, bool is_news);
/* This response has come, but an earlier READ's or atomic's has not. */
void rdma_soft_receive_stray_response(SoftQp *sqp, uint64_t sequence);
void rdma_soft_receive_rnr_nak(SoftQp *sqp, uint8_t timer_code);
void rdma_soft_fail_oldest(SoftQp *sqp, RdmaStatus status);

#endif
