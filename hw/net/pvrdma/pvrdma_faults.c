/*
 * Fault rules: the host's calls, and the commands that a rule can fail.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_faults.h"

#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/diag/rdma_failures.h"
#include "hw/rdma/diag/rdma_fault_syntax.h"
#include "hw/rdma/diag/rdma_injection.h"

uint32_t pvrdma_inject(Pvrdma *pv, const char *const *words, char **error)
{
    RdmaDevice *dev = &pv->rdma;
    RdmaFaultRule rule, *added;

    *error = rdma_fault_parse(words, dev->backend->ops->injects_faults, &rule);
    if (*error) {
        return 0;
    }
    added = rdma_faults_add(dev, &rule);
    if (!added) {
        *error = g_strdup_printf("a device has at most %d rules: clear some",
                                 RDMA_MAX_FAULT_RULES);
        return 0;
    }
    rdma_injection_rule_added(dev, added);
    return added->number;
}

char *pvrdma_add_rules(Pvrdma *pv, const char *rules)
{
    g_auto(GStrv) each = g_strsplit(rules ?: "", ";", -1);
    g_autofree char *error = NULL;

    for (size_t i = 0; each[i] && !error; i++) {
        g_auto(GStrv) words =
            g_regex_split_simple("\\s+", g_strstrip(each[i]), G_REGEX_RAW, 0);

        if (*each[i]) {
            pvrdma_inject(pv, (const char *const *)words, &error);
        }
    }
    return error ? g_strconcat("faults=: ", error, NULL) : NULL;
}

bool pvrdma_clear_faults(Pvrdma *pv, uint32_t rule)
{
    rdma_injection_rule_cleared(&pv->rdma, rule);
    return rdma_faults_clear(&pv->rdma, rule);
}

void pvrdma_foreach_rule(Pvrdma *pv,
                         void (*visit)(const RdmaFaultSummary *rule,
                                       void *opaque),
                         void *opaque)
{
    const RdmaRules *rules = pv->rdma.rules;

    for (uint32_t i = 0; i < rules->count; i++) {
        const RdmaFaultRule *rule = &rules->list[i];

        visit(&(RdmaFaultSummary){ rule->number, rdma_fault_name(rule->fault),
                                   rule->arguments, rule->seen, rule->hits },
              opaque);
    }
}

static bool is_for_provider(const RdmaDevice *dev, const PvrdmaRequest *request)
{
    const RdmaContext *context =
        rdma_table_get(&dev->contexts, request->handle);
    const RdmaPd *pd = rdma_table_get(&dev->pds, request->create_mr.pd_handle);

    return request->cmd == PVRDMA_COMMAND_CREATE_PD ?
               context && context->extended && !context->users :
               request->cmd == PVRDMA_COMMAND_CREATE_MR && pd && pd->internal;
}

/*
 * Returns false for the commands that no rule may fail: those that stop a QP,
 * those that the kernel issues to set up QP1, and the extended provider's own.
 */
static bool describe(RdmaDevice *dev, const PvrdmaRequest *request,
                     RdmaOccasion *occasion)
{
    static const uint8_t operations[] = {
        [PVRDMA_COMMAND_CREATE_PD] = RDMA_FAULT_ON_ALLOC_PD,
        [PVRDMA_COMMAND_CREATE_MR] = RDMA_FAULT_ON_REG_MR,
        [PVRDMA_COMMAND_CREATE_CQ] = RDMA_FAULT_ON_CREATE_CQ,
        [PVRDMA_COMMAND_CREATE_QP] = RDMA_FAULT_ON_CREATE_QP,
        [PVRDMA_COMMAND_MODIFY_QP] = RDMA_FAULT_ON_MODIFY_QP,
        [PVRDMA_COMMAND_CREATE_SRQ] = RDMA_FAULT_ON_CREATE_SRQ,
    };
    const RdmaQp *gsi = rdma_table_get(&dev->qps, RDMA_GSI_HANDLE);
    uint32_t state = request->modify_qp.attrs.qp_state;

    if (request->cmd >= G_N_ELEMENTS(operations) || !operations[request->cmd] ||
        is_for_provider(dev, request) ||
        !(dev->contexts.count > 1 || (gsi && gsi->attr.state == RDMA_QP_RTS))) {
        return false;
    }
    occasion->operation = operations[request->cmd];
    if (request->cmd == PVRDMA_COMMAND_CREATE_MR) {
        occasion->size = request->create_mr.length;
    }
    if (request->cmd != PVRDMA_COMMAND_MODIFY_QP) {
        return true;
    }
    occasion->qp = rdma_table_get(&dev->qps, request->modify_qp.qp_handle);
    occasion->peer = occasion->qp ? &occasion->qp->attr.route.dgid : NULL;
    return !(request->modify_qp.attr_mask & PVRDMA_MASK_STATE) ||
           (state != PVRDMA_STATE_RESET && state != PVRDMA_STATE_ERR);
}

static int inject(RdmaDevice *dev, RdmaOccasion *occasion, const char *name)
{
    const RdmaFaultRule *rule;
    g_autofree char *what = NULL;

    occasion->faults = RDMA_BIT(RDMA_FAULT_COMMAND_ERROR);
    rule = rdma_faults_fire(dev, occasion);
    if (!rule) {
        return 0;
    }
    what = g_strconcat(name, " failed", NULL);
    rdma_failures_note(dev, RDMA_FAILURE_OTHER,
                       occasion->qp ? occasion->qp->number : 0, what,
                       "injected by rule %u", rule->number);
    return ENOMEM;
}

int pvrdma_inject_command(Pvrdma *pv, const PvrdmaRequest *request,
                          const char *name)
{
    RdmaOccasion occasion = { 0 };

    return describe(&pv->rdma, request, &occasion) ?
               inject(&pv->rdma, &occasion, name) :
               0;
}

int pvrdma_inject_call(Pvrdma *pv, unsigned operation, const char *name)
{
    return inject(&pv->rdma, &(RdmaOccasion){ .operation = operation }, name);
}
