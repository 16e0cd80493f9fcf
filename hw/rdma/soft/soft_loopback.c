/*
 * The link to the guest's own addresses.
 *
 * A connection's payload is copied once, from the sender's pages to the
 * receiver's.
 *
 * The scheduler calls it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "soft_loopback.h"

#include "hw/rdma/core/rdma_device.h"
#include "soft_deliver.h"
#include "soft_state.h"

static bool loopback_has_room(SoftLink *link G_GNUC_UNUSED,
                              bool final_ack G_GNUC_UNUSED)
{
    return true;
}

static void loopback_open_payload(SoftLink *link, SoftOutput *out)
{
    /* A datagram is completed, and its buffer the guest's, before it arrives.
     */
    if (out->pkt.kind == ROCE_DATAGRAM) {
        out->sink.at = link->soft->frame;
        out->pkt.payload =
            (RdmaReader){ .at = out->sink.at, .left = out->pkt.length };
    } else {
        out->sink = (RdmaSink){ .piece = out->pieces,
                                .pieces_end = out->pieces + SOFT_MAX_PIECES };
        out->pkt.payload = (RdmaReader){ .next = out->pieces };
    }
}

static void loopback_transmit(SoftLink *link, SoftOutput *out)
{
    RdmaDevice *dev = link->soft->base.dev;
    RocePacket *pkt = &out->pkt;

    pkt->pkey = RDMA_DEFAULT_PKEY;
    pkt->sgid = out->route->sgid;
    pkt->dgid = out->route->dgid;
    dev->stats[RDMA_STAT_loopback_packets] += pkt->packets;
    dev->stats[RDMA_STAT_loopback_bytes] += pkt->length;
    rdma_soft_deliver_run(dev, pkt, out->route);
}

const SoftLinkOps rdma_soft_loopback_ops = {
    .has_room = loopback_has_room,
    .open_payload = loopback_open_payload,
    .transmit = loopback_transmit,
    .run_bytes = SOFT_LOOPBACK_RUN_BYTES,
    .window_scale = SOFT_RELIABLE_WINDOW_SCALE,
    .peer_delays_acks = true,
};
