/*
 * For a host whose emulator does not see the device's writes, and would go on
 * running its translation of the code that they replaced.
 *
 * Such a host writes the same bytes again, through the emulator. It does so for
 * fast registrations, which is how files reach the guest's page cache, and the
 * kernel's completions wait until it has. A process's regions cannot have that:
 * the driver frees their pages without waiting for the device, so a rewrite
 * could land in a page that has another use by then.
 *
 * Regions and CQs call it with the device lock, which may be shared. The rest
 * need the device lock alone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_REWRITES_H
#define RDMA_REWRITES_H

#include "rdma_host.h"
#include "rdma_types.h"

/* After a write. Returns false if the host is too far behind. */
bool rdma_rewrites_add(RdmaDevice *dev, uint64_t addr, size_t len);
/* The same for a completion, which waits for the spans before it. */
bool rdma_rewrites_hold(RdmaCq *cq, RdmaQp *qp, const RdmaCompletion *wc);
/* Drops a QP's completions. With NULL, drops the spans too. */
void rdma_rewrites_purge(RdmaDevice *dev, const RdmaQp *qp);
/* As pvrdma_next_rewrites. */
size_t rdma_rewrites_next(RdmaDevice *dev, RdmaDmaSpan *spans, size_t most);

#endif
