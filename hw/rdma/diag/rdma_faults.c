/*
 * Fault rules, and which of them fires.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_faults.h"

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_stats.h"

#define STATUS(name) RDMA_BIT(RDMA_STATUS_##name)

static void follow_rules(RdmaDevice *dev)
{
    RdmaFaults *faults = &dev->faults;

    faults->wanted = 0;
    for (uint32_t i = 0; i < dev->rules->count; i++) {
        faults->wanted |= RDMA_BIT(dev->rules->list[i].fault);
    }
    faults->active = faults->wanted || faults->hostile_timing;
}

RdmaFaultRule *rdma_faults_add(RdmaDevice *dev, const RdmaFaultRule *rule)
{
    RdmaRules *rules = dev->rules;
    RdmaFaultRule *added;

    if (rules->count == RDMA_MAX_FAULT_RULES) {
        g_free(rule->arguments);
        return NULL;
    }
    added = &rules->list[rules->count++];
    *added = *rule;
    added->number = ++rules->last_number;
    follow_rules(dev);
    return added;
}

bool rdma_faults_clear(RdmaDevice *dev, uint32_t number)
{
    RdmaRules *rules = dev->rules;
    uint32_t before = rules->count;

    rules->count = 0;
    for (uint32_t i = 0; i < before; i++) {
        if (number && rules->list[i].number != number) {
            rules->list[rules->count++] = rules->list[i];
        } else {
            g_free(rules->list[i].arguments);
        }
    }
    follow_rules(dev);
    return !number || rules->count < before;
}

/* SplitMix64: any seed suits it, and no library's release can change it. */
static double next_random(uint64_t *state)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15ULL;

    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9ULL;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebULL;
    return (double)((mixed ^ mixed >> 31) >> 11) / (double)(1ULL << 53);
}

double rdma_faults_random(RdmaDevice *dev)
{
    double value;

    rdma_lock(&dev->rules->lock);
    value = next_random(&dev->rules->random);
    rdma_unlock(&dev->rules->lock);
    return value;
}

uint32_t rdma_fault_statuses(RdmaOpcode opcode, bool reliable,
                             bool takes_receive)
{
    uint32_t always = STATUS(LOCAL_QP_OP) | STATUS(FLUSHED);
    uint32_t local = always | STATUS(LOCAL_LENGTH) | STATUS(LOCAL_PROTECTION);

    switch (opcode) {
    case RDMA_OP_FAST_REG:
    case RDMA_OP_LOCAL_INV:
    case RDMA_OP_BIND:
        return always | STATUS(MEMORY_MANAGEMENT);
    case RDMA_OP_RECV:
        return local;
    case RDMA_OP_RECV_WRITE_IMM:
        return always | STATUS(LOCAL_ACCESS);
    default:
        break;
    }
    if (!reliable) {
        return local;
    }
    return local | STATUS(BAD_RESPONSE) | STATUS(REMOTE_INVALID_REQUEST) |
           STATUS(REMOTE_OP) | STATUS(RETRY_EXCEEDED) |
           (opcode == RDMA_OP_SEND ? 0 : STATUS(REMOTE_ACCESS)) |
           (takes_receive && opcode <= RDMA_OP_WRITE ?
                STATUS(RNR_RETRY_EXCEEDED) :
                0);
}

/* Linux never recovers QP1, so without qp= only packet faults match QP1. */
bool rdma_fault_rule_covers(const RdmaFaultRule *rule, const RdmaQp *qp,
                            const RdmaGid *peer)
{
    return (rule->qpn ? qp && qp->number == rule->qpn :
                        !qp || qp->type != RDMA_QP_GSI ||
                            RDMA_BIT(rule->fault) & RDMA_PACKET_FAULTS) &&
           (rdma_gid_equal(&rule->peer, &(RdmaGid){ 0 }) ||
            (peer && rdma_gid_equal(&rule->peer, peer)));
}

static bool matches(const RdmaFaultRule *rule, const RdmaOccasion *occasion)
{
    return occasion->faults & RDMA_BIT(rule->fault) &&
           rule->operations & RDMA_BIT(occasion->operation) &&
           rule->directions & RDMA_BIT(occasion->direction) &&
           occasion->size >= rule->min_size &&
           occasion->size <= rule->max_size &&
           (!rule->message || rule->message == occasion->message) &&
           (!rule->status || occasion->statuses & RDMA_BIT(rule->status)) &&
           rdma_fault_rule_covers(rule, occasion->qp, occasion->peer);
}

RDMA_COLD const RdmaFaultRule *rdma_faults_fire(RdmaDevice *dev,
                                                const RdmaOccasion *occasion)
{
    RdmaRules *rules = dev->rules;
    const RdmaFaultRule *fired = NULL;

    if (!(dev->faults.wanted & occasion->faults)) {
        return NULL;
    }
    rdma_lock(&rules->lock);
    for (uint32_t i = 0; i < rules->count; i++) {
        RdmaFaultRule *rule = &rules->list[i];

        if (matches(rule, occasion) && ++rule->seen > rule->after &&
            rule->hits < rule->count &&
            next_random(&rule->random) < rule->probability && !fired) {
            rule->hits++;
            fired = rule;
        }
    }
    rdma_unlock(&rules->lock);
    if (fired) {
        rdma_stats_note(dev, RDMA_STAT_faults_injected,
                        occasion->qp ? occasion->qp->number : 0, fired->number);
    }
    return fired;
}
