/*
 * A way round a UNIX datagram socket, between two devices.
 *
 * One thread at a time may send, and one receive. The rest needs both to be
 * excluded. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_BYPASS_H
#define RDMA_BYPASS_H

#include <sys/socket.h>

#include "rdma_bytes.h"
#include "rdma_epoll.h"

/* A descriptor that it lacks is -1. */
typedef struct RdmaBypass {
    int epoll; /* ready when the datagram socket or either end is */
    RdmaWatch datagrams;
    bool suspended;
    bool invited; /* atomic: an offer may find a taker */

    /* The sender's. */
    RdmaWatch out;
    int offer; /* the other end of that, until it has been sent */
    bool accepted;
    RdmaWatch *awaited; /* for room */

    /* The receiver's. */
    RdmaWatch in;
    enum {
        RDMA_BYPASS_UNUSED,
        RDMA_BYPASS_BEHIND_DATAGRAMS, /* its first batch has come */
        RDMA_BYPASS_IN_USE,
    } state;
} RdmaBypass;

/* Room for one descriptor or number beside a datagram. */
typedef union RdmaControl {
    struct cmsghdr header;
    uint8_t space[CMSG_SPACE(sizeof(int))];
} RdmaControl;

/* Returns NULL unless it is a UNIX socket, or for lack of descriptors. */
RdmaBypass *rdma_bypass_new(int datagrams);
void rdma_bypass_free(RdmaBypass *bypass);
/* Meanwhile all frames are datagrams. What is on its way in is lost. */
void rdma_bypass_suspend(RdmaBypass *bypass, bool suspended);

/* If an offer is due, sends this datagram with it. Returns whether it has. */
bool rdma_bypass_offer(RdmaBypass *bypass, struct msghdr datagram);
bool rdma_bypass_is_open(RdmaBypass *bypass);
/* Returns false if it is full, or turns out to have closed. */
bool rdma_bypass_send(RdmaBypass *bypass, const uint8_t *batch, size_t len);
/* After each attempt to send. */
void rdma_bypass_await_room(RdmaBypass *bypass, bool wanted);

/* Takes any offer that has come with it. */
void rdma_bypass_accept(RdmaBypass *bypass, const struct msghdr *datagram);
/* Before and after reading datagrams, which the first must not overtake. */
void rdma_bypass_look_for_first_batch(RdmaBypass *bypass);
bool rdma_bypass_has_turn(RdmaBypass *bypass, bool datagrams_left);
/* Returns the length of the next batch, or 0. */
size_t rdma_bypass_receive(RdmaBypass *bypass, uint8_t *batch, size_t room);
/* The sender goes back to datagrams. What it has sent can still be received. */
void rdma_bypass_stop_sender(const RdmaBypass *bypass);
void rdma_bypass_close_incoming(RdmaBypass *bypass);

#endif
