/*
 * Registered room for inline payloads, as an adapter's own may be too small.
 *
 * A QP gets the room with its first inline request. The room fills from the
 * start, and is empty again when the host has completed all of the QP's sends.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_INLINE_H
#define VERBS_INLINE_H

#include "verbs_request.h"

/* Copies wr->payload into the room, and fills in the one SGE. */
VerbsAction rdma_verbs_place_inline(VerbsQp *vqp, const RdmaSendWr *wr,
                                    struct ibv_sge *sge);
/* From a job, once the host's QP has gone. */
void rdma_verbs_free_inline(VerbsQp *vqp);

#endif
