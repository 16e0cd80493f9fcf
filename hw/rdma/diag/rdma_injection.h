/*
 * What rules and hostile timing do to requests, completions and objects.
 *
 * The data path calls it while faults are active, with the device lock and, if
 * that is shared, the QP's, unless a function says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_INJECTION_H
#define RDMA_INJECTION_H

#include "rdma_faults.h"

/* The guest has rung for sends. */
void rdma_injection_posted(RdmaQp *qp);
/* Whether its next request must stay in the ring. */
bool rdma_injection_holds_requests(RdmaQp *qp);
/* These may spoil a request that has just been taken. */
void rdma_injection_send(RdmaQp *qp, RdmaSendWr *wr);
void rdma_injection_receive(RdmaQp *qp, RdmaOpcode opcode, const RdmaGid *peer,
                            uint64_t size);
/* Returns true if it has kept the completion for later. */
bool rdma_injection_holds_completion(RdmaQp *qp, const RdmaCompletion *wc);

/* With no QP's lock: ends the holds that are due, or that this poll ends. */
void rdma_injection_release(RdmaDevice *dev, const RdmaCq *polled);

/* The rest need the device lock alone. */
void rdma_injection_rule_added(RdmaDevice *dev, RdmaFaultRule *rule);
/* That one, or with 0 all. */
void rdma_injection_rule_cleared(RdmaDevice *dev, uint32_t number);
/* For that long, or with 0 until the rule is cleared. */
void rdma_injection_stall(RdmaQp *qp, uint32_t rule, int64_t ns);
/* Saved state has no held completions, so they go before the VM stops. */
void rdma_injection_settle(RdmaDevice *dev);
/* It is being reset. */
void rdma_injection_forget(RdmaQp *qp);

#endif
