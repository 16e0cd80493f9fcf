/*
 * Gives a device its fault rules, its failure log, and the core's hooks.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_diag.h"

#include "hw/rdma/core/rdma_device.h"
#include "rdma_causes.h"
#include "rdma_failures.h"
#include "rdma_injection.h"

static const RdmaDiagOps diag_ops = {
    .note = rdma_failures_note,
    .completion_failed = rdma_causes_completion_failed,
    .explain_key = rdma_explain_key,
    .explain_request = rdma_explain_request,
    .sends_posted = rdma_injection_posted,
    .holds_requests = rdma_injection_holds_requests,
    .send_fetched = rdma_injection_send,
    .holds_completion = rdma_injection_holds_completion,
    .mr_destroyed = rdma_causes_mr_destroyed,
    .qp_reset = rdma_injection_forget,
};

/*
 * The timer holds the rules' lock, which comes after a QP's, so only flag it.
 */
static void note_holds_due(void *rules)
{
    RDMA_STORE(((RdmaRules *)rules)->holds_due, true);
}

void rdma_diag_init(RdmaDevice *dev)
{
    RdmaRules *rules = g_new0(RdmaRules, 1);

    rdma_timer_init(&rules->timer, &rules->lock, note_holds_due, rules);
    dev->rules = rules;
    dev->failures = g_new0(RdmaFailures, 1);
    dev->diag_ops = &diag_ops;
    dev->faults.active = dev->faults.hostile_timing;
}

void rdma_diag_destroy(RdmaDevice *dev)
{
    rdma_faults_clear(dev, 0);
    g_free(dev->rules);
    g_free(dev->failures);
}
