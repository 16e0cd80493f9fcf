/*
 * Doorbells in RAM, which the device polls. Without doorbells=polled, each
 * function does nothing.
 *
 * A timer calls it with the device lock, which may be shared. Commands and the
 * host hold that lock exclusively.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_POLLED_H
#define PVRDMA_POLLED_H

#include "pvrdma_state.h"

void pvrdma_polled_init(Pvrdma *pv, void *pages);
/* After whatever may have made or destroyed contexts or QPs. */
void pvrdma_polled_follow_objects(Pvrdma *pv);
/* Acts on all posted requests, as a command must not overtake them. */
void pvrdma_polled_catch_up(Pvrdma *pv);
/* Before the VM stops: leaves nothing for saved state to miss. */
void pvrdma_polled_settle(Pvrdma *pv);

#endif
