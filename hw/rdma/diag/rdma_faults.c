/*
 * Rules for faults on demand, and which of them fires.
 *
 * The monitor changes rules, with the device lock alone. The data path matches
 * them with that shared, and it takes the rules' lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_faults.h"

#include "hw/rdma/core/rdma_device.h"

static void follow_rules(RdmaFaults *faults)
{
    faults->wanted = 0;
    for (uint32_t i = 0; i < faults->count; i++) {
        faults->wanted |= RDMA_BIT(faults->rules[i].fault);
    }
    faults->active = faults->wanted || faults->hostile_timing;
}

RdmaFaultRule *rdma_faults_add(RdmaDevice *dev, const RdmaFaultRule *rule)
{
    RdmaFaults *faults = &dev->faults;
    RdmaFaultRule *added;

    if (faults->count == RDMA_MAX_FAULT_RULES) {
        g_free(rule->arguments);
        return NULL;
    }
    added = &faults->rules[faults->count++];
    *added = *rule;
    added->number = ++faults->last_number;
    follow_rules(faults);
    return added;
}

bool rdma_faults_clear(RdmaDevice *dev, uint32_t number)
{
    RdmaFaults *faults = &dev->faults;
    uint32_t before = faults->count;

    faults->count = 0;
    for (uint32_t i = 0; i < before; i++) {
        if (number && faults->rules[i].number != number) {
            faults->rules[faults->count++] = faults->rules[i];
        } else {
            g_free(faults->rules[i].arguments);
        }
    }
    follow_rules(faults);
    return !number || faults->count < before;
}

/* SplitMix64, which any seed suits, and which no library's release changes. */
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

    rdma_lock(&dev->faults.lock);
    value = next_random(&dev->faults.random);
    rdma_unlock(&dev->faults.lock);
    return value;
}

/* Linux does not recover QP1, so only its packets match without being named. */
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
    RdmaFaults *faults = &dev->faults;
    const RdmaFaultRule *fired = NULL;

    if (!(faults->wanted & occasion->faults)) {
        return NULL;
    }
    rdma_lock(&faults->lock);
    for (uint32_t i = 0; i < faults->count; i++) {
        RdmaFaultRule *rule = &faults->rules[i];

        if (matches(rule, occasion) && ++rule->seen > rule->after &&
            rule->hits < rule->count &&
            next_random(&rule->random) < rule->probability && !fired) {
            rule->hits++;
            fired = rule;
        }
    }
    rdma_unlock(&faults->lock);
    if (fired) {
        rdma_stats_note(dev, RDMA_STAT_faults_injected,
                        occasion->qp ? occasion->qp->number : 0, fired->number);
    }
    return fired;
}
