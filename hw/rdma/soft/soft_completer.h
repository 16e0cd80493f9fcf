/*
 * The RC requester's receiving half: ACKs, NAKs, responses, timeouts and
 * retries (IBA 9.7.6 and 9.9.2).
 *
 * soft_deliver.c, the requester and timers call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_COMPLETER_H
#define SOFT_COMPLETER_H

#include "soft_link.h"

void rdma_soft_receive_response(SoftQp *sqp, RocePacket *pkt);
/* Sends again all that is unacknowledged, without counting a retry. */
void rdma_soft_retransmit(SoftQp *sqp);
/* Completes finished requests. Returns false if that failed the QP. */
bool rdma_soft_retire(SoftQp *sqp);
void rdma_soft_start_ack_timer(SoftQp *sqp);
void rdma_soft_retry_timer_expired(void *opaque);
void rdma_soft_wake_requester(void *opaque);

#endif
