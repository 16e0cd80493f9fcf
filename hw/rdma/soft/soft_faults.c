/*
 * What fault rules do to packets, on any link.
 *
 * A packet that is kept for later belongs to its QP. An outgoing one leaves
 * with the QP's replies.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_faults.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_cm_message.h"
#include "hw/rdma/soft/rc/rc_congestion.h"
#include "hw/rdma/soft/rc/rc_wake.h"
#include "soft_deliver.h"
#include "soft_route.h"

/* For all QPs together. Further packets are lost instead. */
#define MOST_KEPT 4096
#define IPV4_VERSION 4

typedef struct KeptPacket {
    int64_t until;
    RdmaDirection direction;
    bool awaits_another; /* reordered: kept until another packet passes */
    bool has_route;
    RdmaRoute route;
    RocePacket pkt;
    uint8_t ip_header[ROCE_IPV6_BYTES];
    uint8_t payload[];
} KeptPacket;

static unsigned operation_of(const RocePacket *pkt)
{
    static const uint8_t operations[] = {
        [ROCE_WRITE] = RDMA_OP_WRITE,
        [ROCE_READ_REQUEST] = RDMA_OP_READ,
        [ROCE_COMPARE_SWAP] = RDMA_OP_COMPARE_SWAP,
        [ROCE_FETCH_ADD] = RDMA_OP_FETCH_ADD,
        [ROCE_READ_RESPONSE] = RDMA_FAULT_ON_READ_RESPONSE,
        [ROCE_ACK] = RDMA_FAULT_ON_ACK,
        [ROCE_ATOMIC_ACK] = RDMA_FAULT_ON_ACK,
        [ROCE_DATAGRAM] = RDMA_OP_SEND,
        [ROCE_CNP] = RDMA_FAULT_ON_CNP,
        [ROCE_UC_SEND] = RDMA_OP_SEND,
        [ROCE_UC_WRITE] = RDMA_OP_WRITE,
    };

    return operations[pkt->kind];
}

static const RdmaFaultRule *fire(const SoftQp *sqp, const RocePacket *pkt,
                                 RdmaReader payload, const RdmaGid *peer,
                                 RdmaDirection direction)
{
    const RdmaQp *qp = sqp->qp;
    bool can_be_marked = qp->type == RDMA_QP_RC && rdma_qp_can_receive(qp) &&
                         pkt->kind != ROCE_ACK && pkt->kind != ROCE_CNP;

    return rdma_faults_fire(
        qp->dev,
        &(RdmaOccasion){ RDMA_PACKET_FAULTS &
                             ~(can_be_marked ? 0 : RDMA_BIT(RDMA_FAULT_ECN)),
                         qp, peer, operation_of(pkt), pkt->length,
                         qp->type == RDMA_QP_GSI ?
                             rdma_cm_message_of(payload, pkt->length).kind :
                             RDMA_CM_NONE,
                         .direction = direction });
}

static void await(SoftQp *sqp, int64_t until)
{
    if (until < sqp->kept_timer.deadline) {
        rdma_timer_start_at(rdma_soft_timers(sqp), &sqp->kept_timer, until);
    }
}

static void free_kept(SoftQp *sqp, KeptPacket *kept)
{
    __atomic_sub_fetch(&rdma_soft_of(sqp->qp->dev)->kept_packets, 1,
                       __ATOMIC_RELAXED);
    g_free(kept);
}

/* Packets that are due together keep their order. */
static void insert(SoftQp *sqp, KeptPacket *kept)
{
    GList *before = sqp->kept.tail;

    while (before && ((KeptPacket *)before->data)->until > kept->until) {
        before = before->prev;
    }
    g_queue_insert_after(&sqp->kept, before, kept);
    await(sqp, kept->until);
}

static void keep(SoftQp *sqp, const RocePacket *pkt, RdmaReader payload,
                 const RdmaRoute *route, const RdmaFaultRule *rule,
                 RdmaDirection direction)
{
    KeptPacket *kept =
        __atomic_add_fetch(&rdma_soft_of(sqp->qp->dev)->kept_packets, 1,
                           __ATOMIC_RELAXED) <= MOST_KEPT &&
                pkt->length <= RDMA_MAX_MTU ?
            rdma_budget_allocate(sqp->qp->dev, sizeof(*kept) + pkt->length) :
            NULL;

    if (kept) {
        rdma_reader_copy(payload, kept->payload, pkt->length);
    }
    if (!kept || rdma_reader_is_revoked(&payload)) {
        free_kept(sqp, kept);
        return;
    }
    kept->until = rdma_timer_now(rdma_soft_timers(sqp)) + rule->ns;
    kept->direction = direction;
    kept->awaits_another = rule->fault == RDMA_FAULT_REORDER;
    kept->has_route = route;
    kept->route = route ? *route : (RdmaRoute){ 0 };
    kept->pkt = *pkt;
    kept->pkt.payload =
        (RdmaReader){ .at = kept->payload, .left = pkt->length };
    if (direction == RDMA_INCOMING && pkt->ip_header) {
        kept->pkt.ip_header =
            memcpy(kept->ip_header, pkt->ip_header,
                   *pkt->ip_header >> 4 == IPV4_VERSION ? ROCE_IPV4_BYTES :
                                                          ROCE_IPV6_BYTES);
    }
    insert(sqp, kept);
}

