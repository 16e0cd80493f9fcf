/*
 * Zero copy: a descriptor tells a same-host peer where a burst's bytes lie in
 * the guest's RAM, and is revoked before the guest may reuse them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SHM_ZERO_COPY_H
#define SHM_ZERO_COPY_H

#include "shm_link.h"

/* These two come before and after the sender reads a burst's payload. */
void rdma_soft_begin_zero_copy(SoftPeer *peer, SoftOutput *out);
/* Writes a descriptor and returns true, or else copies the bytes. */
bool rdma_soft_finish_zero_copy(SoftPeer *peer, SoftOutput *out);

/* As the operation `revoke` of SoftLinkOps. */
void rdma_soft_revoke_in_ring(SoftLink *bulk, const RdmaSendWr *request,
                              uint32_t qpn);
void rdma_soft_revoke_key(const SoftShm *shm, uint32_t key);

#endif
