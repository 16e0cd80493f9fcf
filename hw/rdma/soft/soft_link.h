/*
 * A link carries packets to one place: the netdev, loopback, or one lane of a
 * same-host peer. A sender is the half of a QP that has packets for it.
 *
 * Off the netdev, consecutive packets of a message travel as one longer packet,
 * called a run.
 *
 * The scheduler calls a link's operations, with the device lock, which may be
 * shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_LINK_H
#define SOFT_LINK_H

#include "hw/rdma/roce/roce_wire.h"
#include "hw/rdma/util/rdma_lock.h"

/* Packets that a sender may send before the next has its turn. */
#define SOFT_QUANTUM_PACKETS 32U
/* A message of up to this many bytes overtakes longer ones where it can. */
#define SOFT_SHORT_BYTES 1024U

/* Memory loses nothing, so there a window only bounds what an RNR wastes. */
#define SOFT_RELIABLE_WINDOW_SCALE 16U
#define SOFT_LOOPBACK_BURST_BYTES (128U * 1024)
#define SOFT_MAX_PIECES \
    (SOFT_LOOPBACK_BURST_BYTES / RDMA_PAGE_BYTES + 2 * RDMA_MAX_SGE)

typedef struct SoftBackend SoftBackend;
typedef struct SoftLink SoftLink;
typedef struct SoftPollRound SoftPollRound;
typedef struct SoftPath SoftPath;
typedef struct SoftQp SoftQp;

/* Whether a sender's super-packets get through: see eth_gso.c. */
typedef struct SoftSegmentLoss {
    bool watching;
    uint32_t watched_psn; /* of a second segment */
    uint32_t losses; /* of such segments, in a row */
    uint32_t plain_frames_left;
} SoftSegmentLoss;

typedef struct SoftSender {
    SoftQp *sqp;
    enum {
        SOFT_REQUESTS,
        SOFT_REPLIES,
        SOFT_DATAGRAMS,
    } sends;

    /* Under its QP's lock. */
    bool waiting; /* for its path, for a link, or in a pass that will run it */
    SoftLink *link; /* NULL in a pass */
    uint32_t quantum_left;
    bool in_bulk_ring; /* up to this slot, which it must not overtake */
    uint32_t bulk_slot;
    SoftSegmentLoss segment_loss;

    /* Under the lock of that path or link. */
    GQueue *queue; /* NULL: a thread has taken it out */
    GList node;
} SoftSender;

/* The packet, or run of them, that a sender is making. */
typedef struct SoftOutput {
    RocePacket pkt;
    SoftPollRound *round;
    SoftSender *sender;
    SoftLink *turn; /* the link whose queue the sender came from */
    SoftLink *link;
    const RdmaRoute *route;
    uint32_t key; /* if the payload has only one; else 0 */
    RdmaSendWr *request; /* with a key: whose payload it is; NULL for a reply */
    bool final; /* the last ACK of a QP, which may use reserved room */
    bool blocked; /* the link could not take it */
    bool last; /* the sender has nothing after it */
    bool corrupt; /* these two are a rule's doing */
    bool marked;
    RdmaSink sink;
    uint8_t *place; /* the link's note, from `open` to `transmit` */
    RoceInterface from; /* for a frame */
    uint32_t segment; /* its place in a super-packet */
    RdmaQp *locked;
    RdmaRoute datagram_route;
    struct iovec pieces[SOFT_MAX_PIECES];
} SoftOutput;

typedef struct SoftLinkOps {
    /* Whether a sender that waits is worth trying. */
    bool (*has_room)(SoftLink *link);
    /*
     * Takes the link for out->pkt, and sets out->sink so that the payload is
     * read straight into place. One of the next two must follow, if it can.
     */
    bool (*reserve)(SoftLink *link, SoftOutput *out);
    void (*commit)(SoftLink *link, SoftOutput *out);
    void (*cancel)(SoftLink *link, SoftOutput *out);
    /* After a batch of packets. It may be NULL. */
    void (*flush)(SoftLink *link);
    /* A sender has begun to wait: sees that some thread serves the link. */
    void (*activate)(SoftLink *link);
    uint32_t burst_bytes; /* 0: one packet at a time */
    uint32_t window_scale;
    bool lossy; /* the one link that can lose packets */
    bool peer_delays_acks; /* the other end is known to be one of ours */
    bool has_fast_path; /* it is a peer's lane */
    bool unlimited; /* a sender takes nothing from those that wait */
} SoftLinkOps;

/* A link, and the senders that wait for it. */
struct SoftLink {
    const SoftLinkOps *ops;
    SoftBackend *soft;
    SoftLink *bulk; /* its other lane, if it has one */
    uint32_t senders; /* atomic: in all its queues */
    RdmaLock lock;
    GQueue ack_senders; /* senders with only an ACK or NAK; these go first */
    /* These two alternate, as a peer's timer runs while its reply waits. */
    GQueue reply_senders;
    GQueue request_senders;
    bool replies_next;
};

/* Once it has been read into out->sink. */
static inline RdmaReader rdma_soft_payload_of(const SoftOutput *out)
{
    return out->sink.at ? (RdmaReader){ .at = out->sink.at - out->pkt.length,
                                        .left = out->pkt.length } :
                          (RdmaReader){ .next = out->pieces };
}

static inline bool rdma_soft_has_senders(const SoftLink *link)
{
    return RDMA_LOAD(link->senders);
}

#endif
