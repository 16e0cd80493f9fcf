/*
 * Copying once: lending a same-host peer the bytes of a run where they lie in
 * the guest's RAM, and revoking the loan before the guest may reuse them.
 *
 * The bulk lane calls it with its lock for writing. The rest need the device
 * lock, and only a QP's or a request's revocation may share it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SHM_ZERO_COPY_H
#define SHM_ZERO_COPY_H

#include "shm_peers.h"

/* These two stand around the reading of a run's payload. */
void rdma_soft_begin_zero_copy(SoftPeer *peer, SoftOutput *out);
/* Leaves a list in the ring and returns true, or else leaves the bytes. */
bool rdma_soft_finish_zero_copy(SoftPeer *peer, SoftOutput *out);

void rdma_soft_revoke_qp(SoftQp *sqp);
void rdma_soft_revoke_request(SoftQp *sqp, const RdmaSendWr *wr);
/* As the operations destroy_mr and ram_changed. */
void rdma_soft_revoke_key(RdmaMr *mr);
void rdma_soft_follow_ram(RdmaBackend *backend);

#endif
