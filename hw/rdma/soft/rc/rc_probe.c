/*
 * Probing for a loss that no later packet can show, as TCP does (RFC 8985).
 *
 * When an answer is a few round trips late, the oldest and the newest packet go
 * again. Any responder answers the first, even after a NAK, and the second then
 * draws an ACK or a new NAK. A probe spends no retry and moves no ACK timer.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_probe.h"

#include "rc_path.h"
#include "rc_requester.h"
#include "rc_wake.h"

enum {
    PROBE_OLDEST = 1,
    PROBE_NEWEST = 2,
};

static RdmaSendWr *request_with(const SoftQp *sqp, uint64_t sequence)
{
    RdmaSendWr *wr = sqp->qp->oldest_send;

    while (sequence >= wr->sequence.first + wr->sequence.count) {
        wr = wr->next;
    }
    return wr;
}

static bool is_long_read(const RdmaSendWr *wr)
{
    return wr->opcode == RDMA_OP_READ && wr->sequence.count > 1;
}

/*
 * A READ's newest request goes again whole. Once Soft-RoCE has repeated the end
 * of a request, it refuses to repeat any earlier part.
 */
static uint64_t newest_sequence(const SoftQp *sqp)
{
    const SoftRequester *req = &sqp->requester;
    uint64_t last = req->next - 1;
    const RdmaSendWr *wr = request_with(sqp, last);

    if (is_long_read(wr)) {
        last -= (last - wr->sequence.first) % wr->sequence.per_request;
    }
    return MAX(last, req->unacked);
}

static void probe(SoftQp *sqp)
{
    const SoftRequester *req = &sqp->requester;
    SoftFlight *flight = &sqp->flight;

    flight->probes_due = PROBE_NEWEST;
    /* The oldest READ brings all its data again, so it waits a probe. */
    if (newest_sequence(sqp) > req->unacked &&
        (flight->probed || !is_long_read(sqp->qp->oldest_send))) {
        flight->probes_due |= PROBE_OLDEST;
    }
    /* A responder that is busy with a READ cannot show a probe needless. */
    if (!flight->probed && !is_long_read(request_with(sqp, req->next - 1))) {
        rdma_soft_path_probed(sqp, false);
        flight->probes_unanswered = 0;
    }
    flight->probed = sqp->requester.probed_in_vain = true;
    rdma_soft_wake(sqp, &sqp->responder.sender, true);
}

/* A QP whose peer has gone must not keep the others out of the path. */
void rdma_soft_probe_timer_expired(void *opaque)
{
    SoftQp *sqp = opaque;
    const SoftRequester *req = &sqp->requester;
    SoftFlight *flight = &sqp->flight;
    bool timed_out = req->retries && !req->recovering;

    if (req->next == req->unacked) {
        return;
    }
    flight->overdue = true;
    if (rdma_soft_path_overdue(sqp) && rdma_soft_is_lossy(sqp) &&
        sqp->qp->attr.timeout && !timed_out && req->asked > req->unacked) {
        probe(sqp);
    }
    if (++flight->silences < SOFT_MAX_PROBES) {
        rdma_soft_start_probe_timer(sqp, rdma_timer_now(rdma_soft_timers(sqp)));
    }
}

RDMA_COLD bool rdma_soft_make_probe(SoftQp *sqp, SoftOutput *out)
{
    const SoftRequester *req = &sqp->requester;
    SoftFlight *flight = &sqp->flight;
    unsigned which =
        flight->probes_due & PROBE_OLDEST ? PROBE_OLDEST : PROBE_NEWEST;
    uint64_t sequence =
        which == PROBE_OLDEST ? req->unacked : newest_sequence(sqp);
    RdmaSendWr *wr = request_with(sqp, sequence);
    bool made = wr->status == RDMA_STATUS_OK &&
                rdma_soft_make_request(sqp, wr, sequence, 1, out);

    if (!made && !out->blocked) {
        flight->probes_due = 0;
        out->pkt.imm_inv = RDMA_NO_IMM_INV;
        out->pkt.solicited = false;
    }
    if (made) {
        flight->probes_due &= ~which;
        out->pkt.ack_request = true;
        flight->probes_unanswered++;
        rdma_soft_note(sqp, RDMA_STAT_tx_probes, sequence & RDMA_PSN_MASK);
        rdma_soft_note(sqp, RDMA_STAT_tx_retransmits, sequence & RDMA_PSN_MASK);
    }
    return made;
}
