/*
 * The host's asynchronous events.
 *
 * The completion thread handles the events, and takes the device lock. Jobs
 * wait for some events without the lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_EVENTS_H
#define VERBS_EVENTS_H

#include "verbs_state.h"

gboolean rdma_verbs_event_ready(int fd, GIOCondition condition, void *opaque);
/* Without the lock. Waits briefly for a last WQE, or a drained queue. */
bool rdma_verbs_wait_for_event(VerbsQp *vqp, enum ibv_event_type type);

#endif
