/*
 * A link carries packets to one place: the netdev, loopback, or one ring of a
 * same-host peer. A sender is the half of a QP that has packets for a link.
 *
 * Off the netdev, consecutive packets of a message travel as one longer packet,
 * called a burst.
 *
 * The protocol and the scheduler call a link's operations, with the device
 * lock, which may be shared. Links never call the protocol: soft_receive.c
 * takes their packets from them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_LINK_H
#define SOFT_LINK_H

#include "hw/rdma/core/rdma_batch.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/diag/rdma_faults.h"
#include "hw/rdma/roce/roce_wire.h"

/* Packets that a sender may send before the next has its turn. */
#define SOFT_QUANTUM_PACKETS 32U
/* A message of up to this many bytes overtakes longer ones where it can. */
#define SOFT_SHORT_BYTES 1024U

/* Shared memory loses nothing, so its window only bounds what an RNR wastes. */
#define SOFT_RELIABLE_WINDOW_SCALE 16U
#define SOFT_MAX_WOKEN 32
/* Less than the shortest ACK timeout. */
#define SOFT_STALL_CHECK_NS 16000000
#define SOFT_LOOPBACK_BURST_BYTES (128U * 1024)
#define SOFT_MAX_PIECES \
    (SOFT_LOOPBACK_BURST_BYTES / RDMA_PAGE_BYTES + 2 * RDMA_MAX_SGE)

typedef struct SoftLink SoftLink;
typedef struct SoftPollRound SoftPollRound;
typedef struct SoftLinks SoftLinks;

/* Whether a sender's GSO frames get through: see eth_socket.c. */
typedef struct SoftSegmentLoss {
    bool watching;
    uint32_t watched_psn; /* of a second segment */
    uint32_t losses; /* of such segments, in a row */
    uint32_t plain_frames_left;
} SoftSegmentLoss;

typedef struct SoftSender {
    RdmaQp *qp;
    enum {
        SOFT_REQUESTS,
        SOFT_REPLIES,
        SOFT_UNRELIABLE, /* a UD or UC QP's requests */
    } sends;

    /* Under its QP's lock. */
    bool waiting; /* in a path's or link's queue, or in a round's `woken` */
    SoftLink *link; /* that it waits for; NULL in a round */
    uint32_t quantum_left;
    bool in_bulk_ring; /* until the peer has read up to bulk_slot */
    uint32_t bulk_slot;
    bool acks_long_message; /* so its ACKs take the bulk ring */
    SoftSegmentLoss
        *segment_loss; /* the QP's: of requests, of READ responses */

    /* Under the lock of the path or link that the sender waits for. */
    GQueue *queue; /* NULL: a thread has popped the sender */
    GList node;
} SoftSender;

/* The packet or burst that a sender is making. */
typedef struct SoftOutput {
    RocePacket pkt;
    SoftPollRound *round;
    SoftSender *sender;
    SoftLink *turn; /* the link whose queue the sender came from */
    SoftLink *link;
    const RdmaRoute *route;
    uint32_t key; /* if the payload has only one; else 0 */
    RdmaSendWr *request; /* with a key: the payload's owner; NULL for a reply */
    bool final; /* the last ACK of a QP, which may use reserved room */
    bool blocked; /* the link had no room for the packet */
    bool last; /* the sender has no more packets */
    bool corrupt; /* a fault rule sets these two */
    bool marked;
    RdmaSink sink;
    uint8_t *place; /* the link's own, from `reserve` to `commit` */
    RoceInterface from; /* for a frame */
    uint32_t segment; /* the packet's place in a GSO frame */
    RdmaQp *locked; /* in loopback: the receiver of a final ACK */
    RdmaRoute datagram_route;
    struct iovec pieces[SOFT_MAX_PIECES];
} SoftOutput;

typedef struct SoftLinkOps {
    /* Whether a waiting sender is worth running. */
    bool (*has_room)(SoftLink *link);
    /*
     * Takes the link for out->pkt, and sets out->sink so that the payload is
     * read straight into place. After a success, the caller must commit or
     * cancel.
     */
    bool (*reserve)(SoftLink *link, SoftOutput *out);
    void (*commit)(SoftLink *link, SoftOutput *out);
    void (*cancel)(SoftLink *link, SoftOutput *out);
    /* After a batch of packets. May be NULL. */
    void (*flush)(SoftLink *link);
    /* A sender has begun to wait: makes sure that a thread serves the link. */
    void (*activate)(SoftLink *link);
    /*
     * Only with a bulk ring: revokes a request's zero-copy descriptors, or with
     * NULL, all of a QP's.
     */
    void (*revoke)(SoftLink *bulk, const RdmaSendWr *request, uint32_t qpn);
    uint32_t burst_bytes; /* 0: one packet at a time */
    uint32_t window_scale;
    bool lossy; /* true only of the netdev */
    bool peer_delays_acks; /* the other end is known to be pvrdma */
    bool has_fast_path; /* the link is a same-host peer's ring */
    bool bursts_in_place; /* a burst stays in the sender's pages */
    bool unlimited; /* so a sender may go ahead of those that wait */
} SoftLinkOps;

