/*
 * The causes of failures, in a programmer's words.
 *
 * A cause is worked out after the failure, so the checks themselves cost no
 * more. Each `text` has room for RDMA_TEXT_BYTES.
 *
 * Code that refuses or fails work calls these with the device lock and, if the
 * device lock is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_CAUSES_H
#define RDMA_CAUSES_H

#include "hw/rdma/core/rdma_info.h"

#define RDMA_ADDRESS_REMOVED "the guest has removed this QP's address, %s"

/* Returns false if the key grants the access. The caller holds no region. */
bool rdma_explain_key(RdmaPd *pd, RdmaSge range, uint32_t access, char *text);
void rdma_explain_request(RdmaQp *qp, const RdmaSendWr *wr, RdmaStatus status,
                          char *text);
/* For a QP whose packets do not fit its own port. */
void rdma_explain_path_mtu(const RdmaQp *qp, char *text);
/* Leaves the text alone if nothing of the QP's waits. */
void rdma_explain_wait(RdmaQp *qp, char *text);

/* Logs the failure of the QP's oldest send request, or of its receive. */
void rdma_causes_completion_failed(RdmaQp *qp, const RdmaCompletion *wc);
/* Remembers the key, and logs a request that still uses the region. */
void rdma_causes_mr_destroyed(const RdmaMr *mr);

#endif
