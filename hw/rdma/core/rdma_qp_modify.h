/*
 * Modifying a QP: its state machine (IBA 10.3) and its attributes.
 *
 * Commands call these from jobs, with the device lock held exclusively.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_QP_MODIFY_H
#define RDMA_QP_MODIFY_H

#include "rdma_qp.h"

int rdma_qp_modify(RdmaQp *qp, const RdmaQpAttr *attr, uint32_t mask);
/* Whether commands could have given a loaded QP its attributes. */
bool rdma_qp_is_valid(const RdmaQp *qp);
/* Moves the QP to RESET, and drops its requests without completions. */
void rdma_qp_reset(RdmaQp *qp);

#endif
