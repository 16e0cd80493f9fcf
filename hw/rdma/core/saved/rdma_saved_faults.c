/*
 * Rules for faults, and the stalls that they have begun, in saved state.
 *
 * A rule is saved as its words, so loading checks it as the monitor does.
 *
 * pvrdma_saved.c calls it on a paused device, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/diag/rdma_fault_syntax.h"
#include "hw/rdma/diag/rdma_injection.h"
#include "rdma_saved.h"

static void save_words(const RdmaFaultRule *rule, RdmaStateStream *stream)
{
    g_autofree char *text = g_strstrip(
        g_strjoin(" ", rdma_fault_name(rule->fault), rule->arguments, NULL));

    rdma_state_number(stream, strlen(text), UINT32_MAX, "length");
    rdma_state_span(stream, text, strlen(text));
}

static RdmaFaultRule *load_words(RdmaDevice *dev, RdmaStateStream *stream)
{
    size_t len = rdma_state_number(stream, 0, UINT32_MAX, "length");
    g_autofree char *text = g_strndup(rdma_state_span(stream, NULL, len), len);
    g_auto(GStrv) words =
        g_regex_split_simple(" +", text ?: "", G_REGEX_RAW, 0);
    RdmaFaultRule rule;
    g_autofree char *error =
        rdma_fault_parse((const char *const *)words, true, &rule);

    return rdma_state_check(stream, !error, "rule for faults") ?
               rdma_faults_add(dev, &rule) :
               NULL;
}

void rdma_faults_serialize(RdmaDevice *dev, RdmaStateStream *stream)
{
    RdmaRules *rules = dev->rules;
    uint32_t count = rules->count, last = 0;

    RDMA_STATE_FIELD(stream, count, RDMA_MAX_FAULT_RULES);
    if (rdma_state_is_loading(stream)) {
        rdma_faults_clear(dev, 0);
    }
    for (uint32_t i = 0; i < count && !stream->error; i++) {
        RdmaFaultRule *rule = &rules->list[i];

        if (stream->saved) {
            save_words(rule, stream);
        } else if (!load_words(dev, stream)) {
            return;
        }
        RDMA_STATE_FIELD(stream, rule->number, INT32_MAX);
        rdma_state_check(stream, rule->number > last, "rule's number");
        last = rule->number;
        RDMA_STATE_FIELD(stream, rule->seen, UINT64_MAX);
        RDMA_STATE_FIELD(stream, rule->hits, rule->count);
        RDMA_STATE_FIELD(stream, rule->random, UINT64_MAX);
    }
    RDMA_STATE_FIELD(stream, rules->last_number, INT32_MAX);
    rdma_state_check(stream, rules->last_number >= last, "rule's number");
}

void rdma_stall_serialize(RdmaQp *qp, RdmaStateStream *stream)
{
    RdmaHold hold = qp->request_hold;
    int64_t ns = hold.until == RDMA_NEVER ?
                     0 :
                     MAX(hold.until - rdma_timer_now(&qp->dev->timers), 1);

    RDMA_STATE_FIELD(stream, qp->has_stalled, true);
    if (RDMA_STATE_FIELD(stream, hold.rule, qp->dev->rules->last_number)) {
        RDMA_STATE_FIELD(stream, ns, INT64_MAX / 2);
        if (rdma_state_is_loading(stream)) {
            rdma_injection_stall(qp, hold.rule, ns);
        }
    }
}
