/*
 * A QP's transport state: requester, responder and congestion.
 *
 * The files of this folder use it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_QP_H
#define SOFT_QP_H

#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/util/rdma_timer.h"
#include "soft_link.h"

/* Unacknowledged packets of one QP. Losses shrink it towards the minimum. */
#define SOFT_MAX_WINDOW 128U
#define SOFT_MIN_WINDOW 8U
/* A long READ goes as several requests, so that the window paces it too. */
#define SOFT_READ_PACKETS 64U
#define SOFT_MAX_IN_FLIGHT \
    (SOFT_MAX_WINDOW * SOFT_RELIABLE_WINDOW_SCALE + SOFT_READ_PACKETS)
/* The longest ACK timeout, after its backoff. */
#define SOFT_LONGEST_TIMER_NS (4096LL << 33)

/* Sequence numbers: unacked <= next <= unsent <= unassigned. */
typedef struct SoftRequester {
    SoftSender sender;
    RdmaSendWr *current; /* the one that holds `next`; NULL: fetch another */
    uint64_t unacked;
    uint64_t next;
    uint64_t unsent;
    uint64_t unassigned;
    uint32_t window;
    uint32_t pending_rd_atomic; /* READ and atomic requests */
    uint8_t retries; /* since the last progress */
    uint8_t rnr_retries;
    bool recovering; /* already sending again from `unacked` */
    bool rnr_waiting;
    RdmaTimer timer; /* for an ACK, or the end of an RNR wait */
    RdmaTimer resume;
} SoftRequester;

/* The answer to a READ or atomic, kept in case it is asked for again. */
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
    SoftSender sender;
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
    uint64_t reply_cursor; /* none before this has packets left */

    bool ack_due;
    bool ack_delayed; /* for a message that did not ask; it goes a little later
                       */
    RdmaTimer delayed_ack;
    uint8_t nak_due; /* a syndrome, or 0 */
    bool nak_sent; /* stay silent until `expected` arrives */
    /* A fatal NAK waits behind earlier replies; the QP fails as it leaves. */
    bool failing;
    RdmaStatus failure_status; /* for the receive request, if not OK */
} SoftResponder;

typedef struct SoftCongestion {
    int64_t next_cnp_ns;
    uint32_t pause_ns; /* 0: none is needed */
    uint32_t burst; /* packets since the last pause */
    bool got_cnp; /* in this burst */
    bool cnp_due;
    RdmaTimer pause;
} SoftCongestion;

struct SoftQp {
    RdmaQp *qp;
    SoftBackend *soft;
    SoftLink *link;
    SoftRequester requester;
    SoftResponder responder;
    SoftCongestion congestion;
};

static inline void rdma_soft_note(const SoftQp *sqp, RdmaStat stat,
                                  uint64_t value)
{
    rdma_stats_note(sqp->qp->dev, stat, sqp->qp->number, value);
}

static inline bool rdma_soft_is_from_peer(const RdmaQp *qp,
                                          const RocePacket *pkt)
{
    return rdma_gid_equal(&pkt->sgid, &qp->attr.route.dgid) &&
           rdma_gid_equal(&pkt->dgid, &qp->attr.route.sgid);
}

static inline bool rdma_soft_is_rd_atomic(const RdmaSendWr *wr)
{
    return wr->opcode == RDMA_OP_READ || rdma_opcode_is_atomic(wr->opcode);
}

/* Where the READ request that covers this packet of the WR ends. */
static inline uint32_t rdma_soft_read_end(const RdmaSendWr *wr, uint32_t index)
{
    return MIN(wr->sequence.count,
               (index / SOFT_READ_PACKETS + 1) * SOFT_READ_PACKETS);
}

#endif