/* A packet has passed, so the reordered packets before it are now due. */
static void overtake(SoftQp *sqp, RdmaDirection direction)
{
    GList *link = sqp->kept.head;

    while (link && sqp->qp->dev->faults.wanted & RDMA_BIT(RDMA_FAULT_REORDER)) {
        KeptPacket *kept = link->data;
        GList *next = link->next;

        if (kept->awaits_another && kept->direction == direction) {
            g_queue_delete_link(&sqp->kept, link);
            kept->awaits_another = false;
            kept->until = rdma_timer_now(rdma_soft_timers(sqp));
            insert(sqp, kept);
        }
        link = next;
    }
}

/* Does what both directions share. Returns whether the packet goes on. */
static bool passes(SoftQp *sqp, const RocePacket *pkt, RdmaReader payload,
                   const RdmaRoute *route, const RdmaFaultRule *rule,
                   RdmaDirection direction)
{
    uint32_t fault = rule ? RDMA_BIT(rule->fault) : 0;

    if (fault & RDMA_FAULTS_FROM(DELAY, REORDER)) {
        keep(sqp, pkt, payload, route, rule, direction);
    }
    if (fault &
        (RDMA_FAULTS_FROM(DROP, DELAY) | RDMA_BIT(RDMA_FAULT_REORDER))) {
        return false;
    }
    overtake(sqp, direction);
    return true;
}

static void deliver_one(SoftQp *sqp, RocePacket *pkt, const RdmaRoute *route)
{
    const RdmaFaultRule *rule =
        fire(sqp, pkt, pkt->payload, &pkt->sgid, RDMA_INCOMING);

    if (rule && rule->fault == RDMA_FAULT_CORRUPT) {
        rdma_soft_note(sqp, RDMA_STAT_rx_drop_icrc, pkt->psn);
    } else if (passes(sqp, pkt, pkt->payload, route, rule, RDMA_INCOMING)) {
        if (rule && rule->fault == RDMA_FAULT_ECN) {
            rdma_soft_receive_ecn_mark(sqp);
        }
        rdma_soft_check_and_deliver(sqp->qp, pkt, route);
    }
}

/* Rules count packets, so this takes a burst apart. */
RDMA_COLD void rdma_soft_deliver_with_faults(SoftQp *sqp, RocePacket *pkt,
                                             const RdmaRoute *route)
{
    uint32_t mtu = pkt->packets > 1 ? roce_burst_mtu(pkt) : 0;
    RocePacket first;

    do {
        first = *pkt;
        if (pkt->packets > 1) {
            roce_cut_burst(&first, mtu);
        }
        deliver_one(sqp, &first, route);
    } while (first.packets == 1 && roce_skip_packets(pkt, 1, mtu));
}

RDMA_COLD bool rdma_soft_intercept(SoftQp *sqp, SoftOutput *out)
{
    const RocePacket *pkt = &out->pkt;
    RdmaReader payload = rdma_soft_payload_of(out);
    const RdmaFaultRule *rule;
    bool on_netdev = out->link->ops->lossy;

    if (out->final) {
        return false;
    }
    rule = fire(sqp, pkt, payload, &out->route->dgid, RDMA_OUTGOING);
    out->corrupt = rule && rule->fault == RDMA_FAULT_CORRUPT;
    out->marked = rule && rule->fault == RDMA_FAULT_ECN;
    /* Shared memory has no ICRC and no ECN marks, so imitate their effects. */
    if (out->marked && !on_netdev) {
        rdma_soft_receive_cnp(sqp);
    }
    if ((on_netdev || !out->corrupt) &&
        passes(sqp, pkt, payload, out->route, rule, RDMA_OUTGOING)) {
        return false;
    }
    rdma_soft_cancel(out);
    return true;
}

RDMA_COLD bool rdma_soft_send_kept(SoftQp *sqp, SoftOutput *out)
{
    KeptPacket *kept = g_queue_peek_head(&sqp->to_send);

    if (out->final || out->sender != &sqp->responder.sender) {
        return false;
    }
    out->pkt = kept->pkt;
    out->datagram_route = kept->route;
    out->route = &out->datagram_route;
    out->link = rdma_soft_link_to(rdma_soft_of(sqp->qp->dev), out->route);
    if (rdma_soft_reserve(out)) {
        g_queue_pop_head(&sqp->to_send);
        if (kept->pkt.length) {
            rdma_sink_put(&out->sink, kept->payload, kept->pkt.length);
        }
        out->link->ops->commit(out->link, out);
        free_kept(sqp, kept);
    }
    return true;
}

void rdma_soft_kept_timer_expired(void *opaque)
{
    SoftQp *sqp = opaque;
    int64_t now = rdma_timer_now(rdma_soft_timers(sqp));
    KeptPacket *kept;

    while ((kept = g_queue_peek_head(&sqp->kept)) && kept->until <= now) {
        g_queue_pop_head(&sqp->kept);
        if (kept->direction == RDMA_OUTGOING) {
            g_queue_push_tail(&sqp->to_send, kept);
            rdma_soft_wake(sqp, &sqp->responder.sender, false);
        } else {
            rdma_soft_check_and_deliver(sqp->qp, &kept->pkt,
                                        kept->has_route ? &kept->route : NULL);
            free_kept(sqp, kept);
        }
    }
    if (kept) {
        await(sqp, kept->until);
    }
}

void rdma_soft_drop_kept(SoftQp *sqp)
{
    KeptPacket *kept;

    rdma_timer_remove(rdma_soft_timers(sqp), &sqp->kept_timer);
    while ((kept = g_queue_pop_head(&sqp->kept)) ||
           (kept = g_queue_pop_head(&sqp->to_send))) {
        free_kept(sqp, kept);
    }
}
