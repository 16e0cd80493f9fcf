/*
 * The hooks by which the core reaches hw/rdma/diag, which fills them in.
 *
 * A healthy stream of messages reaches none of them. The core calls a hook with
 * the device lock and, if the device lock is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_DIAG_OPS_H
#define RDMA_DIAG_OPS_H

#include "rdma_info.h"

typedef struct RdmaDiagOps {
    /* After a failure. rdma_failures.h and rdma_causes.h describe these. */
    void (*note)(RdmaDevice *dev, RdmaFailureKind kind, uint32_t qpn,
                 const char *what, const char *format, ...) G_GNUC_PRINTF(5, 6);
    void (*completion_failed)(RdmaQp *qp, const RdmaCompletion *wc);
    bool (*explain_key)(RdmaPd *pd, RdmaSge range, uint32_t access, char *text);
    void (*explain_request)(RdmaQp *qp, const RdmaSendWr *wr, RdmaStatus status,
                            char *text);

    /* While faults are active. rdma_injection.h describes these. */
    void (*sends_posted)(RdmaQp *qp);
    bool (*holds_requests)(RdmaQp *qp);
    void (*send_fetched)(RdmaQp *qp, RdmaSendWr *wr);
    bool (*holds_completion)(RdmaQp *qp, const RdmaCompletion *wc);

    /* From commands, with the device lock held exclusively. */
    void (*mr_destroyed)(const RdmaMr *mr);
    void (*qp_reset)(RdmaQp *qp);
} RdmaDiagOps;

#endif