typedef struct SoftStall {
    RdmaTimer timer; /* belongs to the thread that set `watching` */

    /* Atomic. */
    bool watching;
    bool moved; /* since the timer last expired */
    int64_t since; /* 0: the link is not stalled */
} SoftStall;

/* A link, and the senders that wait for it. */
struct SoftLink {
    const SoftLinkOps *ops;
    RdmaDevice *dev;
    SoftLinks *links;
    SoftLink *bulk; /* of a priority ring: the same peer's bulk ring */
    const uint32_t *consumed; /* of a ring: the slots that the peer has read */
    uint32_t senders; /* atomic: in all its queues */
    RdmaLock lock;
    GQueue ack_senders; /* senders with only an ACK or NAK; these go first */
    /* These two alternate: a peer's ACK timer runs while its reply waits. */
    GQueue reply_senders;
    GQueue request_senders;
    bool replies_next;
    SoftStall stall;
};

/* One thread's turn at receiving and sending, with a budget as in NAPI. */
struct SoftPollRound {
    bool open;
    int32_t packets_left;
    int32_t bytes_left;
    uint32_t bytes_moved; /* each packet counts for at least one */
    SoftLink *unflushed;
    SoftLink *joined; /* where the QP of a doorbell was already waiting */
    RdmaQp *sending; /* whose lock is held through a delivery in loopback */
    RdmaQp *receiving; /* whose lock is held from one packet to the next */
    uint32_t woken_count;
    SoftSender *woken[SOFT_MAX_WOKEN];

    /* These outlast a round. */
    uint32_t polls;
    uint32_t visited; /* the inactive peer that the thread last checked */
    uint32_t early_stops;

    RdmaBatch batch; /* the receiving QP's */
    SoftOutput output;
    uint8_t frame[ROCE_HEADROOM + RDMA_MAX_MTU + ROCE_TAILROOM];
};

/* What all the links of a device share. */
struct SoftLinks {
    SoftPollRound rounds[RDMA_THREADS];
    uint32_t short_bursts; /* atomic: bursts still to be cut short */
};

static inline SoftPollRound *rdma_soft_this_round(SoftLinks *links)
{
    return &links->rounds[rdma_thread_index];
}

/* The payload, once the sender has read it into out->sink. */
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

/*
 * Whether a link may copy the QP's payload after the key check has released the
 * region. Not if another vCPU can invalidate a fast registration or a window in
 * between, and reuse its pages.
 */
static inline bool rdma_soft_may_read_late(const RdmaQp *qp)
{
    return !rdma_context_is_kernel(qp->pd->context) && !qp->pd->windows;
}

static inline bool rdma_soft_has_packet_faults(const RdmaDevice *dev)
{
    return G_UNLIKELY(dev->faults.wanted & RDMA_PACKET_FAULTS);
}

SoftPollRound *rdma_soft_begin_round(SoftLinks *links);
/* Gives the round its whole budget again, for another link. */
void rdma_soft_renew_budget(SoftPollRound *round);
bool rdma_soft_has_budget(const SoftPollRound *round);
void rdma_soft_spend(SoftPollRound *round, uint32_t bytes);
void rdma_soft_flush_later(SoftPollRound *round, SoftLink *link);
void rdma_soft_flush(SoftPollRound *round);

/*
 * A QP's short messages in a row are one batch. The caller locks the QP, and
 * the batch's end unlocks it. The thread must end it before it takes another
 * QP's lock, calls the host, or leaves the link.
 */
void rdma_soft_begin_batch(SoftPollRound *round, RdmaQp *qp);
/* Does nothing if there is none. */
void rdma_soft_end_batch(SoftPollRound *round);

/* Queues a sender in one of the link's queues, and has the link served. */
void rdma_soft_push(SoftLink *link, GQueue *queue, SoftSender *sender,
                    bool first);
/* The sender still counts as waiting, so no other thread runs it. */
SoftSender *rdma_soft_pop(SoftLink *link, GQueue **queue);
/* With the link's lock, or the device lock alone. */
void rdma_soft_unlink(SoftLink *link, SoftSender *sender);

/* Shortens a copy while short messages may be waiting behind it. */
uint32_t rdma_soft_burst_bytes(SoftLinks *links, uint32_t most);
/* How many of the wanted packets can go as one burst. */
uint32_t rdma_soft_burst_packets(const SoftLink *link, const RdmaQp *qp,
                                 uint64_t wanted);
/*
 * Reserves room on out->link for out->pkt, which has its kind, position and
 * length. On failure the sender must change nothing, and will be run again.
 */
bool rdma_soft_reserve(SoftOutput *out);
void rdma_soft_cancel(SoftOutput *out);

/* Stops the peer from reading buffers that the guest is about to get back. */
void rdma_soft_revoke_qp(const SoftLink *link, const RdmaQp *qp);
void rdma_soft_revoke_request(const SoftLink *link, const RdmaSendWr *wr);

/* A link that can stall reports a sender's wait, and each packet sent. */
void rdma_soft_watch_link(SoftLink *link);
void rdma_soft_link_moved(SoftLink *link);
bool rdma_soft_has_stalled_for(const SoftLink *link, int64_t ns);

#endif
