/*
 * A link carries packets to one place: the netdev, loopback, or one same-host
 * peer. A sender is the half of a QP that has packets for it.
 *
 * Off the netdev, consecutive packets of a message travel as one longer packet,
 * called a run.
 *
 * The scheduler calls a link's operations, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_LINK_H
#define SOFT_LINK_H

#include "hw/rdma/roce/roce_wire.h"

/* Packets that a sender may send before the next has its turn. */
#define SOFT_QUANTUM_PACKETS 32U

/* Memory loses nothing, so there a window only bounds what an RNR wastes. */
#define SOFT_RELIABLE_WINDOW_SCALE 16U
#define SOFT_LOOPBACK_RUN_BYTES (128U * 1024)
#define SOFT_MAX_PIECES \
    (SOFT_LOOPBACK_RUN_BYTES / RDMA_PAGE_BYTES + 2 * RDMA_MAX_SGE)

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
    /* The final ACK of a QP that is being destroyed may use reserved room. */
    bool (*has_room)(SoftLink *link, bool final_ack);
    /* Sets out->sink, so that the payload is read straight into place. */
    void (*open_payload)(SoftLink *link, SoftOutput *out);
    void (*transmit)(SoftLink *link, SoftOutput *out);
    uint32_t run_bytes; /* 0: one packet at a time */
    uint32_t window_scale;
    bool peer_delays_acks; /* the other end is known to be one of ours */
} SoftLinkOps;

/* A link, and the senders that wait for it. */
struct SoftLink {
    const SoftLinkOps *ops;
    SoftBackend *soft;
    GQueue ack_senders; /* senders with only an ACK or NAK; these go first */
    GQueue data_senders;
    bool full;
    SoftOutput output; /* per link, so no peer sees another's stale fields */
};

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

#endif
