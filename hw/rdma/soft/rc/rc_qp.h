/*
 * A QP's transport state: requester, responder and congestion. An unreliable
 * QP uses only the requester's sender, timer, request, progress and PSN, and
 * the responder's message.
 *
 * The protocol and the backend use it, with the device lock and, if that is
 * shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RC_QP_H
#define RC_QP_H

#include "hw/rdma/soft/link/link.h"

/* Unacknowledged packets of one QP. Timeouts shrink it towards the minimum. */
#define SOFT_MAX_WINDOW 128U
#define SOFT_MIN_WINDOW 8U
/* A long READ goes as requests of at most this, so that the window paces it. */
#define SOFT_READ_PACKETS 64U
#define SOFT_MAX_IN_FLIGHT \
    (SOFT_MAX_WINDOW * SOFT_RELIABLE_WINDOW_SCALE + SOFT_READ_PACKETS)
#define SOFT_ETHERNET_PAYLOAD 1500
/* The longest ACK timeout, after its backoff. */
#define SOFT_LONGEST_TIMER_NS (4096LL << 33)
/* 164 ms. The peer may still be waiting when the VM resumes. */
#define SOFT_PAUSED_RNR_CODE 28
/* The retries that a paused device ignores. Peers often allow six or seven. */
#define SOFT_PAUSED_RETRIES 4

/* Sequence numbers: unacked <= next <= unsent <= unassigned. */
typedef struct SoftRequester {
    RdmaSendWr *current; /* holds `next`; NULL: fetch another */
    uint64_t unacked;
    uint64_t next;
    uint64_t unsent;
    uint64_t unassigned;
    uint64_t asked; /* an answer is due for all before this */
    uint64_t latest_stray; /* of the responses that came after a gap */
    uint32_t window;
    uint32_t pending_rd_atomic; /* READ and atomic requests */
    uint8_t retries; /* since the last progress */
    uint8_t rnr_retries;
    uint8_t repeats; /* that were not counted as retries */
    bool recovering; /* already sending again from `unacked` */
    bool rnr_waiting;
    bool probed_in_vain; /* since the last progress */
    /* Of `current`: a UC message's bytes sent; a multicast's last member. */
    uint32_t progress;

    /* Other threads may refer to these, so stop_qp does not clear them. */
    SoftSender sender;
    RdmaTimer timer; /* for an ACK, or the end of an RNR wait */
    RdmaTimer resume;
} SoftRequester;

/* The answer to a READ or atomic, kept in case the peer asks again. */
typedef struct SoftReply {
    uint64_t first; /* of the original request */
    uint32_t count;
    uint32_t msn;
    /* The packets that the latest request asked for: from <= next <= end. */
    uint32_t from;
    uint32_t next;
    uint32_t end;
    uint32_t rkey;
    uint32_t length;
    bool atomic;
    bool answered; /* sent whole at least once */
    uint64_t addr_or_original;
} SoftReply;

/* The requests that have come while the VM is stopped. */
typedef struct SoftPausedRetries {
    uint64_t first; /* of the peer's latest try */
    uint64_t latest;
    uint32_t arrivals; /* of `first` */
} SoftPausedRetries;

typedef struct SoftResponder {
    uint64_t expected;
    uint32_t ack_psn; /* of the latest SEND or WRITE packet */
    SoftPausedRetries paused_retries;
    uint32_t msn;

    /* The message that is arriving. */
    bool in_message;
    RoceKind kind;
    uint32_t received;
    uint32_t write_rkey;
    uint32_t write_length;
    uint64_t write_addr;

    /* A ring, made for the first READ or atomic. */
    SoftReply *replies;
    uint32_t reply_slots;
    uint64_t reply_count;
    uint64_t reply_cursor; /* no earlier reply has packets left */

    bool ack_due;
    uint8_t extra_acks; /* one for each duplicate that asked */
    bool ack_delayed; /* no ACK was asked for, so it waits a little */

    uint8_t nak_due; /* a syndrome, or 0 */
    bool nak_sent; /* and `expected` has not arrived since */
    uint8_t nak_repeats_left;
    uint64_t latest_stray; /* of the requests that came after a gap */
    /* A fatal NAK waits behind earlier replies. The QP fails when it leaves. */
    bool failing;
    RdmaStatus failure_status; /* for the receive request, if not OK */

    /* stop_qp does not clear these. */
    SoftSender sender;
    RdmaTimer delayed_ack;
    RdmaTimer repeat_nak;
} SoftResponder;

