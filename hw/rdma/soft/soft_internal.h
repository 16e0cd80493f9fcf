/*
 * The soft backend's state, shared by its parts.
 *
 * Receiving only changes state and wakes senders. Packets leave at the end of a
 * pass, when each lane asks one sender at a time for its next.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_INTERNAL_H
#define SOFT_INTERNAL_H

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/roce/roce_wire.h"

/* Unacknowledged packets of one QP. Losses shrink it towards the minimum. */
#define SOFT_MAX_WINDOW 128U
#define SOFT_MIN_WINDOW 8U
/* A long READ goes as several requests, so that the window paces it too. */
#define SOFT_READ_PACKETS 64U
/* Packets that a sender may send before the next has its turn. */
#define SOFT_QUANTUM_PACKETS 32U

/* Memory loses nothing, so there a window only bounds what an RNR wastes. */
#define SOFT_RELIABLE_WINDOW_SCALE 16U
#define SOFT_MAX_IN_FLIGHT \
    (SOFT_MAX_WINDOW * SOFT_RELIABLE_WINDOW_SCALE + SOFT_READ_PACKETS)
/* The longest ACK timeout, after its backoff. */
#define SOFT_LONGEST_TIMER_NS (4096LL << 33)
#define SOFT_LOOPBACK_RUN_BYTES (128U * 1024)
#define SOFT_MAX_PIECES \
    (SOFT_LOOPBACK_RUN_BYTES / RDMA_PAGE_BYTES + 2 * RDMA_MAX_SGE)

typedef struct Fabric Fabric;
typedef struct SoftBackend SoftBackend;
typedef struct SoftLink SoftLink;
typedef struct SoftQp SoftQp;

/* The packet, or run of them, that a sender is making. */
typedef struct SoftOutput {
    RocePacket pkt;
    SoftLink *link;
    const RdmaRoute *route;
    uint32_t mtu;
    RdmaSink sink;
    RdmaRoute datagram_route;
    struct iovec pieces[SOFT_MAX_PIECES];
} SoftOutput;

typedef struct SoftSender {
    GList node;
    GQueue *queue; /* where it waits; NULL when idle */
    SoftQp *sqp;
    /* Makes a packet and counts it as sent, or returns false. */
    bool (*next_packet)(SoftQp *sqp, SoftOutput *out);
    uint32_t quantum_left;
} SoftSender;

typedef struct SoftLinkOps {
    /* A QP that is going cannot wait to send its last ACK. */
    bool (*has_room)(SoftLink *link, bool final_ack);
    /* Sets out->sink, so that the payload is read straight into place. */
    void (*open_payload)(SoftLink *link, SoftOutput *out);
    void (*transmit)(SoftLink *link, SoftOutput *out);
    uint32_t run_bytes; /* 0: one packet at a time */
    uint32_t window_scale;
    bool peer_delays_acks; /* the other end is known to be one of ours */
} SoftLinkOps;

/* One way out, and the senders that wait for it. */
struct SoftLink {
    const SoftLinkOps *ops;
    SoftBackend *soft;
    GQueue ack_senders; /* senders with only an ACK or NAK; these go first */
    GQueue data_senders;
    bool full;
    SoftOutput output; /* holds nothing but what went this way before */
};

struct SoftBackend {
    RdmaBackend base;
    SoftLink netdev;
    SoftLink loopback;
    GPtrArray *peers; /* of SoftPeer */
    Fabric *fabric;
    bool peers_usable;
    bool was_paused;
    bool in_pass;
    uint32_t ethernet_mtu;
    uint32_t last_qpn;
    uint8_t frame[ROCE_HEADROOM + RDMA_MAX_MTU + ROCE_TAILROOM];
};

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
    bool ack_delayed; /* for a message that did not ask; it goes a little later */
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

static inline bool rdma_soft_has_senders(const SoftLink *link)
{
    return link->ack_senders.head || link->data_senders.head;
}

/* How many of the packets that are wanted can go as one run. */
static inline uint32_t rdma_soft_run_packets(const SoftOutput *out,
                                             uint64_t wanted)
{
    return wanted == 1 ? 1 :
                         CLAMP(out->link->ops->run_bytes / out->mtu, 1, wanted);
}

