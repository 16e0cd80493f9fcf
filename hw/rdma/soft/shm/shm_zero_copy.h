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

#include "shm_link.h"

/* These two stand around the reading of a run's payload. */
void rdma_soft_begin_zero_copy(SoftPeer *peer, SoftOutput *out);
/* Leaves a list in the ring and returns true, or else leaves the bytes. */
bool rdma_soft_finish_zero_copy(SoftPeer *peer, SoftOutput *out);

/* As the operation `revoke` of SoftLinkOps. */
void rdma_soft_revoke_in_ring(SoftLink *bulk, const RdmaSendWr *request,
                              uint32_t qpn);
void rdma_soft_revoke_key(const SoftShm *shm, uint32_t key);

#endif
