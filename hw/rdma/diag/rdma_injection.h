/*
 * What fault rules and hostile timing do to requests, completions and objects.
 *
 * The data path calls these while faults are active, with the device lock and,
 * if the device lock is shared, the QP's, unless a function says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_INJECTION_H
#define RDMA_INJECTION_H

#include "rdma_faults.h"

/* The guest rang the send doorbell. */
void rdma_injection_posted(RdmaQp *qp);
/* Whether the QP's next request must stay in the ring. */
bool rdma_injection_holds_requests(RdmaQp *qp);
/* These two may give a request that has just been fetched a bad status. */
void rdma_injection_send(RdmaQp *qp, RdmaSendWr *wr);
void rdma_injection_receive(RdmaQp *qp, RdmaOpcode opcode, const RdmaGid *peer,
                            uint64_t size);
/* Returns true if the completion is kept for later. */
bool rdma_injection_holds_completion(RdmaQp *qp, const RdmaCompletion *wc);

/* With no QP's lock: ends the holds that are due, or end when `polled` is. */
void rdma_injection_release(RdmaDevice *dev, const RdmaCq *polled);

/* The rest need the device lock exclusively. */
void rdma_injection_rule_added(RdmaDevice *dev, RdmaFaultRule *rule);
/* Ends the stalls of a rule, or with 0 of all rules. */
void rdma_injection_rule_cleared(RdmaDevice *dev, uint32_t number);
/* Holds the QP's requests for `ns`, or with 0 until the rule is cleared. */
void rdma_injection_stall(RdmaQp *qp, uint32_t rule, int64_t ns);
/* Releases held completions before the VM stops, as saved state has none. */
void rdma_injection_settle(RdmaDevice *dev);
/* Drops the holds of a QP that is being reset. */
void rdma_injection_forget(RdmaQp *qp);

#endif
