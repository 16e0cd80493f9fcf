/*
 * The extended provider's calls: what a process asks of the device past its
 * kernel.
 *
 * A doorbell only notes a call, with the device lock, which may be shared. The
 * kernel's next command runs it, from its job. So a call has the exclusive lock
 * and may block, whichever way doorbells arrive.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_CALLS_H
#define PVRDMA_CALLS_H

#include "pvrdma_state.h"

/*
 * Takes a write to PVRDMA_DOORBELL_CALL. Returns false if the context may make
 * none.
 */
bool pvrdma_calls_ring(Pvrdma *pv, uint32_t handle, uint32_t value);
void pvrdma_calls_run(Pvrdma *pv);

#endif