/* A requester's part in its path. */
typedef struct SoftFlight {
    bool active; /* the path must be told of the QP's packets and answers */
    bool has_turn;
    bool overdue; /* the QP's packets no longer count as in flight */
    uint8_t silences; /* expiries of the probe timer since the last progress */
    uint8_t probes_due;
    uint8_t probes_unanswered; /* as many stale answers show them needless */
    bool probed; /* since the QP last went back or made progress */
    uint32_t charged; /* the QP's share of SoftPath.in_flight */
    uint64_t timed; /* the ACK of all before this is a round trip; or 0 */
    int64_t timed_at;
    uint64_t repeated_until; /* an ACK below this may be for an earlier copy */
    RdmaTimer probe; /* stop_qp does not clear this */
} SoftFlight;

typedef struct SoftCongestion {
    int64_t next_cnp_ns;
    uint32_t pause_ns; /* 0: none is needed */
    uint32_t burst; /* packets since the last pause */
    bool got_cnp; /* since the last pause */
    bool cnp_due;
    RdmaTimer pause; /* stop_qp does not clear this */
} SoftCongestion;

typedef struct SoftPath SoftPath;

typedef struct SoftQp {
    RdmaQp *qp;
    SoftLinks *links;
    SoftLink *link;
    SoftPath *path; /* of an RC QP, once it has had a peer */
    bool lost_address; /* the guest has removed the source GID: drop all */
    SoftRequester requester;
    SoftResponder responder;
    SoftFlight flight;
    SoftCongestion congestion;
    SoftSegmentLoss segment_loss[2]; /* kept for the link */

    /* Packets that fault rules hold back, by time; and those due out. */
    GQueue kept;
    GQueue to_send;
    RdmaTimer kept_timer;
} SoftQp;

static inline void rdma_soft_note(const SoftQp *sqp, RdmaStat stat,
                                  uint64_t value)
{
    rdma_stats_note(sqp->qp->dev, stat, sqp->qp->number, value);
}

static inline RdmaTimerQueue *rdma_soft_timers(const SoftQp *sqp)
{
    return &sqp->qp->dev->timers;
}

static inline bool rdma_soft_is_lossy(const SoftQp *sqp)
{
    return sqp->link->ops->lossy;
}

static inline bool rdma_soft_is_from_peer(const RdmaQp *qp, const RdmaGid *sgid,
                                          const RdmaGid *dgid)
{
    return rdma_gid_equal(sgid, &qp->attr.route.dgid) &&
           rdma_gid_equal(dgid, &qp->attr.route.sgid);
}

static inline bool rdma_soft_is_rd_atomic(const RdmaSendWr *wr)
{
    return wr->opcode == RDMA_OP_READ || rdma_opcode_is_atomic(wr->opcode);
}

static inline bool rdma_soft_is_solicited(const RdmaSendWr *wr)
{
    return wr->solicited &&
           (wr->opcode == RDMA_OP_SEND || wr->imm_inv != RDMA_NO_IMM_INV);
}

/* Where the READ request that covers this packet of the WR ends. */
static inline uint32_t rdma_soft_read_end(const RdmaSendWr *wr, uint32_t index)
{
    uint32_t step = wr->sequence.per_request;

    return MIN(wr->sequence.count, (index / step + 1) * step);
}

static inline SoftReply *rdma_soft_reply_at(const SoftQp *sqp, uint64_t index)
{
    return &sqp->responder.replies[index % sqp->responder.reply_slots];
}

#endif