/* out->pkt has its kind and length. */
static inline RdmaSink *rdma_soft_payload(SoftOutput *out)
{
    out->link->ops->open_payload(out->link, out);
    return &out->sink;
}

/* soft_scheduler.c */
void rdma_soft_enqueue(SoftSender *sender, GQueue *queue);
void rdma_soft_dequeue(SoftSender *sender);
/* Enqueues, and unless a pass is under way, has the host run the device. */
void rdma_soft_wake(SoftSender *sender, GQueue *queue);
void rdma_soft_begin_pass(SoftBackend *soft);
void rdma_soft_end_pass(SoftBackend *soft, bool use_netdev);
void rdma_soft_run_link(SoftLink *link);
void rdma_soft_send_final_ack(SoftSender *sender);
bool rdma_soft_is_loopback(RdmaDevice *dev, const RdmaRoute *route);
SoftLink *rdma_soft_link_to(SoftBackend *soft, const RdmaRoute *route);
void rdma_soft_set_link(SoftQp *sqp, SoftLink *link);
/* Peers have come or gone. */
void rdma_soft_choose_links(SoftBackend *soft);

/* soft_link.c */
extern const SoftLinkOps rdma_soft_netdev_ops;
bool rdma_soft_receive_frame(SoftBackend *soft, const uint8_t *frame,
                             size_t len);
void rdma_soft_drop_over_mtu(SoftBackend *soft, const RocePacket *pkt,
                             uint32_t ethernet_mtu);

/* soft_loopback.c */
extern const SoftLinkOps rdma_soft_loopback_ops;

/* soft_peers.c */
SoftLink *rdma_soft_peer_link(SoftBackend *soft, const uint8_t *mac);
void rdma_soft_run_peers(SoftBackend *soft);
void rdma_soft_follow_port(SoftBackend *soft);

/* soft_deliver.c. Receiving uses the packet up. */
void rdma_soft_deliver(RdmaDevice *dev, RocePacket *pkt);
/* For one that came in no frame. */
void rdma_soft_deliver_run(RdmaDevice *dev, RocePacket *pkt,
                           const RdmaRoute *route);
/* For a packet that is refused. Tells the user if its length is to blame. */
void rdma_soft_warn_of_mtu_mismatch(const SoftQp *sqp, const RocePacket *pkt);

/* soft_requester.c */
bool rdma_soft_next_request(SoftQp *sqp, SoftOutput *out);

/* soft_completer.c */
void rdma_soft_receive_response(SoftQp *sqp, RocePacket *pkt);
/* Sends again all that is unacknowledged, without counting a retry. */
void rdma_soft_retransmit(SoftQp *sqp);
/* Completes finished requests. Returns false if that failed the QP. */
bool rdma_soft_retire(SoftQp *sqp);
void rdma_soft_start_ack_timer(SoftQp *sqp);
void rdma_soft_retry_timer_expired(void *opaque);
void rdma_soft_wake_requester(void *opaque);

/* soft_responder.c */
void rdma_soft_receive_request(SoftQp *sqp, RocePacket *pkt);

/* soft_replies.c */
bool rdma_soft_next_reply(SoftQp *sqp, SoftOutput *out);
void rdma_soft_delay_ack(SoftQp *sqp);
void rdma_soft_send_delayed_ack(void *opaque);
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

/* soft_congestion.c */
void rdma_soft_receive_ecn_mark(SoftQp *sqp);
void rdma_soft_receive_cnp(SoftQp *sqp);
bool rdma_soft_make_cnp(SoftQp *sqp, SoftOutput *out);
/* Counts packets while pause_ns is set. Returns true if a pause follows. */
bool rdma_soft_pace(SoftQp *sqp, uint32_t packets);
void rdma_soft_end_pause(void *opaque);

/* soft_pause.c */
void rdma_soft_receive_while_paused(RdmaDevice *dev, const RocePacket *pkt);
void rdma_soft_restart(SoftBackend *soft);

/* soft_saved.c */
void rdma_soft_serialize(RdmaBackend *backend, RdmaStateStream *stream);
void rdma_soft_serialize_qp(RdmaQp *qp, RdmaStateStream *stream);

#endif
