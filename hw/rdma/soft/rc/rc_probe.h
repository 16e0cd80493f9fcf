/*
 * Probing for a loss that no later packet can show, as TCP does (RFC 8985).
 *
 * The probe timer and rc_replies.c call it, with the device lock and, if that
 * is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_PROBE_H
#define RC_PROBE_H

#include "rc_qp.h"

void rdma_soft_probe_timer_expired(void *opaque);
/* Probes leave with the replies: the requester may be waiting for its path. */
bool rdma_soft_make_probe(SoftQp *sqp, SoftOutput *out);

#endif
