/*
 * The soft backend's state, shared by its parts.
 *
 * Receiving only changes state and wakes senders. Packets leave from
 * rdma_soft_take_turns, which asks one sender at a time for its next.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_INTERNAL_H
#define SOFT_INTERNAL_H

#include "hw/rdma/rdma_device.h"
#include "hw/rdma/rdma_mr.h"
#include "hw/rdma/rdma_work.h"
#include "roce_wire.h"

/* Unacknowledged packets of one QP. Losses shrink it towards the minimum. */
#define SOFT_MAX_WINDOW 128U
#define SOFT_MIN_WINDOW 8U
/* A long READ goes as several requests, so that the window paces it too. */
#define SOFT_READ_PACKETS 64U
/* Packets that a sender may send before the next has its turn. */
#define SOFT_TURN_PACKETS 32U

typedef struct SoftQp SoftQp;

/* The packet that a sender is making. Its payload goes straight in the frame.
 */
typedef struct SoftOutput {
    RocePacket pkt;
    RdmaRoute route;
    uint8_t *payload;
    bool ends_turn;
} SoftOutput;

typedef struct SoftSender {
    GList link;
    GQueue *queue; /* where it waits; NULL when idle */
    SoftQp *sqp;
    /* Makes a packet and counts it as sent, or returns false. */
    bool (*next_packet)(SoftQp *sqp, SoftOutput *out);
    uint32_t turn_left;
} SoftSender;

/* The senders that wait for one way out. */
typedef struct SoftLane {
    GQueue acks; /* senders with only an ACK or NAK; these go first */
    GQueue turns;
    bool full;
} SoftLane;

typedef struct SoftBackend {
    RdmaBackend base;
    SoftLane link;
    SoftLane loopback; /* never full */
    bool warned_of_mac;
    uint32_t last_qpn;
    uint8_t frame[ROCE_HEADROOM + RDMA_MAX_MTU + ROCE_TAILROOM];
} SoftBackend;

/* Sequence numbers: unacked <= next <= unsent <= unassigned. */
typedef struct SoftRequester {
    SoftSender sender;
    RdmaSendWr *current; /* the one that holds `next`; NULL: fetch another */
    uint64_t unacked;
    uint64_t next;
    uint64_t unsent;
    uint64_t unassigned;
    uint32_t window;
    uint32_t awaited_replies; /* READ and atomic requests */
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
    /* The packets of the latest asking: from <= next <= end. */
    uint32_t from;
    uint32_t next;
    uint32_t end;
    uint32_t rkey;
    uint32_t length;
    bool atomic;
    bool answered; /* sent whole at least once */
    uint64_t addr_or_original;
} SoftReply;

typedef struct SoftResponder {
    SoftSender sender;
    uint64_t expected;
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
    uint8_t nak_due; /* a syndrome, or 0 */
    bool nak_sent; /* stay silent until `expected` arrives */
    /* A fatal NAK waits behind earlier replies; the QP fails as it leaves. */
    bool failing;
    RdmaStatus failure_status; /* for the receive request, if not OK */
} SoftResponder;

struct SoftQp {
    RdmaQp *qp;
    SoftBackend *soft;
    SoftLane *lane;
    SoftRequester requester;
    SoftResponder responder;
};

static inline void rdma_soft_note(const SoftQp *sqp, RdmaStat stat,
                                  uint64_t value)
{
    rdma_stats_note(sqp->qp->dev, stat, sqp->qp->number, value);
}

static inline bool rdma_soft_awaits_reply(const RdmaSendWr *wr)
{
    return wr->opcode == RDMA_OP_READ || rdma_opcode_is_atomic(wr->opcode);
}

/* Where the READ request that covers this packet of the WR ends. */
static inline uint32_t rdma_soft_read_end(const RdmaSendWr *wr, uint32_t index)
{
    return MIN(wr->sequence.count,
               (index / SOFT_READ_PACKETS + 1) * SOFT_READ_PACKETS);
}

/* soft_scheduler.c */
void rdma_soft_enqueue(SoftSender *sender, GQueue *queue);
void rdma_soft_dequeue(SoftSender *sender);
/* Enqueues, and has the host run the device. */
void rdma_soft_wake(SoftSender *sender, GQueue *queue);
void rdma_soft_take_turns(SoftBackend *soft);
/* Sends one packet at once, even to a full link. */
bool rdma_soft_send_next(SoftSender *sender);

/* soft_link.c */
bool rdma_soft_is_loopback(RdmaDevice *dev, const RdmaRoute *route);
void rdma_soft_transmit(SoftBackend *soft, SoftOutput *out);
bool rdma_soft_receive_frame(SoftBackend *soft, const uint8_t *frame,
                             size_t len);

/* soft_requester.c */
bool rdma_soft_next_request(SoftQp *sqp, SoftOutput *out);

/* soft_completer.c */
void rdma_soft_receive_response(SoftQp *sqp, const RocePacket *pkt);
/* Completes finished requests. Returns false if that failed the QP. */
bool rdma_soft_retire(SoftQp *sqp);
void rdma_soft_start_ack_timer(SoftQp *sqp);
void rdma_soft_timer_expired(void *opaque);
void rdma_soft_resume(void *opaque);

/* soft_responder.c */
void rdma_soft_receive_request(SoftQp *sqp, const RocePacket *pkt);

/* soft_replies.c */
bool rdma_soft_next_reply(SoftQp *sqp, SoftOutput *out);
void rdma_soft_wake_responder(SoftQp *sqp);
bool rdma_soft_reserve_reply(SoftQp *sqp);
/* Makes the reply to the expected request, in the slot just reserved. */
SoftReply *rdma_soft_new_reply(SoftQp *sqp, uint32_t packets);
/* Has the reply that holds this sequence number sent again. */
void rdma_soft_repeat_reply(SoftQp *sqp, const RocePacket *pkt,
                            uint64_t sequence);
void rdma_soft_fail_responder(SoftQp *sqp, uint8_t syndrome, RdmaStatus status);

/* soft_datagram.c */
bool rdma_soft_next_datagram(SoftQp *sqp, SoftOutput *out);
void rdma_soft_receive_datagram(SoftQp *sqp, const RocePacket *pkt);

#endif
