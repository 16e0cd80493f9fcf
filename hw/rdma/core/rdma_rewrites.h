/*
 * For a host whose emulator does not see the device's writes, and would go on
 * running its translation of the code that they replaced.
 *
 * Such a host writes the same bytes again, through the emulator. The host does
 * so for fast registrations, which is how files reach the guest's page cache,
 * and the kernel's completions wait for the rewrite. A process's regions get no
 * rewrites: the driver frees their pages without waiting for the device, so a
 * rewrite could land in a page that has another use by then.
 *
 * rdma_rewrites_add and rdma_rewrites_hold may share the device lock, and take
 * the rewrites' lock last. The others need the device lock exclusively.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_REWRITES_H
#define RDMA_REWRITES_H

#include "rdma_host.h"
#include "rdma_types.h"

/* After a write. Returns false if the host is too far behind. */
bool rdma_rewrites_add(RdmaDevice *dev, uint64_t addr, size_t len);
/* Queues a completion behind the spans, with the same result. */
bool rdma_rewrites_hold(RdmaCq *cq, RdmaQp *qp, const RdmaCompletion *wc);
/* Drops a QP's completions. With NULL, drops the spans too. */
void rdma_rewrites_purge(RdmaDevice *dev, const RdmaQp *qp);
/* As pvrdma_next_rewrites. */
size_t rdma_rewrites_next(RdmaDevice *dev, RdmaDmaSpan *spans, size_t most);

#endif
