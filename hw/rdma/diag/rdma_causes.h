/*
 * The causes of failures, in a programmer's words.
 *
 * They are worked out afterwards, so the checks themselves cost no more. Each
 * text has RDMA_TEXT_BYTES.
 *
 * Whatever refuses or fails work calls it, with the device lock and, if that is
 * shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_CAUSES_H
#define RDMA_CAUSES_H

#include "hw/rdma/core/rdma_info.h"

#define RDMA_SAY(text, ...) g_snprintf(text, RDMA_TEXT_BYTES, __VA_ARGS__)
#define RDMA_ADDRESS_REMOVED "the guest has removed this QP's address, %s"

const char *rdma_opcode_text(RdmaOpcode opcode);
const char *rdma_qp_state_text(RdmaQpState state);
/* Of the first flag. */
const char *rdma_access_text(uint32_t access);

/* Returns false if the key does grant this. The caller holds no region. */
bool rdma_explain_key(RdmaPd *pd, RdmaSge range, uint32_t access, char *text);
void rdma_explain_request(RdmaQp *qp, const RdmaSendWr *wr, RdmaStatus status,
                          char *text);
void rdma_explain_completion(RdmaQp *qp, const RdmaCompletion *wc, char *text);
/* Leaves the text alone if nothing of the QP's waits. */
/* For a QP whose packets do not fit its own port. */
void rdma_explain_path_mtu(const RdmaQp *qp, char *text);
void rdma_explain_wait(RdmaQp *qp, char *text);

#endif
